"""Stand-ins for the controllers of ROS 2 arms, with their rules and defaults but without ROS.

Each takes a message, which it reads by its fields, with `receive`, or the same numbers with
`accept`. It is then asked for its set point at every step. `joints_rad` are always the measured
joints, and times are ROS time in seconds.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import numpy as np

from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose

SERVO_TIMEOUT_S = 0.1
_SERVO_SCALE = np.repeat([0.4, 0.8], 3)  # Servo's default scale.linear and scale.rotational
_FILTER_COEFFICIENT = 1.5


class Rejected(Exception):
    """The real controller would ignore this message."""


class TrajectoryController:
    """ros2_control's joint_trajectory_controller, with Jazzy's rules for a valid message."""

    def __init__(self, joint_names: tuple[str, ...]) -> None:
        self._joint_names = joint_names
        self._times_s, self._points_rad = np.empty(0), np.empty((0, len(joint_names)))
        self.parameters: dict[str, Any] = {}

    def receive(self, message: Any, now_s: float, joints_rad: np.ndarray) -> None:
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
        start_s = _seconds(message.header.stamp) or now_s
        times_s = start_s + np.array([_seconds(point.time_from_start) for point in points])
        order = [names.index(name) for name in self._joint_names]
        self.accept(times_s, np.array([p.positions for p in points])[:, order], now_s, joints_rad)

    def accept(
        self, times_s: np.ndarray, points_rad: np.ndarray, now_s: float, joints_rad: np.ndarray
    ) -> None:
        """The way to a first point that lies ahead starts at the measured joints."""
        if (np.diff(times_s) <= 0).any():
            raise Rejected("its times do not increase")
        if times_s[-1] < now_s:
            raise Rejected("it ends in the past")
        if not np.isfinite(points_rad).all():  # upstream would pass this on to the hardware
            raise Rejected("a position is not finite")
        if times_s[0] > now_s:
            times_s, points_rad = np.append(now_s, times_s), np.vstack([joints_rad, points_rad])
        self._times_s, self._points_rad = times_s, points_rad

    def targets_rad(self, joints_rad: np.ndarray, now_s: float, dt_s: float) -> np.ndarray:
        return _interpolate(now_s, self._times_s, self._points_rad)


class Servo:
    """MoveIt Servo's rules for a twist, the stricter wherever Humble and Jazzy differ.

    It turns about the flange. Its subclasses add what each version does with the step.
    """

    def __init__(self, flange: Kinematics, base_frame: str, units: str) -> None:
        self._flange, self._base_frame, self._is_unitless = flange, base_frame, units == "unitless"
        self._twist, self._stamp_s = np.zeros(6), -math.inf
        self._cycle_s = -math.inf
        self.parameters: dict[str, Any] = {"moveit_servo.command_in_type": units}

    def receive(self, message: Any, now_s: float, joints_rad: np.ndarray) -> None:
        _check_frame(message.header.frame_id, self._base_frame)
        twist = np.array(_xyz(message.twist.linear) + _xyz(message.twist.angular))
        self.accept(twist, _seconds(message.header.stamp), now_s)

    def accept(self, twist: np.ndarray, stamp_s: float, now_s: float) -> None:
        _check_finite(twist)
        if now_s - stamp_s >= SERVO_TIMEOUT_S:
            raise Rejected(f"its stamp is {now_s - stamp_s:.2f} s old")
        if self._is_unitless:
            if np.abs(twist).max() > 1 + 1e-9:
                raise Rejected("a unitless component is above 1")
            twist = twist * _SERVO_SCALE
        shares = np.linalg.norm((twist / _SERVO_SCALE).reshape(2, 3), axis=1)
        self._twist, self._stamp_s = twist / np.maximum(shares, 1).repeat(3), stamp_s

    def targets_rad(self, joints_rad: np.ndarray, now_s: float, dt_s: float) -> np.ndarray:
        return joints_rad if self._is_stale(now_s) else self._stepped_rad(joints_rad, dt_s)

    def _is_stale(self, now_s: float) -> bool:
        return now_s - self._stamp_s >= SERVO_TIMEOUT_S

    def _stepped_rad(self, joints_rad: np.ndarray, dt_s: float) -> np.ndarray:
        if not self._twist.any():
            return joints_rad
        goal = self._flange.tool_pose(joints_rad).moved(self._twist * dt_s)
        return joints_rad + self._flange.joint_step_rad(joints_rad, goal)

    def _cycles_s(self, now_s: float, dt_s: float, period_s: float) -> list[float]:
        """The times at which Servo has run during the last step."""
        first_s = max(self._cycle_s + period_s, now_s - dt_s + 1e-6)
        cycles_s = np.arange(first_s, now_s, period_s).tolist()
        self._cycle_s = cycles_s[-1] if cycles_s else self._cycle_s
        return cycles_s


class JazzyServo(Servo):
    """Adds each step to its own filtered output, and has that played a fixed latency later."""

    PERIOD_S, LATENCY_S = 0.01, 0.1

    def __init__(self, flange: Kinematics, base_frame: str, units: str) -> None:
        super().__init__(flange, base_frame, units)
        self.parameters["moveit_servo.max_expected_latency"] = self.LATENCY_S
        self._filter: _Butterworth | None = None
        self._window: deque[tuple[float, np.ndarray]] = deque(maxlen=30)

    def targets_rad(self, joints_rad: np.ndarray, now_s: float, dt_s: float) -> np.ndarray:
        for cycle_s in self._cycles_s(now_s, dt_s, self.PERIOD_S):
            due_s = cycle_s + self.LATENCY_S
            if self._is_stale(cycle_s):
                self._filter = None
                continue
            if self._filter is None:
                self._filter = _Butterworth(joints_rad)
                self._window.append((due_s - self.PERIOD_S / 2, joints_rad))
            stepped_rad = self._stepped_rad(self._filter.output, self.PERIOD_S)
            self._window.append((due_s, self._filter.filter(stepped_rad)))
        if not self._window:
            return joints_rad
        return _interpolate(now_s, *map(np.array, zip(*self._window, strict=True)))


class HumbleServo(Servo):
    """Adds each step to the measured joints, filters that, and sends it as one trajectory point."""

    PERIOD_S = 0.034

    def __init__(self, flange: Kinematics, base_frame: str, units: str) -> None:
        super().__init__(flange, base_frame, units)
        self.parameters["moveit_servo.ee_frame_name"] = "flange"
        self._filter: _Butterworth | None = None
        self._segment: tuple[np.ndarray, np.ndarray] | None = None

    def targets_rad(self, joints_rad: np.ndarray, now_s: float, dt_s: float) -> np.ndarray:
        for cycle_s in self._cycles_s(now_s, dt_s, self.PERIOD_S):
            if self._is_stale(cycle_s) or not self._twist.any():
                self._filter = None
                continue
            self._filter = self._filter or _Butterworth(joints_rad)
            point_rad = self._filter.filter(self._stepped_rad(joints_rad, self.PERIOD_S))
            times_s = np.array([cycle_s, cycle_s + self.PERIOD_S])
            self._segment = times_s, np.array([joints_rad, point_rad])
        return _interpolate(now_s, *self._segment) if self._segment else joints_rad


class CartesianController:
    """The motion controller of cartesian_controllers: an absolute pose, which never times out.

    The pose is that of `link`, which is fixed to the flange. Each cycle starts from the measured
    joints and closes `share` of the error; upstream's gains, which have no defaults, set that.
    """

    def __init__(
        self, flange: Kinematics, base_frame: str, link: str | None = None, share: float = 1.0
    ) -> None:
        self._flange, self._base_frame, self._share = flange, base_frame, share
        self._link = flange.in_flange(link) if link else None
        self._goal = Pose(np.zeros(3), np.eye(3))
        self.parameters: dict[str, Any] = {"robot_base_link": base_frame}
        if link:
            self.parameters["end_effector_link"] = link

    def receive(self, message: Any, now_s: float, joints_rad: np.ndarray) -> None:
        _check_frame(message.header.frame_id, self._base_frame)
        position_m, turn = _xyz(message.pose.position), message.pose.orientation
        orientation_xyzw = [*_xyz(turn), turn.w]
        _check_finite(np.array(position_m + orientation_xyzw))
        if not any(orientation_xyzw):
            raise Rejected("its orientation is no quaternion")
        self.accept(Pose.of(position_m, orientation_xyzw))

    def accept(self, pose: Pose) -> None:
        self._goal = pose.carrying(self._link.inverse()) if self._link else pose

    def targets_rad(self, joints_rad: np.ndarray, now_s: float, dt_s: float) -> np.ndarray:
        return joints_rad + self._share * self._flange.joint_step_rad(joints_rad, self._goal)


class _Butterworth:
    """The first-order low-pass filter that Servo puts on positions by default."""

    def __init__(self, start: np.ndarray) -> None:
        self._input = self.output = start

    def filter(self, value: np.ndarray) -> np.ndarray:
        total = value + self._input + (_FILTER_COEFFICIENT - 1) * self.output
        self._input, self.output = value, total / (1 + _FILTER_COEFFICIENT)
        return self.output


def _interpolate(now_s: float, times_s: np.ndarray, points_rad: np.ndarray) -> np.ndarray:
    return np.array([np.interp(now_s, times_s, path) for path in points_rad.T])


def _seconds(time: Any) -> float:
    return time.sec + time.nanosec * 1e-9


def _xyz(vector: Any) -> list[float]:
    return [vector.x, vector.y, vector.z]


def _check_frame(frame: str, base_frame: str) -> None:
    if frame != base_frame:
        raise Rejected(f"its frame is {frame!r}, not {base_frame}")


def _check_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise Rejected("it holds a value that is not finite")
