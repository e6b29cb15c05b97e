"""What a policy file's metadata must hold to be right. docs/policy-file.md states these limits.

The node moves an arm by these numbers, so a file that was edited or damaged is refused as it loads.
"""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from t2rd_core.errors import InputError
from t2rd_core.runtime.robot import RobotSpec

MAX_SPEED_M_S, MAX_YAW_RATE_RAD_S = 2.0, 3.0
_ROUNDING_M = 1e-6


def _of_length_1(quaternion: list[float]) -> list[float]:
    if abs(math.hypot(*quaternion) - 1) > 0.05:
        raise ValueError("it should be a quaternion of length 1")
    return quaternion


_Three = Field(min_length=3, max_length=3)
_Metres = Annotated[float, Field(ge=-10, le=10)]
_Point = Annotated[list[_Metres], _Three]
_Turn = Annotated[list[float], Field(min_length=4, max_length=4), AfterValidator(_of_length_1)]
_Side = Annotated[int, Field(ge=1, le=4096)]


class _Stored(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Thing(_Stored):
    name: str
    height_m: _Metres
    half_size_m: list[_Metres] = Field(min_length=2, max_length=2)
    has_corners: bool
    symmetry: int = Field(ge=0, le=360)
    is_carried: bool


class _Jaws(_Stored):
    joint: str
    closed: _Metres
    open: _Metres
    holding: _Metres

    @model_validator(mode="after")
    def _agree(self) -> _Jaws:
        if self.closed == self.open:
            raise ValueError("closed and open must differ")
        return self


class _Robot(_Stored):
    arm: str
    task: str
    joint_names: list[str] = Field(min_length=1)
    control_rate_hz: float = Field(ge=1, le=1000)
    metres_per_action: float = Field(gt=0)
    max_acceleration_m_s2: float = Field(gt=0, le=100)
    workspace_min_m: _Point
    workspace_max_m: _Point
    start_min_m: _Point
    start_max_m: _Point
    start_joint_positions_rad: list[Annotated[float, Field(ge=-100, le=100)]]
    flange_orientation_xyzw: _Turn
    tool_offset_m: _Point
    goal_rgb: Annotated[list[Annotated[float, Field(ge=0, le=1)]], _Three]
    camera_position_m: _Point
    camera_orientation_xyzw: _Turn
    camera_fov_deg: float = Field(ge=1, lt=180)
    camera_on_wrist: bool = False
    table_height_m: _Metres = 0.0
    fingertips_m: _Point | None = None
    base_frame: str | None = None
    flange_frame: str | None = None
    keypoint_names: list[str] = []
    extra_actions: list[str] = []
    wrist_camera_position_m: _Point | None = None
    wrist_camera_orientation_xyzw: _Turn | None = None
    wrist_camera_fov_deg: float | None = Field(None, ge=1, lt=180)
    max_yaw_rad: float = Field(0.0, ge=0, le=math.pi)
    max_yaw_rate_rad_s: float = Field(0.0, ge=0, le=MAX_YAW_RATE_RAD_S)
    jaws: _Jaws | None = None
    things: list[_Thing] = []
    goal_radius_m: _Metres = 0.0
    goal_depth_m: _Metres = 0.0

    @model_validator(mode="after")
    def _agree(self) -> _Robot:
        if (speed_m_s := self.metres_per_action * self.control_rate_hz) > MAX_SPEED_M_S:
            raise ValueError(f"metres_per_action gives {speed_m_s:g} m/s, over {MAX_SPEED_M_S:g}")
        corners = (self.workspace_min_m, self.start_min_m, self.start_max_m, self.workspace_max_m)
        for lows_m, highs_m in zip(corners, corners[1:], strict=False):
            if any(a > b + _ROUNDING_M for a, b in zip(lows_m, highs_m, strict=True)):
                raise ValueError("start_min_m to start_max_m is no box inside the workspace")
        names = self.joint_names
        if not len(set(names)) == len(names) == len(self.start_joint_positions_rad):
            raise ValueError("joint_names must name each of start_joint_positions_rad once")
        return self


class _EnvSettings(_Stored):
    image_size_px: int = Field(48, ge=16, le=256)
    frames: int = Field(1, ge=1, le=8)
    action_repeat: int = Field(1, ge=1, le=100)
    drawing: int = Field(1, ge=1)
    proprio: bool = False
    robot: str | None = None
    tool_frame: str | None = None
    base_frame: str | None = None
    gym_id: str | None = None
    gym_camera: str | None = None
    gym_arguments: dict[str, Any] | None = None


class _KnownCase(_Stored):
    image_base64: str
    tool_position_m: _Point | None
    action: list[float] = Field(min_length=1)
    others_base64: dict[str, str] = {}


class _Input(_Stored):
    name: str
    dtype: Literal["uint8", "float32"]
    shape: list[_Side]


class _ActionEntry(_Stored):
    name: str
    scale: float = Field(1.0, gt=0)
    unit: str = ""


class _Spec(_Stored):
    inputs: list[_Input]
    action: list[_ActionEntry]
    keypoints: list[str]
    confidence: list[str]


class _Metadata(_Stored):
    method: str
    env_id: str
    env_settings: _EnvSettings
    crop_px: _Side
    known_case: _KnownCase
    robot: _Robot | None = None
    results: dict[str, Any] = {}
    tolerance: dict[str, Annotated[float, Field(ge=0)]] = {}
    spec: _Spec | None = None

    @model_validator(mode="after")
    def _agree(self) -> _Metadata:
        given = self.env_settings.model_fields_set
        if self.robot is None:
            strays = given & {"drawing", "proprio", "robot", "tool_frame", "base_frame"}
        else:
            strays = given & {"action_repeat", "gym_id", "gym_camera", "gym_arguments"}
        if strays:
            raise ValueError(f"env_settings has {min(strays)}, which is for another kind of task")
        return self


def check_metadata(fields: dict[str, Any]) -> None:
    """Of the JSON in today's format. Raises a ValueError that names the first field at fault."""
    _check(_Metadata, fields)


def check_robot(robot: RobotSpec) -> None:
    """So that a task of the user's is refused before it is trained, and not at the export."""
    try:
        _check(_Robot, json.loads(json.dumps(asdict(robot))))
    except ValueError as error:
        raise InputError(f"a policy file cannot describe the task {robot.task}: {error}") from None


def _check(part: type[_Stored], fields: dict[str, Any]) -> None:
    try:
        part.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        place, cause = ".".join(map(str, problem["loc"])), problem["msg"]
        cause = cause.removeprefix("Value error, ")
        raise ValueError(f"{place}: {cause[:1].lower()}{cause[1:]}".removeprefix(": ")) from None
