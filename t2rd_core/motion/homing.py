"""The way home: up out of any box, across while turning, and then down."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from t2rd_core.arms.settings import ArmSettings
from t2rd_core.geometry.pose import Pose
from t2rd_core.motion.contact_zone import ContactZone
from t2rd_core.runtime.limits import towards
from t2rd_core.runtime.robot import RobotSpec

HOME_SPEED_M_S = 0.05
HOME_JOINT_SPEED_RAD_S = 0.4
_SLACK_M, _SLACK_RAD = 0.003, 0.02
# Homing is blind, so anything may be in its way. An arm gives more sideways than downwards.
_CLUTTER_M, _SOFTER_SIDEWAYS = 0.12, 1.8


class Homeward(NamedTuple):
    velocity_m_s: np.ndarray
    turn_rad: np.ndarray  # what is left to turn
    posture_rad: np.ndarray  # and what is left for each joint


class Homing:
    def __init__(self, arm: ArmSettings, robot: RobotSpec, start: Pose, zone: ContactZone) -> None:
        self._arm, self._robot, self._start, self._zone = arm, robot, start, zone

    def ahead(
        self, now: Pose, joints_rad: np.ndarray, tilt_rad: np.ndarray, delay_s: float
    ) -> Homeward | None:
        """None once the tool is there. `tilt_rad` is the turn that would point it down."""
        arm, robot, zone, step = self._arm, self._robot, self._zone, now.step_to(self._start)
        way_m, turn_rad, posture_rad = step[:3], step[3:], np.zeros(len(joints_rad))
        is_trained_arm = arm.is_trained_arm(robot)
        if not (is_trained_arm or robot.max_yaw_rad):
            turn_rad = tilt_rad  # another flange has another zero
        elif is_trained_arm and arm.output == "trajectory":
            posture_rad = robot.start_joint_positions_rad - joints_rad
        is_turned = np.linalg.norm(turn_rad) < _SLACK_RAD
        if way_m[2] > _SLACK_M:
            way_m, turn_rad, posture_rad = way_m * (0, 0, 1), 0 * turn_rad, 0 * posture_rad
        elif np.linalg.norm(way_m[:2]) > _SLACK_M or not is_turned:
            way_m = way_m * (1, 1, 0)
        elif way_m[2] > -_SLACK_M:
            return None
        across_m_s = min(HOME_SPEED_M_S, _SOFTER_SIDEWAYS * zone.contact_speed_m_s(delay_s))
        velocity_m_s = towards(way_m, across_m_s if way_m[:2].any() else HOME_SPEED_M_S)
        tool_m = now.position_m - arm.table_origin_m
        floor_m = robot.start_position_m[2] + _CLUTTER_M
        velocity_m_s *= zone.pace(tool_m, velocity_m_s, 0.0, delay_s, floor_m)
        return Homeward(velocity_m_s, turn_rad, posture_rad)
