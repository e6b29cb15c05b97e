"""The parameters of the three nodes. Their descriptions also serve as the launch file's help."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, model_validator

from t2rd_core.arms.settings import ArmSettings, Metres, Newtons, Point, Topic, load_arm
from t2rd_core.control.run_settings import RunSettings
from t2rd_core.errors import InputError
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.validation import CheckedSettings

_ARM_OVERRIDES = {
    *("table_height_m", "tool_offset_m", "speed_scale", "output"),
    *("allow_other_arm", "allow_other_geometry", "wrench_topic", "max_force_n"),
}
Output = Literal["twist", "trajectory", "pose"]


class PolicySettings(RunSettings):
    model: str = Field("reach", description="a policy file, or reach, peg, insert or pick")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="auto, cpu or cuda")
    arm: str = Field("none", description="none, sim, franka, fr3, ur, xarm or a YAML file")
    table_height_m: Metres | None = Field(None, description="z of the table top in the base frame")
    tool_offset_m: Point | None = Field(None, description="[x, y, z] of the tool in the flange")
    allow_other_arm: bool | None = Field(None, description="run a policy trained for another arm")
    allow_other_geometry: bool | None = Field(None, description="allow an untrained tool or table")
    wrench_topic: Topic | None = Field(None, description="a WrenchStamped, if not the preset's")
    max_force_n: Newtons | None = Field(None, description="the force to back off at; 15 without it")
    output: Output | None = Field(None, description="twist, trajectory or pose, with arm sim")
    camera_info_topic: Topic | None = Field(None, description="if not beside the image topic")
    wrist_camera_info_topic: Topic | None = Field(None, description="the same, of a second camera")
    start_enabled: bool = Field(False, description="move as soon as all inputs are there")

    @model_validator(mode="after")
    def _output_needs_its_topic(self) -> PolicySettings:
        if self.output and self.arm != "sim":
            raise ValueError("set a real arm's output in its YAML file, with its command_topic")
        return self

    @property
    def of_run(self) -> dict[str, Any]:
        return self.model_dump(include=set(RunSettings.model_fields))

    def load_arm(self, robot: RobotSpec) -> ArmSettings | None:
        overrides = self.model_dump(include=_ARM_OVERRIDES, exclude_none=True)
        if self.arm == "none":
            if unused := sorted(overrides.keys() - {"speed_scale"}):
                raise InputError(f"{unused[0]} has no effect without an arm; choose one with arm")
            return None
        if self.output:
            overrides["command_topic"] = f"arm/{self.output}"
        arm = load_arm(self.arm, robot, overrides)
        arm.check_gripper(robot)
        if arm.max_force_n and not arm.wrench_topic:
            raise InputError("max_force_n needs wrench_topic, where the arm's force is published")
        return arm


class SimSettings(CheckedSettings):
    task: str = Field("reach", description="reach, peg, insert or pick, in the default cell")
    model: str = Field("", description="a policy file whose cell to rebuild, in place of task")
    robot: str = Field("", description="the simulated arm's URDF or MJCF, if it has moved")
    look: str = Field("random", description="the simulator's look, such as random or unseen")
    textures: str = Field("", description="a folder of photos for the simulator's surfaces")
    seed: int = Field(0, ge=0, description="the first simulated episode's seed")
    episodes: int = Field(0, ge=0, description="end after this many simulated episodes; 0: never")
    episode_s: float | None = Field(None, gt=0, description="the longest that an episode may last")
    noise_levels: int = Field(0, ge=0, le=255, description="sensor noise, of 255")
    width_px: int = Field(160, ge=16, le=4096, description="of the simulated image")
    height_px: int = Field(120, ge=16, le=4096, description="of the simulated image")
    frame_rate_hz: float = Field(20.0, gt=0, le=120, description="of the simulated camera")
    servo: Literal["jazzy", "humble"] = Field("jazzy", description="whose Servo to stand in for")
    servo_units: Literal["speed_units", "unitless"] = Field(
        "speed_units", description="Servo's command_in_type"
    )
    enable_service: Topic | None = Field(
        None, description="called to start and to end each episode"
    )


class CameraSettings(CheckedSettings):
    camera_device: str = Field("0", description="a webcam's number or path, or a video file")
    camera_fov_deg: float | None = Field(
        None, gt=0, lt=170, description="the webcam's vertical field of view, if known"
    )
    width_px: int = Field(640, gt=0, description="asked of a webcam")
    height_px: int = Field(480, gt=0, description="asked of a webcam")
