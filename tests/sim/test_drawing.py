import numpy as np
import pytest
import trimesh
from own_arms import BLUE, write_mjcf, write_urdf
from PIL import Image

from t2rd_core.errors import InputError
from t2rd_sim.arms.face_budget import FINGER_WEIGHT, Piece, thin
from t2rd_sim.cell.cell import Cell
from t2rd_sim.descriptions.description import Shape
from t2rd_sim.env import CellEnv
from t2rd_sim.meshes import FACES
from t2rd_sim.meshes.parts import Part, cached
from t2rd_sim.preview import plain_view

# Two jaws on a slide each. The motor's jaw pushes the other through an equality.
_JAWS = """<site name="tool0" pos="0 0 0.04"/>
<body pos="0 0 0.08"><joint name="left" type="slide" axis="0 1 0" range="0 0.04"/>
  <geom type="box" pos="0 0.005 0" size="0.01 0.005 0.04"/></body>
<body pos="0 0 0.08"><joint name="right" type="slide" axis="0 1 0" range="-0.04 0"/>
  <geom type="box" pos="0 -0.005 0" size="0.01 0.005 0.04"/></body>"""
_TIE = """<equality><joint joint1="right" joint2="left" polycoef="0 -1 0 0 0"/></equality>
<actuator><position joint="left"/></actuator></mujoco>"""


def edit(path, *pairs):
    for old, new in pairs:
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
    return str(path)


def drawn_in_hand_m(cell, prefix):
    """The corners of the geoms whose names begin so."""
    model, data, hand, points_m = cell.model, cell.data, cell.data.body("hand"), []
    for geom in map(model.geom, range(model.ngeom)):
        if geom.name.startswith(prefix):
            mesh, placed = model.mesh(geom.dataid[0]), data.geom(geom.id)
            own_m = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            points_m.append(own_m @ placed.xmat.reshape(3, 3).T + placed.xpos)
    return (np.vstack(points_m) - hand.xpos) @ hand.xmat.reshape(3, 3)


def finger_faces_m(cell, prefix="link6"):
    """Where the two inner faces of the fingertips are, across the hand."""
    _, y, z = drawn_in_hand_m(cell, prefix).T
    y = y[z > z.max() - 0.005]
    middle = (y.min() + y.max()) / 2
    return y[y < middle + 1e-4].max(), y[y > middle - 1e-4].min()


def area_m2(parts, link):
    return sum(trimesh.Trimesh(p.vertices_m, p.faces).area for p in parts if p.link == link)


@pytest.mark.parametrize("drawing", [1, 2])
@pytest.mark.parametrize(
    ("task", "total_reward", "offset"),
    [
        ("reach", 2.72767, (0.29999, -0.81252, 0.30054)),
        ("peg", 0.93473, (0.29974, -0.81242, 0.32217)),
    ],
)
def test_a_seed_gives_the_episode_of_the_first_release(drawing, task, total_reward, offset):
    with CellEnv(task, "plain", image_size_px=16, labels=True, drawing=drawing) as env:
        env.reset(seed=3)
        steps = [env.step(np.array([0.6, -0.2, -0.3])[: 2 + (task == "peg")]) for _ in range(12)]
    assert steps[-1][4]["state"][:3] == pytest.approx(offset, abs=1e-4)
    assert sum(step[1] for step in steps) == pytest.approx(total_reward, abs=1e-4)


def test_the_panda_has_its_dark_parts_and_fingers_that_hold_the_peg():
    def dark_share(cell):
        return (plain_view(cell, 96).max(2) < 45).mean()

    assert dark_share(Cell("reach", drawing=1)) == 0 < dark_share(Cell("reach"))
    open_wide = {"gripper_joints": {"panda_finger_joint1": 0.04}}
    for task, scene, half_gap_m in (
        ("reach", {}, 0),
        ("peg", {}, 0.02),
        ("reach", open_wide, 0.04),
    ):
        cell = Cell(task, scene=scene)
        left_m, right_m = (drawn_in_hand_m(cell, f"finger_{side}") for side in ("left", "right"))
        inner_m = (left_m[:, 1].min(), -right_m[:, 1].max())
        assert inner_m == pytest.approx([half_gap_m] * 2, abs=1e-3)
        assert left_m[:, 2].max() == pytest.approx(0.1124, abs=1e-3)
    shown = cell.model.geom_dataid[(cell.model.geom_group == 0) & (cell.model.geom_dataid >= 0)]
    assert cell.model.mesh_facenum[np.unique(shown)].sum() < 1.15 * FACES
    with pytest.raises(InputError, match="drawing 3.*upgrade"):
        Cell("reach", drawing=3)


@pytest.mark.parametrize("kind", ["mimic", "equality"])
def test_a_gripper_is_closed_or_holds_the_peg_or_stands_as_the_scene_says(tmp_path, kind):
    if kind == "mimic":  # it is open at zero, as a Robotiq is
        limits = ('lower="0" upper="0.04"', 'lower="-0.035" upper="0"')
        places = [(f'xyz="0 {side * 0.01} 0"', f'xyz="0 {side * 0.04} 0"') for side in (1, -1)]
        file, motor, at_6_cm = edit(write_urdf(tmp_path), limits, *places), "slide1", -0.005
    else:
        site = '<site name="tool0" pos="0 0 0.04" euler="0 0 0.5"/>'
        file = edit(write_mjcf(tmp_path), (site, _JAWS), ("</mujoco>", _TIE))
        motor, at_6_cm = "left", 0.03
    posture = {"start_joints_rad": [0, 0.2, 2.2, 0.7, 0, 0]}

    def faces_m(task, drawing=2, **joints):
        scene = posture | {"gripper_joints": joints}
        return finger_faces_m(Cell(task, file, "tool0", scene=scene, drawing=drawing))

    assert faces_m("reach") == pytest.approx((0, 0), abs=1e-3)
    assert faces_m("peg") == pytest.approx((-0.02, 0.02), abs=1e-3)
    assert faces_m("reach", **{motor: at_6_cm}) == pytest.approx((-0.03, 0.03), abs=1e-3)
    if kind == "mimic":
        assert faces_m("peg", drawing=1) == pytest.approx((-0.035, 0.035), abs=1e-3)
    with pytest.raises(InputError, match=f"'thumb' is no joint.*choose from {motor}"):
        faces_m("reach", thumb=0)
    with pytest.raises(InputError, match=f"{motor} goes from .* not to 45"):
        faces_m("reach", **{motor: 45})


@pytest.mark.parametrize("kind", ["urdf", "mjcf"])
def test_a_texture_is_drawn_the_right_way_up(tmp_path, kind):
    """A sign beside the base, facing the camera: magenta above cyan."""
    picture = np.repeat(np.uint8([[(255, 0, 255)], [(0, 255, 255)]]), 8, 0).repeat(16, 1)
    board = trimesh.creation.box(bounds=[(0.2, 0.15, 0.0), (0.22, 0.35, 0.2)])
    uv = (board.vertices[:, 1:] - (0.15, 0)) / 0.2 * 0.9 + 0.05
    board.visual = trimesh.visual.TextureVisuals(uv, image=Image.fromarray(picture))
    board.export(tmp_path / "sign.obj")
    if kind == "urdf":
        visual = f'<visual><geometry><mesh filename="{tmp_path}/sign.obj"/></geometry></visual>'
        file = edit(write_urdf(tmp_path), ('name="link0"/>', f'name="link0">{visual}</link>'))
    else:
        Image.fromarray(picture).save(tmp_path / "sign.png")
        assets = '<mesh name="lost" file="sign.obj"/><texture name="t" type="2d" file="sign.png"/>'
        assets += '<material name="m" texture="t"/>'
        lost = ('<mesh name="lost" file="lost.stl"/>', assets)
        file = edit(write_mjcf(tmp_path), lost, ('mesh="lost"', 'mesh="lost" material="m"'))
    cell = Cell("reach", file, "tool0", scene={"start_joints_rad": [0, 0.2, 2.2, 0.7, 0, 0]})
    red, green, blue = plain_view(cell, 96).astype(int).transpose(2, 0, 1)
    magenta, cyan = (np.nonzero((blue > 100) & (other < 30))[0] for other in (green, red))
    assert len(magenta) > 20 and len(cyan) > 20 and magenta.mean() < cyan.mean()


def test_thinning_keeps_every_link_its_colours_and_a_thin_finger():
    capsule = trimesh.creation.capsule(0.4, 0.04, (48, 48))
    sleeve = trimesh.creation.annulus(0.04, 0.0405, 0.05, 200)
    pad = trimesh.creation.box((0.02, 0.003, 0.04)).subdivide().subdivide().subdivide()
    cabinet = trimesh.creation.icosphere(4, 0.5)
    pieces = [
        Piece(0, [Shape(cabinet, (1, 1, 1))]),
        Piece(1, [Shape(capsule, (1, 1, 1)), Shape(sleeve, BLUE)]),
        Piece(2, [Shape(pad, BLUE)], FINGER_WEIGHT),
    ]
    parts = thin(pieces, 1000)
    assert 900 < sum(len(part.faces) for part in parts) <= 1000
    assert [(part.link, part.rgb) for part in parts][1:3] == [(1, (1, 1, 1)), (1, BLUE)]
    for link, _, _ in pieces:
        whole_m2 = sum(shape.mesh.area for shape in pieces[link].shapes)
        assert area_m2(parts, link) == pytest.approx(whole_m2, rel=0.1)
    assert np.ptp(parts[3].vertices_m, axis=0) == pytest.approx(pad.extents, abs=2e-4)
    # Normals are smooth on the ball, and stay flat up to the pad's edges.
    assert ((parts[0].normals * parts[0].vertices_m).sum(1) > 0.48).all()
    assert np.quantile(np.abs(parts[3].normals).max(1), 0.2) > 0.99


def test_the_cache_outlives_damage_and_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    box, made = trimesh.creation.box(), []

    def make():
        made.append(Part(2, BLUE, box.vertices, box.faces))
        return made[-1:]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (again,) = cached(b"box", make) and cached(b"box", make)
    assert len(made) == 1 and again.rgb == BLUE and np.array_equal(again.faces, box.faces)
    (path,) = tmp_path.rglob("*.*")
    path.write_bytes(path.read_bytes()[:100])
    assert cached(b"box", make) and cached(b"box", make) and len(made) == 2
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert cached(b"box", make) and len(made) == 3
