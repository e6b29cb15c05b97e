"""Spot pictures that no policy was trained on, from plain statistics of its input."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

WARNINGS = {
    "dark": "the picture is far too dark; add light, raise the exposure or uncover the lens",
    "covered": "the picture has no detail; uncover or focus the lens",
    "swapped": "the goal looks as if red and blue were swapped; check the driver's encoding",
    "colourless": "the picture has no colour, which the policy finds its goal by; use a colour "
    "stream, and a raw one if the driver compresses YUV to grey",
    "garbled": "the picture is green and pink, as when YUYV is labelled UYVY or the reverse; "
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


def find_unfamiliar(image: np.ndarray, goal_rgb: Sequence[float]) -> str | None:
    """A key of `WARNINGS`, or None. `image` is the policy's uint8 RGB input."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if np.mean(grey > _BRIGHT_LEVEL) < _BRIGHT_SHARE:
        return "dark"
    if _is_garbled(image):
        return "garbled"
    if np.mean(np.abs(cv2.Laplacian(grey, cv2.CV_16S)) > _EDGE_LEVEL) < _EDGE_SHARE:
        return "covered"
    if np.ptp(image, axis=2).max() <= _GREY_SPREAD:
        return "colourless"
    if not _shows(image, goal_rgb) and _shows(image, goal_rgb[::-1]):
        return "swapped"
    return None


def _is_garbled(image: np.ndarray) -> bool:
    """With its bytes in the wrong order, YUV has the scene's brightness in both chroma channels."""
    luma, red, blue = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb).astype(np.float32))
    brightness, green_pink, red_blue = (
        np.abs(np.diff(plane, axis=0)).mean() + np.abs(np.diff(plane, axis=1)).mean()
        for plane in (luma, (red + blue) / 2, (red - blue) / 2)
    )
    least = max(_OVER_BRIGHTNESS * brightness, _OVER_RED_BLUE * red_blue, _MIN_DETAIL_LEVELS)
    return bool(green_pink > least)


def _shows(image: np.ndarray, rgb: Sequence[float]) -> bool:
    pixels = image.reshape(-1, 3).astype(np.float32)
    sums = pixels.sum(axis=1, keepdims=True)
    shares = pixels / np.maximum(sums, 1)
    matches = np.abs(shares - np.divide(rgb, sum(rgb) or 1)).max(axis=1) < _SAME_COLOUR
    return bool((matches & (sums[:, 0] > _MIN_COLOUR_SUM)).any())
