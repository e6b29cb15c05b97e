"""What the arm's own controller makes of a command, as told by that controller's parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from t2rd_core.arms.settings import ArmSettings
from t2rd_core.errors import Problem
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose

_SERVO = (
    *("command_in_type", "scale.linear", "scale.rotational", "ee_frame_name"),
    *("command_out_type", "command_out_topic", "max_expected_latency"),
    *("use_smoothing", "smoothing_filter_plugin_name"),
)
# What to ask the controller of each output. Our trajectories suit any setting of theirs.
PARAMETERS = {
    "twist": (*(f"moveit_servo.{name}" for name in _SERVO), "butterworth_filter_coeff"),
    "pose": ("end_effector_link", "robot_base_link"),
    "trajectory": (),
}
_JUST_UNDER = 1 - 1e-9  # Servo drops a unitless twist that rounding has lifted above 1
_TRAJECTORY_OUT = "trajectory_msgs/JointTrajectory"


@dataclass(frozen=True)
class DownstreamController:
    """The defaults are a controller that does just what it is told, with the flange."""

    end_effector: Pose | None = None  # the link that takes poses, in the flange's frame
    linear_gain: float = 1.0  # m/s that a twist of 1 brings about
    angular_gain: float = 1.0
    max_speed_m_s: float = math.inf  # in any direction
    delay_s: float = 0.0  # how long it queues a command
    max_turn_rad_s: float = math.inf

    @classmethod
    def of(
        cls, arm: ArmSettings, kinematics: Kinematics, parameters: Mapping[str, Any]
    ) -> DownstreamController:
        """Raises `Problem` for a controller that cannot follow this output."""
        if arm.output == "pose":
            return _cartesian_controller(arm, kinematics, parameters)
        if arm.output == "twist" and "moveit_servo.command_in_type" in parameters:
            return _servo({k.removeprefix("moveit_servo."): v for k, v in parameters.items()})
        return cls()

    def capped(self, velocity_m_s: np.ndarray) -> np.ndarray:
        return velocity_m_s / max(1.0, math.hypot(*velocity_m_s) / self.max_speed_m_s)

    def twist(self, flange_m_s: np.ndarray, turn_rad_s: np.ndarray) -> np.ndarray:
        """What to send so that the flange moves like this."""
        linear = self.capped(flange_m_s) / self.linear_gain
        turn_rad_s = turn_rad_s / max(1.0, math.hypot(*turn_rad_s) / self.max_turn_rad_s)
        return np.concatenate([linear, turn_rad_s / self.angular_gain])


def _cartesian_controller(
    arm: ArmSettings, kinematics: Kinematics, parameters: Mapping[str, Any]
) -> DownstreamController:
    if (base := parameters.get("robot_base_link", arm.base_frame)) != arm.base_frame:
        raise Problem(
            f"the controller ignores poses that are not in its robot_base_link, {base}",
            f"set that to the arm's base_frame, {arm.base_frame}",
        )
    link = parameters.get("end_effector_link", arm.flange_frame)
    if (end_effector := kinematics.in_flange(link)) is None:
        raise Problem(
            f"the controller's end_effector_link, {link}, is not fixed to {arm.flange_frame} in "
            f"robot_description",
            f"set it to {arm.flange_frame}",
        )
    return DownstreamController(end_effector)


def _servo(parameters: Mapping[str, Any]) -> DownstreamController:
    instead = "give the arm `output: trajectory`, with a trajectory controller's command_topic"
    if "ee_frame_name" in parameters:  # which only Humble's has
        raise Problem(
            "Humble's Servo starts every step from the measured joints, so the arm makes a small "
            "and unknown share of each twist",
            instead,
        )
    if (out := parameters.get("command_out_type", _TRAJECTORY_OUT)) != _TRAJECTORY_OUT:
        raise Problem(
            f"with the command_out_type {out}, Servo starts every step from the measured joints",
            f"set that to {_TRAJECTORY_OUT}, or {instead}",
        )
    # Servo adds each step to its own filtered output, so the filter's lag becomes a loss of speed.
    share = 1.0
    smoother = parameters.get("smoothing_filter_plugin_name", "Butterworth")
    if parameters.get("use_smoothing", True) and "Butterworth" in smoother:
        share = 1 / (1 + parameters.get("butterworth_filter_coeff", 1.5) / 2)
    linear = parameters.get("scale.linear", 0.4)
    angular = parameters.get("scale.rotational", 0.8)
    is_unitless = parameters["command_in_type"] == "unitless"
    if is_unitless and min(linear, angular) <= 0:
        raise Problem("Servo scales unitless twists by 0", "set its scale.linear and .rotational")
    return DownstreamController(
        linear_gain=share * (linear if is_unitless else 1.0),
        angular_gain=share * (angular if is_unitless else 1.0),
        max_speed_m_s=share * linear if linear > 0 else math.inf,
        delay_s=parameters.get("max_expected_latency", 0.1),
        max_turn_rad_s=_JUST_UNDER * share * angular if angular > 0 else math.inf,
    )
