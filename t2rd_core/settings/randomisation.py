"""The sim-to-real factors: training randomises them, and `t2rd tolerance` sweeps them."""

from __future__ import annotations

from collections.abc import Iterable

from pydantic import Field

from t2rd_core.errors import InputError
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.settings.groups import Group


class Variation(Group):
    """The largest error of each kind in domain randomisation. With 0, a factor stays as the look
    has it."""

    needs = {"world": ("cell",)}

    camera_shift_m: float = Field(0.0, ge=0, le=0.3)
    """The distance of the camera from its nominal position. It replaces the look's own shift of 2
    cm."""
    camera_tilt_deg: float = Field(0.0, ge=0, le=45)
    """The angle between the camera's axis and its nominal direction."""
    camera_roll_deg: float = Field(0.0, ge=0, le=90)
    """The rotation of the camera about its axis."""
    fov_error_deg: float = Field(0.0, ge=0, le=40)
    """The error of the field of view."""
    fov_wider_deg: float = Field(0.0, ge=0, le=40)
    """The lens is this much wider, with no calibration by which to crop it."""
    wrist_shift_m: float = Field(0.0, ge=0, le=0.1)
    """The distance of a second camera, on the wrist, from its nominal position."""
    wrist_tilt_deg: float = Field(0.0, ge=0, le=45)
    """The tilt of that second camera. Its other errors have the first camera's bounds."""
    exposure_stops: float = Field(0.0, ge=0, le=8)
    """Pixel values are doubled or halved this many times."""
    white_balance: float = Field(0.0, ge=0, le=1)
    """The relative error of the colour gains."""
    blur_px: float = Field(0.0, ge=0, le=10)
    """The width of a Gaussian blur, in pixels of the policy's image."""
    noise_levels: float = Field(0.0, ge=0, le=255)
    """The pixel noise, in levels out of 255."""
    light_tilt_deg: float = Field(0.0, ge=0, le=90)
    """The angle of the light from overhead."""
    shadow_share: float = Field(0.0, ge=0, le=1)
    """The share of appearances with cast shadows."""
    arm_shade: float = Field(0.0, ge=0, le=1)
    """How much the arm is darkened. At 1 it is black."""
    goal_shade: float = Field(0.0, ge=0, le=1)
    """The colour error of the disc, the box and the peg, with RGB from 0 to 1."""
    clutter: int = Field(0, ge=0, le=100)
    """The number of other objects on the table. They are seen but never touched, and stay 12 cm
    from the goal's centre."""
    tone_curve: float = Field(0.0, ge=0, le=3)
    """Gamma, contrast and saturation are doubled or halved this many times, after auto-exposure."""
    soft_shadow: float = Field(0.0, ge=0, le=1)
    """How much the arm's soft shadow and uneven light darken the scene. At 1 they are black."""
    highlights: float = Field(0.0, ge=0, le=1)
    """The gloss of the arm and the objects, and the glare on the table. At 1 they are white."""
    arm_finish: float = Field(0.0, ge=0, le=1)
    """The colour error of each of the arm's materials, with RGB from 0 to 1."""
    hand_tilt_deg: float = Field(0.0, ge=0, le=30)
    """How far the hand leans from upright in the image, while the tool's tip stays in its place.
    The physics keeps it upright."""
    hand_turn_deg: float = Field(0.0, ge=0, le=45)
    """How far the hand is turned about the vertical in the image. The physics does not turn it."""
    attachments: int = Field(0, ge=0, le=30)
    """The number of objects fixed to the hand, such as tags, cables and cameras. Half as many are
    fixed to the base."""
    dull_share: float = Field(0.0, ge=0, le=1)
    """The share of appearances whose table is plain white, grey, black or like wood."""
    look_alikes: int = Field(0, ge=0, le=30)
    """The number of objects with the goal's colour but not its shape. As many have the arm's
    colour."""
    goal_cover: float = Field(0.0, ge=0, le=1)
    """The share of the goal's width that an object covers."""
    table_error_m: float = Field(0.0, ge=0, le=0.03)
    """The error of the table height that the controller is given."""
    tool_error_m: float = Field(0.0, ge=0, le=0.03)
    """The error of the tool length that the controller is given."""
    object_size_error: float = Field(0.0, ge=0, le=0.5)
    """The relative error of the size of the object that is picked."""
    finger_error_m: float = Field(0.0, ge=0, le=0.02)
    """The error of the reported gap between the fingers."""
    joint_error_deg: float = Field(0.0, ge=0, le=10)
    """The error of each joint's zero. The reported position and yaw of the tool are then off, and
    the hand tilts."""
    sag_m: float = Field(0.0, ge=0, le=0.03)
    """How far weak servos let the tool hang below its commands at the start pose. It hangs lower
    further out, and the joints' readings show it."""
    delay_s: float = Field(0.0, ge=0, le=2)
    """The time from an image to the command that it causes."""
    speed_error: float = Field(0.0, ge=0, le=1)
    """The relative error of the arm's speed. It has no effect with `t2rd eval --as-node`, whose
    commands are positions."""
    lag_s: float = Field(0.0, ge=0, le=2)
    """The time constant of the arm's response, in addition to that of its servos."""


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
