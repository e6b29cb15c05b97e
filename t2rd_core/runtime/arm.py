"""An arm's settings: a preset from `config/`, or the user's own YAML file."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import yaml
from pydantic import BeforeValidator, Field, field_validator

from t2rd_core.errors import InputError
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.settings import Settings

PRESETS = ("sim", "franka", "ur", "xarm")
FORMAT_VERSION = 1
MIN_JOINTS = 5
COMMAND_TYPES = {
    "twist": "geometry_msgs/msg/TwistStamped",
    "trajectory": "trajectory_msgs/msg/JointTrajectory",
    "pose": "geometry_msgs/msg/PoseStamped",
}


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):  # YAML reads `no` and `off` as false, which would pass for 0
        raise ValueError("it should be a number")
    return value


def split_numbers(value: Any) -> Any:
    """On a command line a point is text, such as "[0, 0, 0.1]" or "0 0 0.1"."""
    return value.strip("[]() ").replace(",", " ").split() if isinstance(value, str) else value


Number = Annotated[float, BeforeValidator(_refuse_bool)]
# The bound catches millimetres typed for metres.
Metres = Annotated[Number, Field(ge=-2, le=2)]
Point = Annotated[
    tuple[Metres, ...], Field(min_length=3, max_length=3), BeforeValidator(split_numbers)
]
SpeedScale = Annotated[Number, Field(gt=0, le=1)]
Name = Annotated[str, Field(min_length=1)]
Topic = Annotated[str, Field(pattern=r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]


class ArmSettings(Settings):
    """Positions are in `base_frame`, whose z axis points up."""

    name: Name = Field(description="the kind of arm, which is compared with the policy's")
    output: Literal["twist", "trajectory", "pose"] = Field(description="twist, trajectory or pose")
    command_topic: Topic = Field(description="where the arm's controller listens")
    joint_states_topic: Topic = "joint_states"
    robot_description_topic: Topic = "robot_description"
    base_frame: Name = Field(description="the link that commands are expressed in")
    flange_frame: Name = Field(description="the link that carries the tool")
    joint_names: tuple[Name, ...] = Field(
        min_length=MIN_JOINTS, description="the joints, base first"
    )
    table_height_m: Metres = Field(description="z of the table top in the base frame")
    tool_offset_m: Point = Field(description="[x, y, z] of the tool's tip in the flange's frame")
    speed_scale: SpeedScale = 0.25
    max_lag_m: Annotated[Number, Field(gt=0, le=0.2)] = 0.02
    table_clearance_m: Annotated[Metres, Field(ge=0)] = 0.005
    workspace_min_m: Point = (-2.0, -2.0, -2.0)
    workspace_max_m: Point = (2.0, 2.0, 2.0)
    allow_other_arm: bool = False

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

    def is_trained_arm(self, robot: RobotSpec) -> bool:
        if robot.flange_frame is not None:  # names in users' files say little
            ours = (self.joint_names, self.base_frame, self.flange_frame)
            return ours == (robot.joint_names, robot.base_frame, robot.flange_frame)
        return self.name == robot.arm and len(self.joint_names) == len(robot.joint_names)

    def workspace_m(self, robot: RobotSpec) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the part of the trained workspace that these settings allow."""
        low_m = np.maximum(robot.workspace_min_m + self.table_origin_m, self.workspace_min_m)
        high_m = np.minimum(robot.workspace_max_m + self.table_origin_m, self.workspace_max_m)
        low_m[2] = max(low_m[2], self.table_height_m + self.table_clearance_m)
        return low_m, high_m

    def check_suits(self, robot: RobotSpec) -> None:
        if not self.is_trained_arm(robot) and not self.allow_other_arm:
            trained = robot.arm
            if robot.flange_frame is not None:
                joints = ", ".join(robot.joint_names)
                trained += f" (from {robot.base_frame} by {joints} to {robot.flange_frame})"
            raise InputError(
                f"the policy was trained with a {trained} in the picture, and this arm is a "
                f"{self.name}; set allow_other_arm to true to try it all the same"
            )
        low_m, high_m = self.workspace_m(robot)
        start_m = robot.start_position_m + self.table_origin_m
        if (start_m < low_m - 1e-9).any() or (start_m > high_m + 1e-9).any():
            raise InputError(
                f"the policy starts at {start_m.round(3).tolist()} m, which workspace_min_m, "
                "workspace_max_m or table_clearance_m shuts out; widen them"
            )


def load_arm(
    name: str, robot: RobotSpec, overrides: Mapping[str, Any] | None = None
) -> ArmSettings:
    """A file may name a `preset`, and then gives only what differs from it."""
    values = _read(name)
    if "preset" in values:
        preset = values.pop("preset")
        if preset not in PRESETS:
            raise InputError(f"{name}: unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
        values = {**_read(preset), **values}
    if name == "sim":
        values |= {"tool_offset_m": robot.tool_offset_m, "table_height_m": robot.table_height_m}
        if robot.flange_frame is not None:
            values |= {"name": robot.arm, "joint_names": robot.joint_names}
            values |= {"base_frame": robot.base_frame, "flange_frame": robot.flange_frame}
    arm = ArmSettings.checked({**values, **(overrides or {})}, f"arm {name}")
    arm.check_suits(robot)
    return arm


def _read(name: str) -> dict[str, Any]:
    preset = resources.files("t2rd_config") / f"{name}.yaml"
    path = Path(str(preset)) if name in PRESETS else Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"no arm {name!r}; give a YAML file, or one of {', '.join(PRESETS)}")
    try:
        text = path.read_bytes()
        values, tree = yaml.safe_load(text), yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(tree, yaml.MappingNode) or not isinstance(values, dict):
        raise InputError(f"{path} should hold `key: value` lines, as the presets do")
    keys = [key.value for key, _ in tree.value]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{path} gives {repeated[0]} twice; keep one")
    version = values.pop("format_version", None)
    if version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InputError(
            f"{path} has format_version {version}, and this T2RD reads `format_version: "
            f"{FORMAT_VERSION}`"
        )
    return values
