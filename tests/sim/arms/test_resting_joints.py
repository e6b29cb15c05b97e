import pytest
from own_arms import drawn_in_hand_m, edit, write_mjcf, write_urdf

from t2rd_core.errors import InputError
from t2rd_sim.cell.cell import Cell

# Two jaws on a slide each. The motor's jaw pushes the other through an equality.
_JAWS = """<site name="tool0" pos="0 0 0.04"/>
<body pos="0 0 0.08"><joint name="left" type="slide" axis="0 1 0" range="0 0.04"/>
  <geom type="box" pos="0 0.005 0" size="0.01 0.005 0.04"/></body>
<body pos="0 0 0.08"><joint name="right" type="slide" axis="0 1 0" range="-0.04 0"/>
  <geom type="box" pos="0 -0.005 0" size="0.01 0.005 0.04"/></body>"""
_TIE = """<equality><joint joint1="right" joint2="left" polycoef="0 -1 0 0 0"/></equality>
<actuator><position joint="left"/></actuator></mujoco>"""


def finger_faces_m(cell, prefix="link6"):
    """Where the two inner faces of the fingertips are, across the hand."""
    _, y, z = drawn_in_hand_m(cell, prefix).T
    y = y[z > z.max() - 0.005]
    middle = (y.min() + y.max()) / 2
    return y[y < middle + 1e-4].max(), y[y > middle - 1e-4].min()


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

    def faces_m(task, **joints):
        scene = posture | {"gripper_joints": joints}
        return finger_faces_m(Cell(task, file, "tool0", scene=scene))

    assert faces_m("reach") == pytest.approx((0, 0), abs=1e-3)
    assert faces_m("peg") == pytest.approx((-0.02, 0.02), abs=1e-3)
    assert faces_m("reach", **{motor: at_6_cm}) == pytest.approx((-0.03, 0.03), abs=1e-3)
    with pytest.raises(InputError, match=f"'thumb' is no joint.*choose from {motor}"):
        faces_m("reach", thumb=0)
    with pytest.raises(InputError, match=f"{motor} goes from .* not to 45"):
        faces_m("reach", **{motor: 45})
