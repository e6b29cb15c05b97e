"""The sim-to-real factors: training randomises them, and `t2rd tolerance` sweeps them."""

from __future__ import annotations

from collections.abc import Iterable

from pydantic import Field

from t2rd_core.errors import InputError
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.settings.groups import Group


class Variation(Group):
    """The largest error of each kind. Zero leaves a factor as the look has it."""

    needs = {"world": ("cell",)}

    camera_shift_m: float = Field(0.0, ge=0, le=0.3)
    """Distance of the camera from its place."""
    camera_tilt_deg: float = Field(0.0, ge=0, le=45)
    """Angle of the camera's axis from its direction."""
    camera_roll_deg: float = Field(0.0, ge=0, le=90)
    """Turn of the camera about its axis."""
    fov_error_deg: float = Field(0.0, ge=0, le=40)
    """Error of the field of view."""
    fov_wider_deg: float = Field(0.0, ge=0, le=40)
    """A lens this much wider, with no calibration to crop it by."""
    wrist_shift_m: float = Field(0.0, ge=0, le=0.1)
    """Distance of a second camera, on the wrist, from its place."""
    wrist_tilt_deg: float = Field(0.0, ge=0, le=45)
    """Angle of that camera's axis. Its roll and its lens have the first camera's bounds."""
    exposure_stops: float = Field(0.0, ge=0, le=8)
    """Pixel values are doubled or halved this many times."""
    white_balance: float = Field(0.0, ge=0, le=1)
    """Relative error of the colour gains."""
    blur_px: float = Field(0.0, ge=0, le=10)
    """Gaussian blur, in the policy's pixels."""
    noise_levels: float = Field(0.0, ge=0, le=255)
    """Pixel noise, of 255."""
    light_tilt_deg: float = Field(0.0, ge=0, le=90)
    """Angle of the light from overhead."""
    shadow_share: float = Field(0.0, ge=0, le=1)
    """Share of appearances with cast shadows."""
    arm_shade: float = Field(0.0, ge=0, le=1)
    """Darkening of the arm; 1 is black."""
    goal_shade: float = Field(0.0, ge=0, le=1)
    """Colour error of the disc, the box and the peg, with RGB from 0 to 1."""
    clutter: int = Field(0, ge=0, le=100)
    """Objects on the table."""
    tone_curve: float = Field(0.0, ge=0, le=3)
    """Gamma, contrast and saturation are doubled or halved this many times, after auto-exposure."""
    soft_shadow: float = Field(0.0, ge=0, le=1)
    """Darkening by the arm's soft shadow and by uneven light; 1 is black."""
    highlights: float = Field(0.0, ge=0, le=1)
    """Gloss of the arm and the objects, and glare on the table; 1 is white."""
    arm_finish: float = Field(0.0, ge=0, le=1)
    """Colour error of each of the arm's materials, with RGB from 0 to 1."""
    attachments: int = Field(0, ge=0, le=30)
    """Things fixed to the hand, such as tags, cables and cameras; half as many at the base."""
    dull_share: float = Field(0.0, ge=0, le=1)
    """Share of appearances whose table is plain: white, grey, black or like wood."""
    look_alikes: int = Field(0, ge=0, le=30)
    """Objects in the goal's colour but not its shape, and as many in the arm's."""
    goal_cover: float = Field(0.0, ge=0, le=1)
    """Share of the goal's width that an object covers."""
    table_error_m: float = Field(0.0, ge=0, le=0.03)
    """Error of the table height that the controller is given."""
    tool_error_m: float = Field(0.0, ge=0, le=0.03)
    """Error of the tool length that the controller is given."""
    object_size_error: float = Field(0.0, ge=0, le=0.5)
    """Relative error of the size of the object that is picked."""
    finger_error_m: float = Field(0.0, ge=0, le=0.02)
    """Error of the reported gap between the fingers."""
    delay_s: float = Field(0.0, ge=0, le=2)
    """Time from an image to the command that it causes."""
    speed_error: float = Field(0.0, ge=0, le=1)
    """Relative error of the arm's speed."""
    lag_s: float = Field(0.0, ge=0, le=2)
    """Time constant of the arm's response, on top of its servos'."""


def missing_for(factor: str, robot: RobotSpec) -> str | None:
    """What this cell lacks for the factor to have an effect."""
    if factor.startswith("wrist_") and not robot.wrist_camera:
        return "a second camera"
    if factor == "finger_error_m" and not robot.jaws:
        return "a gripper"
    if factor == "object_size_error" and not robot.carried:
        return "an object to pick"
    return None


def check_factors(factors: Iterable[str], robot: RobotSpec) -> None:
    for factor in factors:
        if missing := missing_for(factor, robot):
            raise InputError(
                f"{factor} needs {missing}, which this {robot.task} cell does not have"
            )
