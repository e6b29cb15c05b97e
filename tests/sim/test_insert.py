"""Insert: from the user's meshes to a fixture that really holds the part to its clearance."""

from math import pi, radians

import numpy as np
import pytest
import shapely
import trimesh
from scripted import blind_env, play

from t2rd_cli.main import main
from t2rd_core.errors import InputError
from t2rd_core.settings.scene import load_scene
from t2rd_sim.cell.cell import Cell
from t2rd_sim.gl import mujoco
from t2rd_sim.shapes.mating import mating_of
from t2rd_sim.shapes.solid import Solid

L_MM = shapely.Polygon([(0, 0), (30, 0), (30, 12), (14, 12), (14, 28), (0, 28)])


def prism(outline, length, lift=0.0):
    return Solid.prism(outline, length).surface.apply_translation((0, 0, lift))


def save(path, mesh):
    mesh.export(path)
    return str(path)


def touches(cell, offset_m=(0, 0), yaw_rad=0.0):
    """With the part deep in the fixture, which is moved by that much."""
    mating = cell.task.mating
    cell.reset(np.array([0.55, 0.0, mating.rim_m - 0.85 * mating.depth_m]), np.zeros(2))
    cell.place_goal(cell.data.body("part").xpos[:2] + offset_m, yaw_rad)
    mujoco.mj_forward(cell.model, cell.data)
    return cell.data.ncon > 0


@pytest.mark.parametrize(
    ("name", "unit_mm", "scale"),
    [("a.stl", 1, None), ("A.STL", 1000, None), ("é b.obj", 1, None), ("inch.obj", 25.4, 0.0254)],
)
def test_a_part_is_the_same_in_any_format_unit_and_place(tmp_path, name, unit_mm, scale):
    save(tmp_path / name, prism(L_MM, 60).apply_translation((90, -40, 7)).apply_scale(1 / unit_mm))
    text = f"part_mesh: {name}\n" + f"part_mesh_scale: {scale}\n" * bool(scale)
    (tmp_path / "scene.yaml").write_text(text)
    mating = mating_of(load_scene(tmp_path / "scene.yaml"))
    assert (mating.symmetry, len(mating.part.hulls_m) > 1) == (1, True)
    np.testing.assert_allclose(mating.part.surface.extents, (0.03, 0.028, 0.06), atol=1e-5)
    np.testing.assert_allclose(mating.part.surface.center_mass, (0, 0, 0.03), atol=1e-4)


@pytest.mark.parametrize(("sides", "symmetry"), [(3, 3), (4, 4), (6, 6), (64, 0)])
def test_a_symmetric_part_fits_in_each_of_its_ways(tmp_path, sides, symmetry):
    part = save(tmp_path / "part.stl", trimesh.creation.cylinder(20, 60, sections=sides))
    cell = Cell("insert", scene={"part_mesh": part, "clearance_m": 0.001})
    assert cell.robot.things[1].symmetry == symmetry
    assert not touches(cell, yaw_rad=2 * pi / sides)
    assert touches(cell, yaw_rad=pi / sides) == bool(symmetry)
    cell.place_goal(cell.goal_position_m[:2], 2 * pi / sides + 0.1)
    assert cell.task.turn_rad(cell, 1) == pytest.approx(0.1 * bool(symmetry), abs=0.01)


@pytest.mark.parametrize("clearance_m", [0.001, 0.003])
def test_the_derived_hole_has_its_clearance_on_each_side(tmp_path, clearance_m):
    scene = {"part_mesh": save(tmp_path / "l.stl", prism(L_MM, 60)), "clearance_m": clearance_m}
    cell = Cell("insert", scene=scene)
    for way in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        assert not touches(cell, way * (clearance_m - 0.0002))
        assert touches(cell, way * (clearance_m + 0.0002))
    assert touches(cell, yaw_rad=pi / 2)


def test_only_the_end_that_goes_in_shapes_the_hole(tmp_path):
    plug = prism(shapely.box(-6, -4, 6, 4), 30) + prism(shapely.box(-12, -9, 12, 9), 20, lift=30)
    mating = mating_of(load_scene({"part_mesh": save(tmp_path / "plug.stl", plug)}))
    np.testing.assert_allclose(mating.half_size_m, (0.006, 0.004), atol=2e-5)
    assert mating.grip_width_m == pytest.approx(0.018, abs=1e-4)


def test_a_fixture_mesh_brings_its_own_hole_clearance_and_depth(tmp_path):
    plate = shapely.box(-30, -25, 80, 50)
    holes = L_MM.buffer(2, join_style="mitre") | shapely.Point(60, 10).buffer(4)
    fixture = prism(plate - holes, 15, lift=10) + prism(plate, 10)
    scene = {
        "part_mesh": save(tmp_path / "l.stl", prism(L_MM, 60)),
        "fixture_mesh": save(tmp_path / "plate.stl", fixture.apply_translation((500, 0, -3))),
    }
    with blind_env("insert", scene=scene) as env:
        mating = env.cell.task.mating
        assert mating.clearance_m == pytest.approx(0.002, abs=0.0003)
        assert (mating.rim_m, mating.depth_m) == pytest.approx((0.025, 0.014), abs=0.002)
        assert not touches(env.cell) and touches(env.cell, (0.003, 0))
        assert play(env, 0)[0]


def test_the_script_inserts_without_a_touch_wherever_the_part_sits_in_the_grip():
    grips_m, yaws_rad = [], []
    with blind_env("insert") as env:
        for seed in range(4):
            assert play(env, seed) == (True, 0.0)
            grips_m.append(env.cell.data.body("part").xpos - env.cell.tool_position_m)
            yaws_rad.append(env.cell.tool_yaw_rad)
    assert 0.0005 < np.abs(grips_m).max() < 0.003 and np.ptp(yaws_rad) > radians(20)


def test_a_part_that_is_not_turned_stops_on_the_rim():
    def without_turning():
        way_m = env.cell.goal_position_m - env.cell.tool_position_m
        return [*(8 * way_m[:2]), -0.2 * (np.hypot(*way_m[:2]) < 0.002), 0]

    with blind_env("insert") as env:
        env.reset(seed=0)
        turn = {"meddle": lambda _: env.cell.place_goal(env.cell.goal_position_m[:2], 0.6)}
        succeeded, peak_n = play(env, 0, without_turning, **turn)
    assert not succeeded and peak_n > 30


@pytest.mark.parametrize(
    ("make", "keys", "message"),
    [
        (None, {}, "does not exist"),
        (b"solid nothing", {}, "no solid shape|cannot read"),
        (lambda: trimesh.creation.box((30, 20, 3)), {}, "too short"),
        (lambda: trimesh.creation.box((900, 20, 60)), {}, "set part_mesh_scale .* 900 long"),
        (lambda: trimesh.creation.box((20, 90, 60)), {}, "opens to 80 mm"),
        (lambda: prism(L_MM, 60), {"fixture_mesh": "part.stl"}, "no opening"),
        (lambda: prism(L_MM, 60), {"fixture_mesh": "part.stl", "clearance_m": 0.001}, "its own"),
        (lambda: prism(L_MM, 60), {"clearance_m": 3}, "clearance_m"),
        (lambda: prism(L_MM, 60), {"camera_on_wrist": True}, "fixed camera"),
    ],
)
def test_a_bad_part_gets_its_remedy(tmp_path, monkeypatch, make, keys, message):
    monkeypatch.chdir(tmp_path)
    if isinstance(make, bytes):
        (tmp_path / "part.stl").write_bytes(make)
    elif make:
        save("part.stl", make())
    with pytest.raises(InputError, match=message):
        Cell("insert", scene={"part_mesh": "part.stl"} | keys)


@pytest.mark.parametrize(("clearance_m", "status"), [(0.003, 0), (0.001, 1)])
def test_preview_warns_of_a_clearance_that_is_too_fine(tmp_path, capsys, clearance_m, status):
    (scene := tmp_path / "scene.yaml").write_text(f"clearance_m: {clearance_m}")
    out = str(tmp_path / "preview.png")
    assert main(["preview", "--task", "insert", "--scene", str(scene), "--out", out]) == status
    assert ("cannot resolve a clearance of 1 mm" in capsys.readouterr().out) == bool(status)
