"""The parameters of the three nodes. Their descriptions also serve as the launch file's help."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, model_validator

from t2rd_core.arms.settings import Metres, Newtons, Point, Topic
from t2rd_core.control.arm_setup import ArmSetup
from t2rd_core.control.run_settings import RunSettings
from t2rd_core.errors import InputError
from t2rd_core.runtime.providers import Device
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.validation import CheckedSettings

_ARM_OVERRIDES = {
    *("table_height_m", "tool_offset_m", "speed_scale", "output"),
    *("allow_other_arm", "allow_other_geometry", "wrench_topic", "max_force_n"),
}
Output = Literal["twist", "trajectory", "pose"]


class PolicySettings(RunSettings):
    """The parameters of `policy_node`, which runs a policy and commands the arm."""

    model: str = "reach"
    """A policy file, a run folder, or a shipped policy such as reach. It can be changed while the
    node is idle."""
    device: Device = "auto"
    """Where the policy runs. With auto, CUDA is used if it loads and passes its warm-up. With any
    other choice, the node fails if that device does not load."""
    arm: str = "none"
    """An arm file, a preset (franka, fr3, so101, ur or xarm), sim or none. With none, the node
    publishes only `~/twist`. A launch with the simulated camera defaults to sim."""
    calibration: str | None = None
    """A file that `t2rd calibrate` wrote. Without one, the cameras are taken to stand as in
    training until `~/calibrate` is called."""
    table_height_m: Metres | None = None
    """The height of the table top in the base frame. It overrides the arm file."""
    tool_offset_m: Point | None = None
    """The position of the tool's tip in the flange's frame, as [x, y, z]. It overrides the arm
    file."""
    allow_other_arm: bool | None = None
    """Whether to run a policy that was trained for another arm. It overrides the arm file."""
    allow_other_geometry: bool | None = None
    """Whether to allow a tool or a table height unlike the trained one. It overrides the arm
    file."""
    wrench_topic: Topic | None = None
    """A WrenchStamped topic with the force on the tool. It overrides the arm file."""
    max_force_n: Newtons | None = None
    """The force at which the tool backs off. It overrides the arm file, where the default is 15
    N."""
    output: Output | None = None
    """The kind of command for the simulated arm: twist (the default), trajectory or pose."""
    camera_info_topic: Topic | None = None
    """The camera's CameraInfo topic, if it does not lie beside the image topic."""
    wrist_camera_info_topic: Topic | None = None
    """The second camera's CameraInfo topic, if it does not lie beside that camera's image topic."""
    max_point_age_s: float = Field(30.0, gt=0)
    """A point for pick-any serves no run that starts later than this after it."""
    start_enabled: bool = False
    """Whether to start moving as soon as all inputs are there."""

    @model_validator(mode="after")
    def _output_needs_its_topic(self) -> PolicySettings:
        if self.output and self.arm != "sim":
            raise ValueError("set a real arm's output in its YAML file, with its command_topic")
        return self

    @property
    def of_run(self) -> dict[str, Any]:
        return self.model_dump(include=set(RunSettings.model_fields))

    def load_arm(self, robot: RobotSpec) -> ArmSetup | None:
        overrides = self.model_dump(include=_ARM_OVERRIDES, exclude_none=True)
        if self.arm == "none":
            if unused := sorted(overrides.keys() - {"speed_scale"}):
                raise InputError(f"{unused[0]} has no effect without an arm; choose one with arm")
            return None
        if self.output:
            overrides["command_topic"] = f"arm/{self.output}"
        setup = ArmSetup(self.arm, robot, overrides)
        setup.settings.check_gripper(robot)
        if setup.settings.max_force_n and not setup.settings.wrench_topic:
            raise InputError("max_force_n needs wrench_topic, where the arm's force is published")
        return setup


class SimSettings(CheckedSettings):
    """The parameters of `sim_node`, which plays a camera and an arm in real time."""

    task: str = "reach"
    """The task to simulate in the default cell: reach, peg, insert, pick, pick-any, or
    pick-and-insert, where insert's part stands on the table."""
    model: str = ""
    """A policy whose cell is rebuilt. It takes the place of `task`."""
    robot: str = ""
    """The simulated arm's URDF or MJCF file, if that has moved since training."""
    look: str = "random"
    """The simulator's look, such as random or unseen."""
    textures: str = ""
    """A folder of your own photos for the simulator's surfaces."""
    seed: int = Field(0, ge=0)
    """The seed of the first simulated episode. A seed gives the same episode as in `t2rd eval`."""
    episodes: int = Field(0, ge=0)
    """The node ends after this many simulated episodes. With 0 it never ends."""
    episode_s: float | None = Field(None, gt=0)
    """The longest time that an episode may last. The default is four times the task's episode."""
    noise_levels: int = Field(0, ge=0, le=255)
    """The sensor noise of the simulated image, in levels out of 255."""
    width_px: int | None = Field(None, ge=16, le=4096)
    """The width of the simulated image. The default is 160, or 426 for pick-any."""
    height_px: int | None = Field(None, ge=16, le=4096)
    """The height of the simulated image. The default is 120, or 320 for pick-any."""
    frame_rate_hz: float = Field(20.0, gt=0, le=120)
    """The frame rate of the simulated camera."""
    servo: Literal["jazzy", "humble"] = "jazzy"
    """The ROS 2 distribution whose MoveIt Servo is imitated."""
    servo_units: Literal["speed_units", "unitless"] = "speed_units"
    """The `command_in_type` of the imitated Servo."""
    enable_service: Topic | None = None
    """The SetBool service that is called to start and to end each episode. For pick-any, the
    points are published beside it."""


class CameraSettings(CheckedSettings):
    """The parameters of `camera_node`, which publishes a webcam or a video file."""

    camera_device: str = "0"
    """A webcam's number or path, or a video file."""
    camera_fov_deg: float | None = Field(None, gt=0, lt=170)
    """The webcam's vertical field of view. If you give it, a CameraInfo is published too."""
    width_px: int = Field(640, gt=0)
    """The image width that is requested from a webcam."""
    height_px: int = Field(480, gt=0)
    """The image height that is requested from a webcam."""
