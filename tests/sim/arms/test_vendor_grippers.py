"""Grippers as vendors and exporters describe them."""

import re

import numpy as np
import pytest
from own_arms import chain_urdf, six_joints

from t2rd_core.errors import InputError
from t2rd_sim.arms.arm import ArmOptions
from t2rd_sim.arms.load import load_own_arm

PICK, REACH = ArmOptions(finger_gap_m=0.04, fingers_move=True), ArmOptions()
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


def visual(shape, xyz="0 0 0"):
    return f'<visual><origin xyz="{xyz}"/><geometry><{shape}/></geometry></visual>'


def fixed(name, parent, visuals, origin='xyz="0 0 0"'):
    return f"""<link name="{name}">{visuals}</link><joint name="{name}" type="fixed">
      <parent link="{parent}"/><child link="{name}"/><origin {origin}/></joint>"""


def finger(name, side, kind, limits, leader=None, apart_m=0.0):
    """It is 10 mm thick and ends 120 mm out. At zero its face is `apart_m` from the middle."""
    axis = f"0 {side} 0" if kind == "prismatic" else f"{-side} 0 0"
    mimic = f'<mimic joint="{leader}"/>' if leader else ""
    box = visual('box size="0.02 0.01 0.09"', f"0 {-0.015 * side} 0.045")
    return f"""<link name="{name}">{box}</link><joint name="{name}" type="{kind}">
      <parent link="palm"/><child link="{name}"/><origin xyz="0 {(0.02 + apart_m) * side} 0.03"/>
      <axis xyz="{axis}"/><limit lower="{limits[0]}" upper="{limits[1]}"/>{mimic}</joint>"""


def jaws(kind="prismatic", limits=(0, 0.06), leader="left", apart_m=0.0):
    left = finger("left", 1, kind, limits, None, apart_m)
    return left + finger("right", -1, kind, limits, leader, apart_m)


@pytest.fixture
def load(tmp_path):
    def load(parts, options=PICK, joints=None, mount='xyz="0 0 0"', frame="tool0"):
        palm = fixed("palm", frame, visual('box size="0.04 0.12 0.03"', "0 0 0.015"), mount)
        urdf = chain_urdf(joints or six_joints()).replace("</robot>", f"{palm}{parts}</robot>")
        (path := tmp_path / "arm.urdf").write_text(urdf)
        return load_own_arm(str(path), frame, None, options)

    return load


@pytest.mark.parametrize(
    ("kind", "limits", "apart_m", "closed", "opened"),
    [
        ("revolute", (0, 0.8), 0, 0, 0.664),
        ("revolute", (-6.2832, 6.2832), 0, 0, 0.664),
        ("revolute", (-3.14, 3.14), 0, 0, 0.664),
        ("revolute", (-0.8, 0.8), 0, 0, 0.664),
        ("prismatic", (-0.05, 0.05), 0, 0, 0.0425),
        ("prismatic", (0, 50), 0, 0, 0.0425),  # in millimetres
        ("prismatic", (-1, 1), 0.03, -0.03, 0.0125),
        ("prismatic", (-0.1, 0), 0.04, -0.04, 0),  # open at zero, with more room when crossed
    ],
)
def test_limits_that_pass_the_closed_position_end_there(
    load, kind, limits, apart_m, closed, opened
):
    parts = jaws(kind, limits, apart_m=apart_m)
    arm = load(parts)
    assert (arm.jaws.closed, arm.jaws.open) == pytest.approx((closed, opened), abs=0.002)
    assert ("cannot be the fingers' real travel" in arm.notices[0]) == (limits != (0, 0.8))
    assert load(parts, REACH).fingertips_m == pytest.approx((0, 0, 0.12), abs=5e-4)


def test_an_mjcf_gripper_with_such_limits_and_a_marker_is_read_alike(tmp_path):
    body = """<site name="tool0"/><geom pos="0 0 0.115" size="0.004"/>"""
    for name, side in (("left", 1), ("right", -1)):
        body += f"""<body pos="0 {0.02 * side} 0.03">
          <joint name="{name}" axis="{-side} 0 0" range="-180 180" damping="0.01"/>
          <geom type="box" size="0.01 0.005 0.045" pos="0 {-0.015 * side} 0.045"/></body>"""
    for xyz, axis, *_ in reversed(six_joints()):
        body = f'<body pos="{xyz}"><joint axis="{axis}"/><geom size="0.03"/>{body}</body>'
    (path := tmp_path / "arm.xml").write_text(
        f"""<mujoco><worldbody>{body}</worldbody><actuator><position joint="left"/></actuator>
        <equality><joint joint1="right" joint2="left"/></equality></mujoco>"""
    )
    arm = load_own_arm(str(path), "tool0", None, PICK)
    assert (arm.jaws.closed, arm.jaws.open) == pytest.approx((0, 0.664), abs=0.005)  # a soft tie
    assert arm.fingertips_m[1] == pytest.approx(0, abs=1e-3) and "marker" in arm.notices[0]


@pytest.mark.parametrize("leader", ["gripper", "right", "palm", "j6"])
@pytest.mark.parametrize("options", [PICK, REACH])
def test_a_mimic_that_no_motor_of_the_gripper_moves_is_named(load, leader, options):
    with pytest.raises(InputError, match=f"right mimics '{leader}'.*name left"):
        load(jaws(leader=leader), options)


@pytest.mark.parametrize(
    ("parts", "names"),
    [
        (jaws("continuous"), "left"),
        (jaws("prismatic", (0, 0)), "left"),
        (
            finger("left", 1, "revolute", (0, 1.5)) + finger("right", -1, "continuous", (0, 0)),
            "right",
        ),
    ],
    ids=["continuous", "unfilled", "one of two"],
)
def test_a_motor_without_limits_is_named(load, parts, names):
    with pytest.raises(InputError, match=f", {names} has no limits"):
        load(parts)


AXES = "".join(
    visual(f'box size="{size}"', xyz)
    for size, xyz in (("0.03 0.002 0.002", "0.015 0 0"), ("0.002 0.002 0.03", "0 0 0.015"))
)


@pytest.mark.parametrize(
    ("shapes", "z_m"),
    [
        (visual('sphere radius="0.004"'), 0.115),
        (visual('box size=".01 .01 .01"'), 0.14),
        (AXES, 0.11),
    ],
    ids=["ball", "cube beyond the tips", "axes"],
)
def test_a_marker_between_the_fingers_is_no_jaw_and_is_not_drawn(load, shapes, z_m):
    marker = fixed("tcp", "palm", shapes, f'xyz="0 0 {z_m}"')
    for options in (REACH, PICK):
        arm, clean = load(jaws() + marker, options), load(jaws(), options)
        assert (arm.fingertips_m, arm.jaws) == (clean.fingertips_m, clean.jaws)
        assert [len(p.faces) for p in arm.parts] == [len(p.faces) for p in clean.parts]
        assert arm.notices[0].startswith("tcp shows a marker")
    assert arm.fingertips_m[:2] == pytest.approx((0, 0), abs=1e-3)
    assert (arm.gap_m, arm.jaws.open) == pytest.approx((0.085, 0.0425), abs=1e-4)


def test_a_fixed_jaw_is_one_only_where_no_second_finger_moves(load):
    rod = fixed("rod", "palm", visual('box size="0.02 0.01 0.09"', "0 -0.005 0.075"))
    dot = fixed("tcp", "palm", visual('sphere radius="0.006"'), 'xyz="0 0 0.115"')
    assert load(jaws() + rod).gap_m == pytest.approx(0.085)
    single = load(finger("left", 1, "prismatic", (0, 0.06)) + rod + dot)
    assert (single.gap_m, single.fingertips_m[1]) == pytest.approx((0.06, 0.028), abs=1e-4)


@pytest.mark.parametrize(
    ("axis", "rpy", "out"),
    [
        ("0 1 0", "1.5708 0 0", (0, -1, 0)),
        ("1 0 0", "0 1.5708 0", (1, 0, 0)),
        ("0 1 0", "0 1.5708 0", (1, 0, 0)),  # the last joint pitches
    ],
)
@pytest.mark.parametrize("flange_m", [0.0, 0.1])
def test_the_tool_points_where_the_fingers_do_on_an_offset_wrist(load, axis, rpy, out, flange_m):
    joints = [*six_joints()[:5], ("0 0 0.115", axis, -3, 3)]
    xyz = " ".join(map(str, flange_m * np.array(out)))
    parts = jaws() + fixed("flange", "tool0", "", f'xyz="{xyz}"')
    arm = load(parts, REACH, joints, f'rpy="{rpy}"', "flange")
    assert arm.fingertips_m == pytest.approx(0.12 * np.array(out), abs=1e-4)
    assert load(parts, PICK, joints, f'rpy="{rpy}"', "flange").gap_m == pytest.approx(0.085)


def test_a_part_that_is_wider_than_the_gripper_opens_is_refused(load):
    part = ArmOptions(finger_gap_m=0.02)
    with pytest.raises(InputError, match="opens to 12 mm, and cannot hold a part that is 20 mm"):
        load(jaws(limits=(0, 0.006)), part)
    assert re.search(r"left: 0\.01\b", load(jaws(limits=(0, 0.01)), part).notices[0])


def test_a_git_lfs_pointer_is_named_wherever_it_stands_in(tmp_path):
    for name in ("arm.urdf", "inner.xml", "link.stl", "paint.png"):
        (tmp_path / name).write_text(POINTER)
    body = '<geom type="mesh" mesh="link"/><site name="tool0"/>'
    for xyz, axis, *_ in six_joints():
        body = f'<body pos="{xyz}"><joint axis="{axis}"/><geom size="0.03"/>{body}</body>'
    assets = '<asset><mesh file="link.stl"/><texture type="2d" file="paint.png"/></asset>'
    (tmp_path / "arm.xml").write_text(f"<mujoco>{assets}<worldbody>{body}</worldbody></mujoco>")
    (tmp_path / "outer.xml").write_text('<mujoco><include file="inner.xml"/></mujoco>')
    for given, pointer in (("arm.urdf", "arm.urdf"), ("outer.xml", "inner.xml")):
        with pytest.raises(InputError, match=f"{pointer} is a Git LFS pointer"):
            load_own_arm(str(tmp_path / given), "tool0", None, REACH)
    notices = load_own_arm(str(tmp_path / "arm.xml"), "tool0", None, REACH).notices
    assert ["is a Git LFS pointer" in notice for notice in notices] == [True, True]
