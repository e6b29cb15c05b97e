"""What each kind of gripper driver takes, as plain data. docs/reference/ros.md says why."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from t2rd_core.arms.settings import ArmSettings

_FRANKA_SPEED_M_S = 0.1  # of the width; franka_gripper's own default
_FRANKA_WIDEST_M = 0.079  # a calibrated hand's is a little under 0.08, and more is refused
_FRANKA_LEAST_N = 30.0


class Goal(NamedTuple):
    name: str  # of the action or the topic
    type_name: str
    fields: dict[str, Any]


def goal_for(arm: ArmSettings, joint: str, position: float, opens: bool) -> Goal:
    """`position` is that of the gripper's joint."""
    name, effort = str(arm.gripper_topic), arm.gripper_effort
    if arm.gripper == "franka":
        move = {"width": min(2 * position, _FRANKA_WIDEST_M), "speed": _FRANKA_SPEED_M_S}
        if opens:
            return Goal(f"{name}/move", "franka_msgs/action/Move", move)
        # Its gripper_action would count a grasp as failed unless it ends within 5 mm of the goal.
        any_width = {"inner": 0.08, "outer": 0.08}
        grasp = move | {"force": effort, "epsilon": any_width}
        return Goal(f"{name}/grasp", "franka_msgs/action/Grasp", grasp)
    if arm.gripper == "gripper_command":
        command: dict[str, Any] = {"position": position, "max_effort": effort}
        return Goal(name, "control_msgs/action/GripperCommand", {"command": command})
    if arm.gripper == "parallel_gripper_command":
        command = {"name": [joint], "position": [position], "effort": [effort]}
        return Goal(name, "control_msgs/action/ParallelGripperCommand", {"command": command})
    return Goal(name, "std_msgs/msg/Float64MultiArray", {"data": [position]})


def force_parameters(arm: ArmSettings, joint: str) -> tuple[str, ...]:
    """Of the gripper's controller. Only one that has any of them obeys a goal's effort."""
    by_kind = {
        "parallel_gripper_command": ("max_effort_interface",),
        "gripper_command": (f"gains.{joint}.p",),  # which only the effort controller has
    }
    return by_kind.get(str(arm.gripper), ())


def force_notice(arm: ArmSettings, parameters: Mapping[str, Any]) -> str | None:
    """How the real grip differs from `gripper_effort`, given those parameters' values."""
    if arm.gripper_force_is_set or any(parameters.values()):
        return None
    if arm.gripper == "franka":
        if arm.gripper_effort >= _FRANKA_LEAST_N:
            return None
        return (
            f"the Franka Hand grips with about {_FRANKA_LEAST_N:g} N at the least, although "
            f"gripper_effort is {arm.gripper_effort:g}"
        )
    remedy = "set its max_effort_interface, or " * (arm.gripper == "parallel_gripper_command")
    return (
        "the gripper's controller ignores gripper_effort, so the driver's own force applies (about "
        f"118 N on a Robotiq 2F-85); {remedy}limit the force in the driver and set "
        "gripper_force_is_set"
    )
