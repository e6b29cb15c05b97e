import re

import numpy as np
import pinocchio as pin
import pytest
from stand_ins import robot

from t2rd_core.arms.joints import JointTracker
from t2rd_core.errors import InputError
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose
from t2rd_sim.arms import panda
from t2rd_sim.cell.cell import Cell

NAMES = panda.JOINT_NAMES
START_RAD = np.array(robot().start_joint_positions_rad)
ON_A_STAND_WITH_A_FINGER = panda.urdf().replace(
    "</robot>",
    """<link name="world"/><link name="finger"/>
    <joint name="stand" type="fixed"><parent link="world"/><child link="panda_link0"/>
      <origin xyz="1 2 0.7" rpy="0 0 2"/></joint>
    <joint name="finger" type="prismatic"><parent link="panda_link8"/><child link="finger"/>
      <limit lower="0" upper="0.04" velocity="1" effort="1"/></joint></robot>""",
)


def kinematics(urdf=None, names=NAMES, flange="panda_link8"):
    return Kinematics(urdf or panda.urdf(), names, "panda_link0", flange, robot().tool_offset_m)


@pytest.mark.parametrize(
    "urdf", [None, ON_A_STAND_WITH_A_FINGER, panda.urdf().replace("revolute", "continuous")]
)
def test_the_tool_is_where_mujoco_has_it(urdf):
    cell = Cell("reach")
    cell.start_episode(np.random.default_rng(1))
    pose = kinematics(urdf, NAMES[::-1]).tool_pose(cell.joint_positions_rad[::-1])
    trained = Pose.of(cell.tool_position_m, robot().flange_orientation_xyzw)
    np.testing.assert_allclose(pose.step_to(trained), 0, atol=1e-4)


def test_a_urdf_is_read_as_urdfdom_reads_it():
    rng = np.random.default_rng(0)

    def triple():
        return " ".join(map(str, rng.uniform(-1, 1, 3)))

    urdf = ON_A_STAND_WITH_A_FINGER.replace('type="revolute"', 'type="prismatic"', 1)
    urdf = re.sub("<origin[^>]*>", lambda _: f'<origin xyz="{triple()}" rpy="{triple()}"/>', urdf)
    urdf = re.sub("<axis[^>]*>", lambda _: f'<axis xyz="{triple()}"/>', urdf)
    ours = Kinematics(urdf, NAMES, "panda_link0", "panda_link8", (0, 0, 0))
    model = pin.buildModelFromXML(urdf)
    pin.framesForwardKinematics(model, data := model.createData(), np.append(START_RAD, 0))
    base, flange = (data.oMf[model.getBodyId(f"panda_link{n}")] for n in (0, 8))
    theirs = base.actInv(flange)
    step = ours.tool_pose(START_RAD).step_to(Pose(theirs.translation, theirs.rotation))
    np.testing.assert_allclose(step, 0, atol=1e-7)
    np.testing.assert_array_equal(ours.lower_rad, model.lowerPositionLimit[:7])
    np.testing.assert_array_equal(ours.max_speeds_rad_s, model.velocityLimit[:7])


def test_one_step_reaches_a_nearby_pose():
    arm = kinematics(ON_A_STAND_WITH_A_FINGER)
    goal = arm.tool_pose(START_RAD).moved(np.array([0.004, -0.003, 0.002, 0.01, -0.01, 0.005]))
    reached = arm.tool_pose(START_RAD + arm.joint_step_rad(START_RAD, goal))
    np.testing.assert_allclose(reached.step_to(goal), 0, atol=5e-4)


def test_a_stretched_arm_is_not_flung_about():
    arm, upright_rad = kinematics(), np.zeros(7)
    goal = arm.tool_pose(upright_rad).moved(np.array([0, 0, 0.005, 0.005, 0, 0]))
    assert np.abs(arm.joint_step_rad(upright_rad, goal)).max() < 0.1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"urdf": "<robot"}, "not a readable URDF"),
        ({"flange": "tool0"}, "no link 'tool0'; it has panda_link0"),
        ({"names": NAMES[:6]}, "moved by panda_joint1.*panda_joint7"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        kinematics(**arguments)


def test_joint_states_may_be_shuffled_split_partial_or_nan():
    joints = JointTracker(["a", "b", "c"])
    joints.update(["c", "finger", "a"], [3.0, 9.0, 1.0], now_s=1.0)
    assert not joints.has_all
    joints.update(["b", "a"], [2.0, np.nan], now_s=2.0)
    joints.update(["c"], [], now_s=2.0)
    assert joints.positions_rad.tolist() == [1.0, 2.0, 3.0]
    assert joints.unheard_since(1.5) == ("a", "c")
