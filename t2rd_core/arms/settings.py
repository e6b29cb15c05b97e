"""An arm's settings: a preset from `config/`, or the user's own YAML file."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from t2rd_core.errors import InputError, Problem
from t2rd_core.files import read_yaml, user_path
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.migrations import ARM
from t2rd_core.runtime.policy import SHIPPED_FOR_OTHER_ARMS
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.safety import JOINT_TIMEOUT_S
from t2rd_core.validation import CheckedSettings

PRESETS = ("sim", "franka", "fr3", "ur", "xarm", "so101")
MIN_JOINTS = 5
# Above the error of an arm's own estimate, and below what slides a part in a 20 N grip.
USUAL_MAX_FORCE_N = 15.0
# How far a measurement may be from the trained one.
MAX_TOOL_ERROR_M, MAX_TABLE_ERROR_M = 0.02, 0.05
# The FR3 has the Panda's link lengths and joint zeros, and the same hand.
_SAME_ARM_AS = {"franka_fr3": "franka_panda"}
COMMAND_TYPES = {
    "twist": "geometry_msgs/msg/TwistStamped",
    "trajectory": "trajectory_msgs/msg/JointTrajectory",
    "pose": "geometry_msgs/msg/PoseStamped",
}


def split_numbers(value: Any) -> Any:
    """On a command line a point is text, such as "[0, 0, 0.1]" or "0 0 0.1"."""
    return value.strip("[]() ").replace(",", " ").split() if isinstance(value, str) else value


Number = float
# The bound catches millimetres typed for metres.
Metres = Annotated[Number, Field(ge=-2, le=2)]
Point = Annotated[
    tuple[Metres, ...], Field(min_length=3, max_length=3), BeforeValidator(split_numbers)
]
SpeedScale = Annotated[Number, Field(gt=0, le=1)]
Newtons = Annotated[Number, Field(gt=0, le=1000)]
GripperKind = Literal["franka", "gripper_command", "parallel_gripper_command", "position"]
Name = Annotated[str, Field(min_length=1)]
Topic = Annotated[str, Field(pattern=r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]


class ArmSettings(CheckedSettings):
    """The keys of an arm file. Positions are in `base_frame`, whose z axis points up."""

    name: Name
    """The kind of arm. A policy for the built-in Panda needs `franka_panda` or `franka_fr3`."""
    built_in_arm: Literal["panda", "so101", "ur5e"] | None = None
    """The simulator's arm that this one is like. It chooses among the shipped policies."""
    output: Literal["twist", "trajectory", "pose"]
    """The kind of command: twist, trajectory or pose. These are a TwistStamped for MoveIt Servo, a
    JointTrajectory for ros2_control, and a PoseStamped for cartesian_controllers."""
    command_topic: Topic
    """The topic on which the arm's controller listens."""
    joint_states_topic: Topic = "joint_states"
    """The topic on which the arm's joint states are published."""
    robot_description_topic: Topic = "robot_description"
    """The latched topic that carries the arm's URDF."""
    base_frame: Name
    """The link in which commands are expressed. Its z axis points up, and its x axis points at the
    work area."""
    flange_frame: Name
    """The link that carries the tool. It is the `--tool-frame` of training, or else a link whose z
    axis points out of the flange."""
    joint_names: tuple[Name, ...] = Field(min_length=MIN_JOINTS)
    """All joints between the base and the flange, starting at the base."""
    table_height_m: Metres
    """The height of the table top in the base frame. The trained workspace moves up or down with
    it."""
    tool_offset_m: Point
    """The position of the tool's tip in the flange's frame, as [x, y, z]. This tool centre point
    (TCP) lies between the fingertips, or at the tip of the peg or the part."""
    speed_scale: SpeedScale = 0.25
    """The share of the trained speed at which the arm moves."""
    max_lag_m: Annotated[Number, Field(gt=0, le=0.2)] = 0.02
    """The largest distance by which a command may lead the tool."""
    contact_lag_m: Annotated[Number, Field(gt=0, le=0.2)] = 0.0006
    """If the tool falls this far short of its commands, beyond the arm's usual delay, that counts
    as contact."""
    table_clearance_m: Annotated[Metres, Field(ge=0)] = 0.005
    """The tool stays this far above the table. Unless you give it, insert's part may come as near
    as 1 mm, since the real table may lie lower than stated."""
    workspace_min_m: Point = (-2.0, -2.0, -2.0)
    """The lower corner of a box that narrows the trained workspace."""
    workspace_max_m: Point = (2.0, 2.0, 2.0)
    """The upper corner of the box that narrows the trained workspace."""
    max_joint_age_s: Annotated[Number, Field(gt=0)] = JOINT_TIMEOUT_S
    """Joint states that were stamped longer ago than this are not used."""
    max_tool_error_m: Annotated[Metres, Field(gt=0)] = 0.1
    """The largest distance allowed between where the policy sees the tool and where the joints and
    the trained camera pose put it."""
    wrench_topic: Topic | None = None
    """A WrenchStamped topic with the force on the tool. If you name one, no motion starts without a
    reading."""
    wrench_is_optional: bool = False
    """Whether a motion may start while nothing is published on `wrench_topic`. It is true for a
    preset's own topic."""
    max_force_n: Newtons | None = None
    """The force at which the tool backs off, which is 15 N if you leave it out. If you give it, no
    motion starts without a force reading."""
    gripper: GripperKind | None = None
    """The interface of the gripper's driver. A policy that grasps needs this and
    `gripper_topic`."""
    gripper_topic: Topic | None = None
    """Where the gripper's goals go: the gripper's node for `franka`, the controller's `commands`
    topic for `position`, and otherwise the controller's `gripper_cmd` action."""
    gripper_joint: Name | None = None
    """The joint from which the gripper's opening is read. The default is the trained joint."""
    gripper_states_topic: Topic | None = None
    """The topic on which that joint is published. The default is `joint_states_topic`."""
    gripper_effort: Newtons = 20.0
    """The gripping force in newtons for `franka`, and otherwise the goal's effort in the driver's
    unit. Many drivers ignore it."""
    gripper_force_is_set: bool = False
    """Whether you have limited the gripping force in the driver, which removes the notice about
    it."""
    gripper_reports_at_rest: bool = True
    """Whether the driver reports the gripper while it stands still. If not, the last reading
    holds."""
    allow_other_arm: bool = False
    """Whether to run a policy that was trained for another arm."""
    allow_other_geometry: bool = False
    """Whether to allow a `tool_offset_m` more than 2 cm from the trained one, or a `table_height_m`
    more than 5 cm from the trained one."""
    ask_controller: bool = True
    """Whether to read the parameters of the arm's controller. If not, the controller is assumed to
    follow the flange, in m/s."""

    @field_validator("joint_names")
    @classmethod
    def _each_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) < len(names):
            raise ValueError("each joint should be listed once")
        return names

    @property
    def table_origin_m(self) -> np.ndarray:
        """Where the origin of the policy's frame, on the table top, lies in the base frame."""
        return np.array([0.0, 0.0, self.table_height_m])

    @property
    def needs_wrench(self) -> bool:
        """Whether no motion may start without a force reading."""
        return bool(self.max_force_n or (self.wrench_topic and not self.wrench_is_optional))

    def is_trained_arm(self, robot: RobotSpec) -> bool:
        return self._difference(robot) is None

    def gripper_joint_for(self, robot: RobotSpec) -> str | None:
        """The gripper's joint, or None if the policy moves no gripper."""
        return (self.gripper_joint or robot.jaws.joint) if robot.jaws else None

    def check_gripper(self, robot: RobotSpec) -> None:
        """Checks that a ROS node knows where to send the gripper's goals."""
        if robot.jaws and not (self.gripper and self.gripper_topic):
            raise Problem(
                f"this {robot.task} policy moves a gripper",
                "give the arm's file `gripper` and `gripper_topic`, as in docs/reference/files.md",
            )

    def workspace_m(self, robot: RobotSpec) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the part of the trained workspace that these settings allow."""
        low_m = np.maximum(robot.workspace_min_m + self.table_origin_m, self.workspace_min_m)
        high_m = np.minimum(robot.workspace_max_m + self.table_origin_m, self.workspace_max_m)
        if "table_clearance_m" in self.model_fields_set or not robot.height_tolerance_m:
            low_m[2] = max(low_m[2], self.table_height_m + self.table_clearance_m)
        return low_m, high_m

    def check_suits(self, robot: RobotSpec) -> None:
        if (difference := self._difference(robot)) and not self.allow_other_arm:
            raise InputError(f"{difference}, or set allow_other_arm to true to try it all the same")
        if not self.allow_other_geometry:
            self._check_geometry(robot)
        low_m, high_m = self.workspace_m(robot)
        start_m = robot.start_position_m + self.table_origin_m
        if (start_m < low_m - 1e-9).any() or (start_m > high_m + 1e-9).any():
            raise InputError(
                f"the policy starts at {start_m.round(3).tolist()} m, which workspace_min_m, "
                "workspace_max_m or table_clearance_m shuts out; widen them"
            )

    def _difference(self, robot: RobotSpec) -> str | None:
        if robot.flange_frame is None:
            is_same_kind = _SAME_ARM_AS.get(self.name, self.name) == robot.arm
            if is_same_kind and len(self.joint_names) == len(robot.joint_names):
                return None
            return (
                f"the policy was trained with a {robot.arm} of {len(robot.joint_names)} joints in "
                f"the image, and by its name and joint_names this arm is a {self.name} of "
                f"{len(self.joint_names)}; train with this arm"
            )
        for key in ("joint_names", "flange_frame", "base_frame"):  # a name in a file says little
            ours, trained = getattr(self, key), getattr(robot, key)
            if ours != trained and not (self.built_in_arm == robot.arm and _renames(ours, trained)):
                ours, trained = (
                    ", ".join(names) if key == "joint_names" else names for names in (ours, trained)
                )
                return (
                    f"{key} is {ours}, but the policy was trained with a {robot.arm} whose {key} "
                    f"is {trained}; correct {key}"
                )
        return None

    def _check_geometry(self, robot: RobotSpec) -> None:
        """Either mistake drives the tool into the table, homing included."""
        remedy = "measure again, in metres, or set allow_other_geometry to true if it is right"
        if (apart_m := math.dist(self.tool_offset_m, robot.tool_offset_m)) > MAX_TOOL_ERROR_M:
            raise InputError(
                f"tool_offset_m is {list(self.tool_offset_m)}, {apart_m:.3f} m from the tip that "
                f"this {robot.task} policy was trained with, {list(robot.tool_offset_m)}; {remedy}"
            )
        if abs(self.table_height_m - robot.table_height_m) > MAX_TABLE_ERROR_M:
            raise InputError(
                f"table_height_m is {self.table_height_m:g}, and the policy was trained with "
                f"{robot.table_height_m:g}; {remedy}"
            )


def load_arm(
    name: str, robot: RobotSpec, overrides: Mapping[str, Any] | None = None
) -> ArmSettings:
    arm = ArmSettings.checked(arm_values(name, robot, overrides), f"arm {name}")
    arm.check_suits(robot)
    return arm


def policy_for(name: str, arm: str | Path | ArmSettings | None) -> str:
    """This arm's version of a shipped policy, if there is one. Any other name stays as it is."""
    if arm is None or arm == "none":
        return name
    built_in = (
        arm.built_in_arm
        if isinstance(arm, ArmSettings)
        else _over_preset(str(arm)).get("built_in_arm")
    )
    return own if (own := f"{name}-{built_in}") in SHIPPED_FOR_OTHER_ARMS else name


def arm_values(
    name: str, robot: RobotSpec, overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What `load_arm` checks."""
    values = _over_preset(name)
    if name == "sim":
        values |= {"tool_offset_m": robot.tool_offset_m, "table_height_m": robot.table_height_m}
        if robot.flange_frame is not None:
            values |= {"name": robot.arm, "joint_names": robot.joint_names}
            values |= {"base_frame": robot.base_frame, "flange_frame": robot.flange_frame}
    return _laid_over(values, overrides or {})


def kinematics_of(arm: ArmSettings, urdf: str | bytes) -> Kinematics:
    found = Kinematics(urdf, arm.joint_names, arm.base_frame, arm.flange_frame, arm.tool_offset_m)
    for notice in found.notices:
        _warn_once(notice)
    return found


@cache
def _warn_once(notice: str) -> None:
    logging.getLogger(__name__).warning("robot_description: %s", notice)


def _renames(ours: str | tuple[str, ...], trained: str | tuple[str, ...]) -> bool:
    """Drivers add a prefix or a suffix to each name, as in left_tool0 or wrist_roll_joint."""
    if isinstance(ours, str):
        return str(trained) in ours
    return len(ours) == len(trained) and all(map(_renames, ours, trained))


def _over_preset(name: str) -> dict[str, Any]:
    """A file may name a `preset`, and then gives only what differs from it."""
    values = _read(name)
    if "preset" in values:
        preset = values.pop("preset")
        if preset not in PRESETS:
            raise InputError(f"{name}: unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
        values = _laid_over(_read(preset), values)
    return values


def _laid_over(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A preset's sensor may be missing, but whoever names one relies on it."""
    required = {"wrench_is_optional": False} if "wrench_topic" in changes else {}
    return {**values, **required, **changes}


def _read(name: str) -> dict[str, Any]:
    preset = resources.files("t2rd_config") / f"{name}.yaml"
    path = Path(str(preset)) if name in PRESETS else user_path(name)
    if not path.is_file():
        raise InputError(f"no arm {name!r}; give a YAML file, or one of {', '.join(PRESETS)}")
    if not (values := read_yaml(path, ARM)):
        raise InputError(f"{path} should hold `key: value` lines, as the presets do")
    # A required key that was left blank is reported as missing, with what belongs there.
    required = {key for key, field in ArmSettings.model_fields.items() if field.is_required()}
    return {key: value for key, value in values.items() if value is not None or key not in required}
