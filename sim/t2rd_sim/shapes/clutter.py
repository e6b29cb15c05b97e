"""A simple shape that is drawn into an image, and is not part of the physics."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

Triple = tuple[float, float, float]


class Clutter(NamedTuple):
    """An object that is seen but not touched."""

    shape: str  # "box", "cylinder" or "ellipsoid"
    position_m: Triple
    half_size_m: Triple
    yaw_rad: float
    rgb: Triple
    roll_rad: float = 0.0  # about its own x axis
    opacity: float = 1.0
    emission: float = 0.0  # at 1 it shines in its colour, whatever the light


def triple(values: np.ndarray) -> Triple:
    x, y, z = values.tolist()
    return (x, y, z)
