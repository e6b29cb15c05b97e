"""How far below a camera a flat disc of known size lies, from its outline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.calibration.samples import Shot
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.lens import Lens, rectify

_SIDE_PX, _WINDOW_RADII = 128, 3.0
_ANGLES_RAD = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD)])
_RADII, _OUTSIDE = np.linspace(0.0, 1.7, 86), slice(-10, None)  # as shares of the last estimate
_TEXTURE = 0.2  # of the edge's contrast, which is left to the table's pattern and to shading
_LEAST_CONTRAST_LEVELS, _MOST_OUT_OF_ROUND = 30.0, 0.05
_ACROSS, _STEEP = 0.4, 0.5  # a sine, and a slope below which most directions count as across
_EDGE_ERROR_PX, _PRINT_ERROR = 0.07, 0.004


class Depth(NamedTuple):
    below_m: float
    error_m: float


def depth_of_disc(
    shots: Sequence[Shot], lens: Lens, view: Pinhole, camera: Pose, radius_m: float, guess_m: float
) -> Depth | None:
    """`view` is aimed at the disc, which lies about `guess_m` lower. None if it is not round.

    The outline is found in slopes, which are places on the level plane one metre below the camera.
    """
    centre, radius = view.slopes(np.zeros(2)), radius_m / guess_m
    half_view = _WINDOW_RADII * radius / math.hypot(*centre, 1.0)
    view = Pinhole(view.pose, math.degrees(2 * math.atan(half_view)))
    turn = camera.rotation.T @ view.pose.rotation
    windows = [rectify(shot.rgb, lens, view.fov_deg, _SIDE_PX, turn) for shot in shots]
    # The arm and its shadow pass by, and the median leaves them out.
    image = np.median([prepare_image(x, _SIDE_PX) for x in windows], axis=0).astype(np.float32)
    for _ in range(4):
        slopes = centre + radius * _RADII[:, None] * _DIRECTIONS[:, None]
        points_m = view.pose.position_m + np.dstack([slopes, -np.ones(slopes.shape[:2])])
        pixels = (((view.project(points_m) + 1) * _SIDE_PX - 1) / 2).astype(np.float32)
        lines = cv2.remap(image, pixels, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        outside = np.median(lines[:, _OUTSIDE], axis=1, keepdims=True)
        contrast = lines[:, :1] - outside
        squared = np.square(contrast).sum(axis=2)
        if np.median(squared) < _LEAST_CONTRAST_LEVELS**2:
            return None
        cover = ((lines - outside) * contrast).sum(axis=2) / squared.clip(1.0)
        cover = ((cover - _TEXTURE) / (1 - 2 * _TEXTURE)).clip(0, 1)
        edges = radius * _RADII[1] * (np.minimum.accumulate(cover, axis=1).sum(axis=1) - 0.5)
        centre, radius = centre + 2 * edges @ _DIRECTIONS / len(edges), float(np.median(edges))
    if np.quantile(np.abs(edges / radius - 1), 0.8) > _MOST_OUT_OF_ROUND:
        return None
    # Its width tells its distance. Its length along the line of sight would add the camera's tilt.
    is_across = np.abs(_DIRECTIONS @ centre) < _ACROSS * math.hypot(*centre, _STEEP)
    radius = float(np.median(edges[is_across]))
    focal_px = lens.resized(*shots[0].rgb.shape[1::-1]).focal_px[1]
    radius_px = focal_px * radius / math.hypot(*centre, 1.0)
    below_m = radius_m / radius
    return Depth(below_m, below_m * math.hypot(_EDGE_ERROR_PX / radius_px, _PRINT_ERROR))
