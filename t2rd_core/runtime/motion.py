"""Turn wished tool velocities into limited commands, in the forms that controllers take."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime import safety
from t2rd_core.runtime.arm import ArmSettings
from t2rd_core.runtime.joints import JointTracker
from t2rd_core.runtime.kinematics import Kinematics, Pose
from t2rd_core.runtime.limits import VelocityLimiter
from t2rd_core.runtime.robot import RobotSpec

HOME_SPEED_M_S = 0.05
_TURN_SPEED_RAD_S = 0.2
_TURN_ACCELERATION_RAD_S2 = 1.0
# How fast an error in a held height, orientation or posture is closed.
_CORRECTION_PER_S = 2.0
_SHARE_OF_JOINT_SPEED = 0.5
# Servo falls a little short of every twist, and those shortfalls must not add up to a fault. They
# fade with the way that the tool really travels, so a blocked tool is forgiven nothing.
_TWIST_LAG_MEMORY_M = 0.1
_HOME_SLACK_M, _HOME_SLACK_RAD = 0.003, 0.02
_SAME_ARM_M = 0.02  # a calibrated arm differs from its model by far less
_ANYWHERE = ((-math.inf,) * 3, (math.inf,) * 3)


@dataclass(frozen=True)
class Command:
    """In the base frame. Without an arm's position there is only the twist."""

    linear_m_s: np.ndarray = field(default_factory=lambda: np.zeros(3))
    angular_rad_s: np.ndarray = field(default_factory=lambda: np.zeros(3))
    flange: Pose | None = None
    joints_rad: np.ndarray | None = None


class FreeMotion:
    """With no arm configured, only speed and acceleration can be limited."""

    def __init__(self, robot: RobotSpec) -> None:
        self._limiter = robot.limiter()

    def begin(self) -> None:
        self._limiter.reset()

    def follow(self, wish_m_s: np.ndarray, speed_scale: float, dt_s: float) -> Command:
        return Command(self._limiter.step(wish_m_s * speed_scale, None, dt_s))

    def hold(self, joints_are_fresh: bool) -> Command:
        return Command()


class ArmMotion:
    """Moves a target ahead of the arm. `follow` and `go_home` raise `safety.Fault`.

    Position outputs steer from their own last target, since restarting from each measurement
    would let a sagging arm sink. Servo keeps such a target itself, so twists steer from the
    measurement.
    """

    def __init__(
        self, arm: ArmSettings, robot: RobotSpec, kinematics: Kinematics, joints: JointTracker
    ) -> None:
        self._arm, self._robot, self._kinematics, self._joints = arm, robot, kinematics, joints
        check_link_lengths(arm, robot, kinematics)
        self._workspace_m = arm.workspace_m(robot)
        start_m = robot.start_position_m + arm.table_origin_m
        self._start = Pose.of(start_m.tolist(), robot.flange_orientation_xyzw)
        acceleration = robot.max_acceleration_m_s2
        corners_m = (corner.tolist() for corner in self._workspace_m)
        self._run_limiter = VelocityLimiter(robot.max_speed_m_s, acceleration, *corners_m)
        # Homing starts outside the workspace, and its path only rises until it is above the start.
        self._home_limiter = VelocityLimiter(HOME_SPEED_M_S, acceleration, *_ANYWHERE)
        self._turn_limiter = VelocityLimiter(
            _TURN_SPEED_RAD_S, _TURN_ACCELERATION_RAD_S2, *_ANYWHERE
        )

    def measured(self) -> Pose:
        return self._kinematics.tool_pose(self._joints.positions_rad)

    def start_refusal(self) -> str | None:
        pose = self.measured()
        tilt_rad = float(np.linalg.norm(self._tilt_to_start_rad(pose)))
        return safety.outside_trained_region(pose.position_m, tilt_rad, self._workspace_m)

    def begin(self) -> None:
        """Start from rest, where the arm is now, so that the first command makes no jump."""
        self._target_rad = self._joints.positions_rad.copy()
        self._target = self.measured()
        self._measured_before_m = self._target.position_m
        self._held = Pose(self._target.position_m.clip(*self._workspace_m), self._target.rotation)
        for limiter in (self._run_limiter, self._home_limiter, self._turn_limiter):
            limiter.reset()

    def follow(self, wish_m_s: np.ndarray, speed_scale: float, dt_s: float) -> Command:
        measured = self.measured()
        now = self._steer_from(measured)
        correction = _CORRECTION_PER_S * now.step_to(self._held)
        if "z" not in self._robot.action_axes:
            wish_m_s = np.append(wish_m_s[:2], correction[2])
        wish_m_s = wish_m_s * speed_scale
        linear_m_s = self._run_limiter.step(wish_m_s, now.position_m, dt_s)
        return self._advance(measured, linear_m_s, correction[3:], dt_s)

    def go_home(self, dt_s: float) -> Command | None:
        """Up out of any box, across while turning, then down. None once the tool is there."""
        measured = self.measured()
        now = self._steer_from(measured)
        step = now.step_to(self._start)
        way_m, turn_rad = step[:3], step[3:]
        posture_rad = np.zeros(len(self._target_rad))
        if not self._arm.is_trained_arm(self._robot):
            turn_rad = self._tilt_to_start_rad(now)  # another flange has another zero
        elif self._arm.output == "trajectory":
            posture_rad = self._robot.start_joint_positions_rad - self._target_rad
        is_turned = np.linalg.norm(turn_rad) < _HOME_SLACK_RAD
        if way_m[2] > _HOME_SLACK_M:
            way_m, turn_rad, posture_rad = way_m * (0, 0, 1), 0 * turn_rad, 0 * posture_rad
        elif np.linalg.norm(way_m[:2]) > _HOME_SLACK_M or not is_turned:
            way_m = way_m * (1, 1, 0)
        elif way_m[2] > -_HOME_SLACK_M:
            return None
        linear_m_s = self._home_limiter.step(_towards(way_m, HOME_SPEED_M_S), None, dt_s)
        turn_rad_s = _towards(turn_rad, _TURN_SPEED_RAD_S)
        posture_rad_s = _towards(posture_rad, _TURN_SPEED_RAD_S)
        return self._advance(measured, linear_m_s, turn_rad_s, dt_s, posture_rad_s * dt_s)

    def hold(self, joints_are_fresh: bool) -> Command:
        """Where the arm is, which ends any pressing; if that is unknown, where it was last sent."""
        if joints_are_fresh:
            self.begin()
        return self._command(np.zeros(6))

    def _steer_from(self, measured: Pose) -> Pose:
        return measured if self._arm.output == "twist" else self._target

    def _advance(
        self,
        measured: Pose,
        linear_m_s: np.ndarray,
        turn_rad_s: np.ndarray,
        dt_s: float,
        posture_step_rad: np.ndarray | None = None,
    ) -> Command:
        lag_m = self._target.position_m - measured.position_m
        if fault := safety.find_lag_fault(lag_m, self._arm.max_lag_m):
            raise fault
        twist = np.concatenate([linear_m_s, self._turn_limiter.step(turn_rad_s, None, dt_s)])
        if self._arm.output != "trajectory":
            # The controller solves for the joints itself; our solution only foresees the limits.
            self._target_rad = self._joints.positions_rad.copy()
        origin = self._target if self._arm.output == "trajectory" else measured
        kinematics = self._kinematics
        goal = origin.moved(twist * dt_s)
        step_rad = kinematics.joint_step_rad(self._target_rad, goal, posture_step_rad)
        limits_rad = (kinematics.lower_rad, kinematics.upper_rad)
        names = self._joints.names
        if fault := safety.find_joint_fault(names, self._target_rad, step_rad, limits_rad):
            raise fault
        allowed_rad = _SHARE_OF_JOINT_SPEED * kinematics.max_speeds_rad_s * dt_s
        slowdown = max(1.0, float(np.max(np.abs(step_rad) / allowed_rad)))
        twist /= slowdown
        self._target_rad = self._target_rad + step_rad / slowdown
        step = twist * dt_s
        if self._arm.output == "twist":
            travel_m = math.dist(measured.position_m, self._measured_before_m)
            step[:3] -= lag_m * min(1.0, travel_m / _TWIST_LAG_MEMORY_M)
            self._measured_before_m = measured.position_m
        self._target = self._target.moved(step)
        return self._command(twist)

    def _command(self, twist: np.ndarray) -> Command:
        flange = self._target.shifted(-self._kinematics.tool_offset_m)
        return Command(twist[:3], twist[3:], flange, self._target_rad)

    def _tilt_to_start_rad(self, pose: Pose) -> np.ndarray:
        """The smallest turn that points the tool down, as in training."""
        goal = np.array([0.0, 0.0, -1.0])
        now = pose.rotation @ (goal @ self._start.rotation)
        axis = np.cross(now, goal)
        sine = float(np.linalg.norm(axis))
        direction = axis / sine if sine > 1e-9 else pose.rotation[:, 0]
        return direction * math.atan2(sine, now @ goal)


def check_link_lengths(arm: ArmSettings, robot: RobotSpec, kinematics: Kinematics) -> None:
    """A UR3 has the very joints and frames of a UR10."""
    if robot.flange_frame is None or arm.allow_other_arm:
        return
    tool = kinematics.tool_pose(np.array(robot.start_joint_positions_rad))
    as_trained_m = tool.shifted(robot.tool_offset_m - kinematics.tool_offset_m).position_m
    apart_m = math.dist(as_trained_m, robot.start_position_m + (0, 0, robot.table_height_m))
    if apart_m > _SAME_ARM_M:
        raise InputError(
            f"robot_description is not the {robot.arm} that the policy was trained with: the start "
            f"pose puts its tool {apart_m:.2f} m elsewhere; set allow_other_arm to true to try it"
        )


def _towards(error: np.ndarray, max_speed: float) -> np.ndarray:
    """A velocity straight at the goal that slows as it arrives."""
    velocity = _CORRECTION_PER_S * error
    return velocity / max(1.0, float(np.linalg.norm(velocity)) / max_speed)
