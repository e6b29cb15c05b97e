"""The simulated arm's three controllers. Each is as strict as the one that it stands in for.

A controller takes a message with `receive`, which raises `Rejected`, and is then asked for joint
targets at every step. Times are ROS time in seconds.
"""

from __future__ import annotations

import numpy as np
from geometry_msgs.msg import PoseStamped, TwistStamped
from trajectory_msgs.msg import JointTrajectory

from t2rd_core.runtime.kinematics import Kinematics, Pose
from t2rd_ros.messages import seconds, xyz

SERVO_TIMEOUT_S = 0.1
_SERVO_SCALE = np.repeat([0.4, 0.8], 3)  # Servo's default scale.linear and scale.rotational
_CARTESIAN_MAX_STEP_PER_S = np.repeat([1.0, 2.5], 3)  # m/s, rad/s


class Rejected(Exception):
    """The real controller would ignore this message."""


class Servo:
    """MoveIt Servo, with the stricter rule wherever Humble and Jazzy differ."""

    def __init__(self, flange: Kinematics, base_frame: str, units: str) -> None:
        self._flange, self._base_frame, self._is_unitless = flange, base_frame, units == "unitless"
        self._twist, self._stamp_s = np.zeros(6), 0.0

    def receive(self, message: TwistStamped, now_s: float, joints_rad: np.ndarray) -> None:
        twist = np.array(xyz(message.twist.linear) + xyz(message.twist.angular))
        stamp_s = seconds(message.header.stamp)
        _check_cartesian(message.header.frame_id, self._base_frame, twist)
        if now_s - stamp_s >= SERVO_TIMEOUT_S:
            raise Rejected(f"its stamp is {now_s - stamp_s:.2f} s old")
        if self._is_unitless:
            if np.abs(twist).max() > 1:
                raise Rejected("a unitless component is above 1")
            twist *= _SERVO_SCALE
        for part in (slice(0, 3), slice(3, 6)):
            twist[part] /= max(1.0, float(np.linalg.norm(twist[part] / _SERVO_SCALE[part])))
        self._twist, self._stamp_s = twist, stamp_s

    def targets_rad(self, joints_rad: np.ndarray, now_s: float, dt_s: float) -> np.ndarray:
        if now_s - self._stamp_s >= SERVO_TIMEOUT_S or not self._twist.any():
            return joints_rad
        goal = self._flange.tool_pose(joints_rad).moved(self._twist * dt_s)
        return joints_rad + self._flange.joint_step_rad(joints_rad, goal)


class TrajectoryController:
    """ros2_control's joint_trajectory_controller, by Jazzy's rules. Interpolates linearly."""

    def __init__(self, joint_names: tuple[str, ...]) -> None:
        self._joint_names = joint_names
        self._times_s, self._points_rad = np.empty(0), np.empty((0, len(joint_names)))

    def receive(self, message: JointTrajectory, now_s: float, joints_rad: np.ndarray) -> None:
        names, points = list(message.joint_names), message.points
        if sorted(names) != sorted(self._joint_names):
            raise Rejected(f"its joints are not {', '.join(self._joint_names)}")
        if not points:
            raise Rejected("it is empty")
        if any(len(point.positions) != len(names) for point in points):
            raise Rejected("a point lacks positions")
        if any(len(point.velocities) not in (0, len(names)) for point in points):
            raise Rejected("a point has only some velocities")
        if any(points[-1].velocities):
            raise Rejected("its last point has a velocity")
        start_s = seconds(message.header.stamp) or now_s
        offsets_s = np.array([seconds(point.time_from_start) for point in points])
        if (np.diff(offsets_s) <= 0).any():
            raise Rejected("its times do not increase")
        if start_s + offsets_s[-1] < now_s:
            raise Rejected("it ends in the past")
        order = [names.index(name) for name in self._joint_names]
        points_rad = np.array([point.positions for point in points])[:, order]
        if not np.isfinite(points_rad).all():  # upstream would pass this on to the hardware
            raise Rejected("a position is not finite")
        if len(self._times_s) and now_s < self._times_s[-1]:
            # A real controller runs far more often than we step, so it has moved on since.
            joints_rad = self.targets_rad(joints_rad, now_s, 0.0)
        ahead = start_s + offsets_s >= now_s
        self._times_s = np.append(now_s - 1e-6, (start_s + offsets_s)[ahead])
        self._points_rad = np.vstack([joints_rad, points_rad[ahead]])

    def targets_rad(self, joints_rad: np.ndarray, now_s: float, dt_s: float) -> np.ndarray:
        return np.array([np.interp(now_s, self._times_s, path) for path in self._points_rad.T])


class CartesianController:
    """The motion controller of cartesian_controllers: an absolute pose, which never times out."""

    def __init__(self, flange: Kinematics, base_frame: str) -> None:
        self._flange, self._base_frame = flange, base_frame
        self._goal = Pose(np.zeros(3), np.eye(3))

    def receive(self, message: PoseStamped, now_s: float, joints_rad: np.ndarray) -> None:
        position_m, turn = xyz(message.pose.position), message.pose.orientation
        orientation_xyzw = [*xyz(turn), turn.w]
        _check_cartesian(message.header.frame_id, self._base_frame, position_m + orientation_xyzw)
        if not any(orientation_xyzw):
            raise Rejected("its orientation is no quaternion")
        self._goal = Pose.of(position_m, orientation_xyzw)

    def targets_rad(self, joints_rad: np.ndarray, now_s: float, dt_s: float) -> np.ndarray:
        pose, most = self._flange.tool_pose(joints_rad), _CARTESIAN_MAX_STEP_PER_S * dt_s
        goal = pose.moved(pose.step_to(self._goal).clip(-most, most))
        return joints_rad + self._flange.joint_step_rad(joints_rad, goal)


def _check_cartesian(frame: str, base_frame: str, values: np.ndarray | list[float]) -> None:
    if frame != base_frame:
        raise Rejected(f"its frame is {frame!r}, not {base_frame}")
    if not np.isfinite(values).all():
        raise Rejected("it holds a value that is not finite")
