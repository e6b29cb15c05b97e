"""Photographs for the test and validation looks, and the user's own."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from t2rd_core.photos import find_pictures, read_picture
from t2rd_sim.assets import package_folder, robotics_assets

TEXTURE_PX = 256

_UNSEEN = (
    "astronaut.png", "brick.png", "camera.png", "chelsea.png", "clock_motion.png", "coffee.png",
    "coins.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png", "moon.png",
    "motorcycle_left.png", "page.png", "retina.jpg", "rocket.jpg",
)  # fmt: skip
_KITCHEN = "kitchen_franka/kitchen_assets/textures"
_ADROIT = "adroit_hand/resources/textures"
_TEST_TABLES = {
    "test1": f"{_ADROIT}/wood.png",
    "test2": f"{_ADROIT}/darkwood.png",
    "test3": f"{_KITCHEN}/marble1.png",
    "test4": f"{_KITCHEN}/wood1.png",
}
_VALIDATION = (f"{_ADROIT}/foil.png", f"{_ADROIT}/skin.png", f"{_KITCHEN}/tile1.png")


def unseen_photos() -> list[Path]:
    return [package_folder("skimage") / "data" / name for name in _UNSEEN]


def table_photo(look: str) -> Path:
    return robotics_assets() / _TEST_TABLES[look]


def validation_photos() -> list[Path]:
    """Used only to choose a checkpoint; none of them is in a test look."""
    return [
        *(robotics_assets() / name for name in _VALIDATION),
        *find_pictures(package_folder("sklearn") / "datasets" / "images"),
        package_folder("matplotlib") / "mpl-data" / "sample_data" / "grace_hopper.jpg",
    ]


@cache
def load_photo(path: Path) -> np.ndarray:
    return read_picture(path, short_side_px=TEXTURE_PX)


def random_cut(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Most of the photo, any side up, with its tones untouched."""
    height, width = photo.shape[:2]
    side = round(min(height, width) * rng.uniform(0.7, 1.0))
    top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
    square = np.rot90(photo[top : top + side, left : left + side], int(rng.integers(4)))
    return cv2.resize(np.ascontiguousarray(square), (TEXTURE_PX, TEXTURE_PX))
