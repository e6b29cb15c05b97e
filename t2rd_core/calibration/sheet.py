"""The printed sheet: its two patterns, its page, and where it lies on the table."""

from __future__ import annotations

from dataclasses import dataclass
from math import cos, radians, sin
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from t2rd_core.files import replacing_path

PATTERNS = ("aruco", "charuco")
PAGE_MM = (297, 210)  # A4; the pattern also fits US Letter
WIDTH_MM = 220
PX_PER_MM = 10
_HEIGHT_MM = {"charuco": 176, "aruco": 162}


def board(pattern: str) -> Any:
    """In millimetres, x to the right and y down the page. The two share no marker."""
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    if pattern == "charuco":
        return cv2.aruco.CharucoBoard((5, 4), 44.0, 33.0, markers)
    return cv2.aruco.GridBoard((4, 3), 46.0, 12.0, markers, np.arange(20, 32))


def size_mm(pattern: str) -> np.ndarray:
    return np.array([WIDTH_MM, _HEIGHT_MM[pattern]])


def pattern_image(pattern: str, px_per_mm: int) -> np.ndarray:
    return board(pattern).generateImage((size_mm(pattern) * px_per_mm).tolist())


def write_sheet(pattern: str, path: Path) -> None:
    width, height = (PX_PER_MM * side for side in PAGE_MM)
    page, image = Image.new("L", (width, height), 255), pattern_image(pattern, PX_PER_MM)
    left, top = (width - image.shape[1]) // 2, (height - image.shape[0]) // 2
    page.paste(Image.fromarray(image), (left, top))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(36)
    x, y, gap = width // 2, height // 2, 70
    for line in ((x, 0, x, top - gap), (x, height - top + gap, x, height)):
        draw.line(line, 0, 3)
    for line in ((0, y, left - gap, y), (width - left + gap, y, width, y)):
        draw.line(line, 0, 3)
    notes = {
        (x - 30, 95, "rm"): f"T2RD. Print at 100%: the pattern is {WIDTH_MM} mm wide.",
        (x + 30, 95, "lm"): "The four lines point at the sheet's centre.",
        (x + 30, height - 95, "lm"): "+x of the arm's base leaves by this edge",
        (width - left + 120, y - 40, "lm"): "+y",
    }
    for (left_px, top_px, anchor), text in notes.items():
        draw.text((left_px, top_px), text, 0, font, anchor)
    with replacing_path(path) as partial:
        page.convert("1", dither=Image.Dither.NONE).save(
            partial, dpi=(25.4 * PX_PER_MM,) * 2, title=path.stem
        )


@dataclass(frozen=True)
class Placement:
    """Flat on the table. With no yaw, x runs down the page and y to its right."""

    centre_xy_m: tuple[float, ...]
    yaw_deg: float = 0.0
    printed_width_mm: float = WIDTH_MM

    def on_table_m(self, pattern: str, places_mm: np.ndarray) -> np.ndarray:
        """[N, 3] for [N, 2] places in the pattern."""
        right_m, down_m = ((places_mm - size_mm(pattern) / 2) * self.printed_width_mm / WIDTH_MM).T
        c, s = cos(radians(self.yaw_deg)) / 1000, sin(radians(self.yaw_deg)) / 1000
        x_m, y_m = self.centre_xy_m
        return np.column_stack(
            [x_m + c * down_m - s * right_m, y_m + s * down_m + c * right_m, 0 * down_m]
        )

    def outline_m(self, pattern: str) -> np.ndarray:
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        return self.on_table_m(pattern, corners * size_mm(pattern))
