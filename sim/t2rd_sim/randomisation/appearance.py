"""Everything about an image of the cell that is not the state of the task."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from t2rd_sim.shapes.clutter import Clutter, Triple


@dataclass(frozen=True)
class CameraError:
    """How far the camera is from where the policy file says."""

    shift_m: Triple = (0.0, 0.0, 0.0)  # in the base frame, or a wrist camera's flange frame
    turn_rad: Triple = (0.0, 0.0, 0.0)  # a rotation vector in the optical frame
    fov_deg: float = 0.0
    of_wrist: CameraError | None = None  # of a second camera


@dataclass(frozen=True)
class Light:
    direction: Triple = (-0.4, 0.2, -0.9)
    diffuse_rgb: Triple = (0.55, 0.55, 0.55)
    ambient: float = 0.45
    shadows: bool = False
    soft_shadow: float = 0.0  # how dark the table is in the middle of the hand's, from 0 to 1
    gloss: float = 0.0  # of the arm and the objects


@dataclass(frozen=True)
class Sensor:
    gain_rgb: Triple = (1.0, 1.0, 1.0)  # exposure and white balance
    blur_px: float = 0.0  # standard deviation, in the policy's pixels
    noise_levels: float = 0.0  # standard deviation, of 255
    auto_exposure: float = 0.0  # how far the mean level is brought to mid grey, from 0 to 1
    gamma: float = 1.0
    contrast: float = 1.0
    saturation: float = 1.0
    # Light that no rasteriser gives, laid over the image.
    shading: tuple[float, ...] = ()  # gains on a square grid, row by row
    glare: tuple[float, float, float, float] | None = None  # x, y, radius, and strength to 1


@dataclass(frozen=True, eq=False)
class Appearance:
    """Textures are square uint8 RGB arrays."""

    table: np.ndarray
    floor: np.ndarray
    wall: np.ndarray
    light: Light = Light()
    camera: CameraError = CameraError()
    sensor: Sensor = Sensor()
    arm_gain_rgb: Triple = (1.0, 1.0, 1.0)
    goal_shift_rgb: Triple = (0.0, 0.0, 0.0)  # the disc or the box
    peg_shift_rgb: Triple = (0.0, 0.0, 0.0)
    clutter: tuple[Clutter, ...] = ()  # in the base frame; what would lie on the goal is left out
    bowl: tuple[Clutter, ...] = ()  # likewise, but left out only as a whole
    on_hand: tuple[Clutter, ...] = ()  # from the fingertips, with z pointing out of the arm
    on_base: tuple[Clutter, ...] = ()  # in the base frame
    on_goal: tuple[Clutter, ...] = ()  # from the goal's centre
    arm_shifts_rgb: tuple[Triple, ...] = ()  # for the arm's materials in turn
    hand_tilt_rad: Triple = (0.0, 0.0, 0.0)  # about the base's axes, at the tool's tip
    hidden: tuple[str, ...] = ()  # "arm" with all that it holds, "peg" alone, or "goal"


def random_direction(rng: np.random.Generator, dimensions: int = 3) -> np.ndarray:
    vector = rng.normal(size=dimensions)
    return vector / np.linalg.norm(vector)
