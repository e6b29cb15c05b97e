"""Spot images that no policy was trained on, from plain statistics of its input."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

WARNINGS = {
    "dark": "the image is far too dark; add light, raise the exposure or uncover the lens",
    "covered": "the image has no detail; uncover or focus the lens",
    "swapped": "the goal looks as if red and blue were swapped; check the driver's encoding",
    "colourless": "the image has no colour, which the policy finds its goal by; use a colour "
    "stream, and a raw one if the driver compresses YUV to grey",
    "garbled": "the image is green and pink, as when YUYV is labelled UYVY or the reverse; "
    "check the driver's encoding",
}
OF_THE_ENCODING = ("swapped", "colourless", "garbled")  # the others are the scene's doing
WARN_AFTER_S = 1.0  # a hand that passes the lens is not worth a warning
# The arm is white, so a lit scene has bright pixels whatever the table looks like.
_BRIGHT_SHARE, _BRIGHT_LEVEL = 0.02, 60
# Its outline gives sharp edges in the same way.
_EDGE_SHARE, _EDGE_LEVEL = 0.01, 20
# In shares of r + g + b, which light and shade leave alone.
_SAME_COLOUR = 0.16
_MIN_COLOUR_SUM = 70
_GREY_SPREAD = 3  # levels between a pixel's channels that rounding alone may leave
# The green-to-pink detail of garbled YUV, as a multiple of that in brightness and in red-to-blue.
_OVER_BRIGHTNESS, _OVER_RED_BLUE, _MIN_DETAIL_LEVELS = 0.8, 2.0, 1.0


def find_unfamiliar(image: np.ndarray, goal_rgb: Sequence[float] | None) -> str | None:
    """A key of `WARNINGS`, or None. `image` is the policy's uint8 RGB input."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if np.mean(grey > _BRIGHT_LEVEL) < _BRIGHT_SHARE:
        return "dark"
    if _is_garbled(image):
        return "garbled"
    if np.mean(np.abs(cv2.Laplacian(grey, cv2.CV_16S)) > _EDGE_LEVEL) < _EDGE_SHARE:
        return "covered"
    # NumPy compares whole planes many times faster than the three channels of each pixel.
    planes = image.reshape(-1, 3).T.astype(np.float32, order="C")
    if np.ptp(planes, axis=0).max() <= _GREY_SPREAD:
        return "colourless"
    if goal_rgb is not None and not _shows(planes, goal_rgb) and _shows(planes, goal_rgb[::-1]):
        return "swapped"
    return None


def _is_garbled(image: np.ndarray) -> bool:
    """With its bytes in the wrong order, YUV has the scene's brightness in both chroma channels."""
    luma, red, blue = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb).astype(np.float32))
    brightness, green_pink, red_blue = map(_detail, (luma, (red + blue) / 2, (red - blue) / 2))
    least = max(_OVER_BRIGHTNESS * brightness, _OVER_RED_BLUE * red_blue, _MIN_DETAIL_LEVELS)
    return green_pink > least


def _detail(plane: np.ndarray) -> float:
    """The mean step to the pixel below, plus that to the pixel on the right."""
    down = cv2.norm(plane[1:], plane[:-1], cv2.NORM_L1)
    across = cv2.norm(plane[:, 1:], plane[:, :-1], cv2.NORM_L1)
    return (down + across) / plane.size


def _shows(planes: np.ndarray, rgb: Sequence[float]) -> bool:
    """`planes` is [3, pixels]."""
    sums, wanted = planes.sum(axis=0), np.array(rgb, np.float32)[:, None] / (sum(rgb) or 1)
    matches = np.abs(planes / np.maximum(sums, 1) - wanted).max(axis=0) < _SAME_COLOUR
    return bool((matches & (sums > _MIN_COLOUR_SUM)).any())
