"""The simulated controllers must refuse what the real ones refuse, or they would prove nothing."""

import numpy as np
import pytest
from builtin_interfaces.msg import Duration, Time
from rig import flange_kinematics, flange_m
from stand_ins import robot
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from t2rd_core.geometry.pose import Pose
from t2rd_core.motion.targets import Command
from t2rd_ros import messages
from t2rd_sim.controllers import CartesianController, Rejected, Servo, TrajectoryController

NAMES = list(robot().joint_names)
START_RAD = np.array(robot().start_joint_positions_rad)


def twist(x_m_s, stamp_s=100, frame="base"):
    header = Header(stamp=Time(sec=stamp_s), frame_id=frame)
    return messages.twist_message(header, Command(np.array([x_m_s, 0, 0])))


def point(time_s=1, positions=(0.5,) * 7, velocities=()):
    duration = Duration(sec=time_s)
    return JointTrajectoryPoint(
        positions=positions, velocities=velocities, time_from_start=duration
    )


def trajectory(*points, names=NAMES, stamp_s=0):
    return JointTrajectory(header=Header(stamp=Time(sec=stamp_s)), joint_names=names, points=points)


@pytest.mark.parametrize(
    ("units", "sent_m_s", "age_s", "made_m_s"),
    [
        ("speed_units", 0.2, 0.09, 0.2),
        ("speed_units", 0.2, 0.11, 0.0),
        ("speed_units", 0.9, 0.0, 0.4),
        ("unitless", 0.2, 0.0, 0.08),
    ],
)
def test_servo_scales_by_its_units_and_times_out_by_the_stamp(units, sent_m_s, age_s, made_m_s):
    servo = Servo(flange_kinematics(), "base", units)
    servo.receive(twist(sent_m_s), 100.0, START_RAD)
    moved_m = flange_m(servo.targets_rad(START_RAD, 100.0 + age_s, 0.01)) - flange_m(START_RAD)
    assert moved_m[0] / 0.01 == pytest.approx(made_m_s, abs=0.005)


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (twist(0.1, stamp_s=0), "old"),
        (twist(0.1, frame=""), "frame"),
        (twist(1.5), "above 1"),
        (twist(np.nan), "finite"),
    ],
)
def test_servo_rejects(message, why):
    with pytest.raises(Rejected, match=why):
        Servo(flange_kinematics(), "base", "unitless").receive(message, 100.0, START_RAD)


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (trajectory(point(), names=NAMES[:6]), "joints"),
        (trajectory(), "empty"),
        (trajectory(point(positions=[])), "lacks positions"),
        (trajectory(point(velocities=[0.0])), "only some velocities"),
        (trajectory(point(velocities=[0.1] * 7)), "last point"),
        (trajectory(point(2), point(2)), "do not increase"),
        (trajectory(point(), stamp_s=50), "in the past"),
    ],
)
def test_the_trajectory_controller_rejects(message, why):
    with pytest.raises(Rejected, match=why):
        TrajectoryController(tuple(NAMES)).receive(message, 100.0, START_RAD)


def test_a_trajectory_is_matched_by_name_and_interpolated():
    controller, goal_rad = TrajectoryController(tuple(NAMES)), np.arange(7.0)
    message = trajectory(point(2, goal_rad[::-1].tolist()), names=NAMES[::-1])
    controller.receive(message, 100.0, np.zeros(7))
    np.testing.assert_allclose(
        controller.targets_rad(START_RAD, 101, 0.01), goal_rad / 2, atol=1e-4
    )


def test_a_pose_in_another_frame_is_rejected():
    command = Command(flange=Pose(np.zeros(3), np.eye(3)))
    message = messages.pose_message(Header(frame_id="world"), command)
    with pytest.raises(Rejected, match="frame"):
        CartesianController(flange_kinematics(), "base").receive(message, 100.0, START_RAD)
