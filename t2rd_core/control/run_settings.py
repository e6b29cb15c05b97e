"""The settings of a run that are not the arm's: the node's parameters, and `Controller`'s."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields
from os import PathLike, fspath
from typing import Annotated

from pydantic import BeforeValidator, Field

from t2rd_core.arms.settings import ArmSettings, SpeedScale
from t2rd_core.control.supervisor import Rules
from t2rd_core.errors import InputError
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import GRIPPER, YAW, RobotSpec
from t2rd_core.runtime.spec import GRIPPER_OPENING, TOOL_POSITION, TOOL_YAW
from t2rd_core.validation import CheckedSettings


def _as_text(value: object) -> object:
    return fspath(value) if isinstance(value, PathLike) else value


class RunSettings(CheckedSettings):
    """The speed, the time limits and the handling of faults while a policy drives an arm."""

    speed_scale: SpeedScale | None = None
    """The share of the trained speed at which the arm moves. The default is the arm file's value,
    or 1 without an arm."""
    max_run_s: float = Field(Rules.max_run_s, gt=0)
    """A run ends after this many seconds. Where pick-any has to creep, a second counts for as
    little as a third."""
    max_retries: int = Field(Rules.max_retries, ge=0)
    """How often a motion is tried again after contact."""
    max_wait_s: float = Field(5.0, gt=0)
    """A run that has not begun after this many seconds is called off."""
    # Above the 0.9 s by which usb_cam's stamps have been seen to be off.
    max_image_age_s: float = Field(1.0, gt=0)
    """The arm stops if images were stamped longer ago than this."""
    latch_faults: bool = True
    """Whether the arm stays stopped after a fault until it is enabled again."""
    refuse_frozen: bool = True
    """Whether the arm stops when the camera keeps repeating one image."""
    recordings: Annotated[str, BeforeValidator(_as_text)] | None = None
    """The folder in which the last seconds of failed runs are saved, or none. The default is
    `$T2RD_RECORDINGS` or `~/.t2rd/failures`, and none for the simulated arm."""
    max_recordings_mb: float = Field(500.0, gt=0)
    """The oldest of those recordings are removed when together they would be larger than this."""

    @property
    def rules(self) -> Rules:
        return Rules(**self.model_dump(include={field.name for field in fields(Rules)}))


def check_needs(policy: Policy, robot: RobotSpec, keys: Iterable[str], has_arm: bool) -> None:
    """That the controller has all that the policy and these settings need."""
    known = {TOOL_POSITION, TOOL_YAW, GRIPPER_OPENING, YAW, *(one.name for one in robot.cameras)}
    known |= {GRIPPER} if robot.jaws else set()
    needs = (*robot.extra_actions, *(item.name for item in policy.spec.inputs))
    if extras := [name for name in needs if name not in known]:
        raise InputError(
            f"{policy.path} also needs {', '.join(extras)}, which the controller does not have "
            "or the file does not describe"
        )
    if not has_arm and policy.needs_tool_position:
        raise InputError(f"{policy.path} reads the tool's position, so it needs an arm")
    if not has_arm and robot.extra_actions:
        raise InputError(f"{policy.path} turns the tool or grasps, so it needs an arm")
    of_arm = ArmSettings.model_fields.keys() - RunSettings.model_fields.keys()
    if not has_arm and (unused := [key for key in keys if key in of_arm]):
        raise InputError(f"{unused[0]} has no effect without an arm; choose one with `arm`")
