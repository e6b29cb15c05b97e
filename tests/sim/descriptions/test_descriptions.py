"""URDF and MJCF files as vendors, exporters and typing leave them."""

import random
import re

import numpy as np
import pytest
import trimesh
from own_arms import BLUE, JOINTS, chain_urdf, six_joints, write_mjcf, write_urdf
from PIL import Image

from t2rd_cli.main import main
from t2rd_core.errors import InputError
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_sim.arms.arm import ArmOptions
from t2rd_sim.arms.load import load_own_arm

NAMES = [f"j{n}" for n in range(1, 7)]
BOX = '<geometry><box size="0.05 0.05 0.05"/></geometry>'
ROD = trimesh.creation.box((0.04, 0.06, 0.3))
PAINTED = chain_urdf(
    six_joints(),
    f'<visual>{BOX}<material name="m"><color rgba="0.1 0.3 0.9 1"/></material></visual>',
)


@pytest.fixture
def load(tmp_path):
    def load(content, frame="tool0"):
        path = tmp_path / "arm.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_own_arm(str(path), frame, None, ArmOptions())

    return load


def in_node(urdf):
    return Kinematics(urdf, NAMES, "link0", "tool0", (0, 0, 0))


def with_meshes(file, more=""):
    visual = f'<visual><geometry><mesh filename="{file}" {more}/></geometry></visual>'
    return chain_urdf(six_joints(), visual)


def mjcf(assets="", geom='size="0.03"', compiler=""):
    body = '<site name="tool0"/>'
    for xyz, axis, *_ in reversed(six_joints()):
        body = f'<body pos="{xyz}"><joint axis="{axis}"/><geom {geom}/>{body}</body>'
    return f"""<mujoco><compiler {compiler}/><asset>{assets}</asset>
      <worldbody><body name="base">{body}</body></worldbody></mujoco>"""


def colours(arm):
    return np.array([part.rgb for part in arm.parts])


def extents_m(arm):
    return np.ptp(arm.parts[1].vertices_m, axis=0)


@pytest.mark.parametrize("name", ['name=""', "", 'name="same"'])
def test_each_link_keeps_its_own_colour_whatever_the_material_is_named(load, name):
    greys = iter(range(1, 8))
    urdf = re.sub("0.1 0.3 0.9", lambda _: f"0.{next(greys)} 0 0", PAINTED)
    urdf = urdf.replace('name="m"', name)
    assert colours(load(urdf))[:, 0] == pytest.approx(np.arange(1, 8) / 10, abs=0.01)


@pytest.mark.parametrize("paint", ['<color rgba="26 77 230 255"/>', '<texture filename="b.png"/>'])
def test_a_named_material_may_be_a_texture_or_count_to_255(load, tmp_path, paint):
    Image.new("RGB", (2, 2), (26, 77, 230)).save(tmp_path / "b.png")
    urdf = chain_urdf(six_joints(), f'<visual>{BOX}<material name="m"/></visual>')
    urdf = urdf.replace("</robot>", f'<material name="m">{paint}</material></robot>')
    np.testing.assert_allclose(colours(load(urdf)), [BLUE] * 7, atol=0.01)


def test_a_glb_is_turned_from_y_up_to_z_up(load, tmp_path):
    trimesh.creation.box(bounds=[(0, 0, 0), (0.04, 0.3, 0.06)]).export(tmp_path / "rod.glb")
    arm = load(with_meshes("rod.glb"))
    assert arm.parts[1].vertices_m.max(0) == pytest.approx((0.04, 0, 0.3), abs=1e-6)
    assert extents_m(arm) == pytest.approx(ROD.extents) and "y up" in arm.notices[0]


def test_meshes_in_the_wrong_unit_get_a_warning_whose_remedy_works(load, tmp_path, capsys):
    ROD.export(tmp_path / "m.stl")
    ROD.copy().apply_scale(1000).export(tmp_path / "mm.stl")
    (warning,) = load(with_meshes("mm.stl")).warnings
    assert "up to 300 m long" in warning
    flags = ["--robot", str(tmp_path / "arm.txt"), "--tool-frame", "tool0"]
    assert main(["preview", *flags, "--out", str(tmp_path / "preview.png")]) != 0
    assert "millimetres" in "".join(capsys.readouterr())

    scale = re.search('scale=".*"', warning)[0]
    mended = load(with_meshes("mm.stl", scale))
    assert not mended.warnings and extents_m(mended) == pytest.approx(ROD.extents)
    assert "take the scale off" in load(with_meshes("m.stl", scale)).warnings[0]
    in_mjcf = load(mjcf('<mesh file="mm.stl"/>', 'type="mesh" mesh="mm"'))
    assert "up to 300 m long" in in_mjcf.warnings[0]


def test_a_long_link_with_a_thin_sleeve_is_drawn_whole(load, tmp_path):
    capsule = trimesh.creation.capsule(0.3, 0.04, (16, 16))
    (capsule + trimesh.creation.annulus(0.04, 0.0405, 0.05, 100)).export(tmp_path / "link.stl")
    cabinet = '<visual><geometry><box size="2 1 1"/></geometry></visual></link>'
    arm = load(with_meshes("link.stl").replace("</link>", cabinet, 1))
    for link in range(1, 7):
        (part,) = (part for part in arm.parts if part.link == link)
        assert trimesh.Trimesh(part.vertices_m, part.faces).area > 0.9 * capsule.area


@pytest.mark.parametrize(
    "texture",
    [
        'type="2d" file="blue.png"',
        'type="cube" file="blue.png"',
        'builtin="flat" width="4" height="4" rgb1="0.1 0.3 0.9" rgb2="0.1 0.3 0.9"',
    ],
)
def test_an_mjcf_texture_colours_a_shape_that_has_no_texture_coordinates(load, tmp_path, texture):
    Image.new("RGB", (4, 4), (26, 77, 230)).save(tmp_path / "blue.png")
    assets = f'<texture name="t" {texture}/><material name="m" texture="t"/>'
    arm = load(mjcf(assets, 'size="0.03" material="m"'))
    np.testing.assert_allclose(colours(arm), [BLUE] * 6, atol=0.02)


def test_a_missing_mjcf_texture_is_left_out(load):
    assets = '<texture name="t" type="2d" file="gone.png"/><material name="m" texture="t"/>'
    arm = load(mjcf(assets, 'size="0.03" material="m"'))
    assert len(arm.parts) == 6 and "cannot find gone.png" in arm.notices[0]


@pytest.mark.parametrize("way", ["strippath", "attach", "include"])
def test_an_mjcf_mesh_is_found_where_mujoco_finds_it(load, tmp_path, way):
    (tmp_path / "arm/assets").mkdir(parents=True)
    ROD.export(tmp_path / "arm/assets/rod.stl")
    geom, frame = 'type="mesh" mesh="rod"', "tool0"
    if way == "strippath":
        compiler = 'meshdir="arm/assets" strippath="true"'
        text = mjcf('<mesh name="rod" file="/home/else/rod.stl"/>', geom, compiler)
    elif way == "include":
        (tmp_path / "arm/arm.xml").write_text(mjcf('<mesh file="assets/rod.stl"/>', geom))
        text = '<mujoco><include file="arm/arm.xml"/></mujoco>'
    else:
        own = mjcf('<mesh file="rod.stl"/>', geom, 'meshdir="assets"')
        (tmp_path / "arm/arm.xml").write_text(own)
        frame = "a/tool0"
        text = """<mujoco><asset><model name="arm" file="arm/arm.xml"/></asset>
          <worldbody><attach model="arm" body="base" prefix="a/"/></worldbody></mujoco>"""
    arm = load(text, frame)
    assert arm.notices == () and extents_m(arm) == pytest.approx(ROD.extents, abs=1e-6)

    (tmp_path / "arm/assets/rod.stl").unlink()
    assert re.match("cannot find .*rod.stl", load(text + "\n", frame).lost_shapes[0])


@pytest.mark.parametrize(
    ("lower", "upper", "read", "notice"),
    [
        (0, 0, np.inf, "j1, j2, j3, j4, j5, j6 are missing or both 0.*unlimited"),
        (-60, 60, 60, "look like degrees"),
        (-0.05, 0.05, 0.05, "hardly any turn"),
        (-1e16, 1e16, 1e16, "^$"),
        (-6.3, 6.3, 6.3, "^$"),
    ],
)
def test_training_and_the_node_read_limits_alike(load, lower, upper, read, notice):
    urdf = chain_urdf(six_joints(lower, upper), f"<visual>{BOX}</visual>")
    arm, node = load(urdf), in_node(urdf)
    assert re.search(notice, "".join(node.notices)) and list(arm.notices) == node.notices
    assert (arm.ranges == (lower, upper)).all()
    for kinematics in (node, in_node(arm.urdf())):
        assert (kinematics.lower_rad == -read).all() and (kinematics.upper_rad == read).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"0 0 0.45"', '"0 0 nan"', 'j3: <origin xyz="0 0 nan"> must be 3 numbers'),
        ('"0 0 0.45"', '"0.45"', 'j3: <origin xyz="0.45"> must be 3 numbers'),
        ('"0 0 0.45"', '"0 0 0,45"', "a point for decimals"),
        ('"0 0 0.45"', '"0 0 450"', "link3 lies 450 m from link2.*metres"),
        ('"0 1 0"', '"0 1"', 'j2: <axis xyz="0 1"> must be 3 numbers'),
        ('"0 1 0"', '"0 0 0"', "j2 has no direction"),
        ('velocity="3"', 'velocity=""', 'j1: <limit velocity=""> must be a number'),
        ('lower="-2.9" upper="2.9"', 'lower="2.9" upper="-2.9"', "j1 are lower 2.9 and upper -2.9"),
        ('"revolute"', '"revolut"', "j1: its type 'revolut' is none of"),
        ('name="j2"', 'name="j1"', "two joints are named j1"),
        ('<parent link="link1"/>', '<parent link="link3"/>', "form a loop"),
    ],
)
def test_training_and_the_node_refuse_a_slip_by_its_element(load, old, new, message):
    for read in (load, in_node):
        with pytest.raises(InputError, match=message):
            read(PAINTED.replace(old, new))


@pytest.mark.parametrize("rgba", ["", "0,1 0,3 0,9 1", "0.1 0.3"])
def test_a_malformed_colour_is_refused_by_its_material(load, rgba):
    with pytest.raises(InputError, match=f"material 'm': <color rgba=\"{rgba}\">"):
        load(PAINTED.replace("0.1 0.3 0.9 1", rgba))


def test_a_slip_beside_the_chain_does_not_stop_the_arm(load):
    wheel = """<link name="wheel"/><joint name="wheel" type="revolute"><axis xyz="0 0 0"/>
      <parent link="link0"/><child link="wheel"/><limit lower="1" upper="-1"/></joint></robot>"""
    urdf = PAINTED.replace("</robot>", wheel)
    assert list(load(urdf).joint_names) == NAMES and in_node(urdf).notices == []


@pytest.mark.parametrize("encoding", ["Shift_JIS", "GB18030", "UTF-16", "UTF-8"])
def test_a_file_is_read_in_the_encoding_that_it_declares(load, encoding):
    head = f'<?xml version="1.0" encoding="{encoding}"?><!-- ロボット -- 1 -->'
    urdf = head + PAINTED.replace('"chain"', '"腕"')
    assert load(urdf.encode(encoding)).name == "腕"
    model = head + mjcf().replace("<mujoco>", '<mujoco model="腕">')
    assert load(model.encode(encoding)).name == "腕"
    for given in (urdf, urdf.encode(encoding)):  # a topic's text still has the file's declaration
        assert in_node(given).tool_pose(np.zeros(6)).position_m == pytest.approx((0, 0, 1.17))


@pytest.mark.parametrize(("count", "message"), [(25, "limit is 24"), (1000, "limit of 200")])
def test_a_chain_of_absurd_length_is_refused(load, count, message):
    urdf = chain_urdf([("0 0 0.01", "0 1 0", -1, 1)] * count)
    bodies = '<body><joint/><geom size="0.01"/>' * count + '<site name="tool0"/>'
    model = f"<mujoco><worldbody>{bodies}{'</body>' * count}</worldbody></mujoco>"
    for read, text in ((load, urdf), (in_node, urdf), (load, model)):
        with pytest.raises(InputError, match=message):
            read(text)


SLIPS = (
    "", " ", "0", "-1", "nan", "inf", "-inf", "1e308", "1e-300", "0 0 0", "0 0", "1 2 3 4 5", "0,5",
    "1e6 1e6 1e6", "-1 -1 -1", "1e-9 1e-9 1e-9", "0 0 0 0", "pi", "${x}", "ö", "&", "/", "link0",
    "link3", "tool0", "world", "slide1", "fixed", "floating", "planar", "prismatic", "continuous",
)  # fmt: skip


def mistyped(text, rng):
    """With a value replaced, or an attribute, a tag or a character lost or doubled."""
    pattern = rng.choice(['(?<==")[^"]*'] * 6 + [r' \w+="[^"]*"', "<[^<]*/>", "<[^<]*/>", "."])
    start, end = rng.choice(list(re.finditer(pattern, text))).span()
    new = rng.choice(SLIPS if pattern.startswith("(") else ("", 2 * text[start:end]))
    return text[:start] + new + text[end:]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["urdf", "mjcf"])
def test_any_mistyped_description_gives_an_arm_or_an_input_error(load, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs a NaN to a file there
    text = {"urdf": write_urdf, "mjcf": write_mjcf}[kind](tmp_path).read_text()
    shapes = iter(
        ['box size="0.1 0.1 0.1"', 'sphere radius="0.1"', 'cylinder radius="1" length="1"']
    )
    paint = '<material name="m"><color rgba="1 0 0 1"/></material><origin xyz="0 0 0"/></visual>'
    text = re.sub('mesh filename="[^"]*dae"', lambda _: next(shapes, 'box size="1 1 1"'), text)
    text, rng, refused = text.replace("</visual>", paint), random.Random(0), []
    for _ in range(60):
        slipped = mistyped(mistyped(text, rng), rng)
        try:
            arm = load(slipped)
        except InputError:
            refused.append(slipped)
        else:
            numbers = [arm.steps_m, arm.axes, arm.ranges, arm.hand_pose, arm.fingertips_m]
            assert all(np.isfinite(x).all() for x in (*numbers, *(p.vertices_m for p in arm.parts)))
    assert 5 < len(refused) < 55


@pytest.mark.filterwarnings("error")
def test_any_mistyped_urdf_gives_the_node_a_pose_or_an_input_error(tmp_path):
    text, rng, poses = write_urdf(tmp_path).read_text(), random.Random(0), []
    for _ in range(1000):
        try:
            node = Kinematics(mistyped(text, rng), JOINTS, "link0", "tool0", (0, 0, 0))
        except InputError:
            continue
        assert (node.lower_rad < node.upper_rad).all() and (node.max_speeds_rad_s > 0).all()
        poses.append(node.tool_pose(np.ones(6)).position_m)
    assert 100 < len(poses) < 900 and np.isfinite(poses).all()
