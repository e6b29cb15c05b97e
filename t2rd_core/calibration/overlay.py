"""The real view, the trained one, and the one over the other."""

from __future__ import annotations

import struct

import cv2
import numpy as np

from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.lens import Lens, rectify

SIDE_PX = 384
# The header of a PNG of this size, by which an earlier overlay is told from any other image.
PNG_MARK = b"IHDR" + struct.pack(">II", 3 * SIDE_PX, SIDE_PX)
_EDGE_RGB, _SHEET_RGB = (0, 255, 0), (255, 200, 0)
_EDGE_LEVELS = (40, 80)


def overlay(
    rgb: np.ndarray, lens: Lens, fov_deg: float, simulated: np.ndarray, sheet: np.ndarray
) -> np.ndarray:
    """`sheet` is where the trained camera would see the pattern's corners, from -1 to 1."""
    real = prepare_image(rectify(rgb, lens, fov_deg, SIDE_PX), SIDE_PX)
    both = cv2.addWeighted(real, 0.7, simulated, 0.3, 0)
    both[cv2.Canny(simulated, *_EDGE_LEVELS) > 0] = _EDGE_RGB
    corners_px = ((sheet + 1) / 2 * SIDE_PX - 0.5).round().astype(np.int32)
    panels = {"real": real, "both": both, "as trained": simulated.copy()}
    for name, panel in panels.items():
        if name != "real":
            cv2.polylines(panel, [corners_px], True, _SHEET_RGB, 2, cv2.LINE_AA)
        panel[-20:] //= 3
        cv2.putText(panel, name, (4, SIDE_PX - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3)
    return np.hstack(list(panels.values()))
