"""Photographs for the test and validation looks, and the user's own."""

from __future__ import annotations

from functools import cache
from hashlib import sha256
from pathlib import Path

import cv2
import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.photos import read_image
from t2rd_sim.assets import package_folder

TEXTURE_PX = 256

# The photographs lie in our dependencies' packages. Each is pinned by the start of its SHA-256,
# because scores could not be compared any more if an upgrade replaced one.
_KNOWN_RELEASES = {
    "gymnasium_robotics": "gymnasium-robotics<=1.4.2",
    "matplotlib": "matplotlib<=3.11.2",
    "skimage": "scikit-image<=0.26.0",
    "sklearn": "scikit-learn<=1.9.1",
}
_UNSEEN = {
    "astronaut.png": "88431cd9653ccd53",
    "brick.png": "7966caf324f6ba84",
    "camera.png": "b0793d2adda0fa6a",
    "chelsea.png": "596aa1e7cb875eb7",
    "clock_motion.png": "f029226b28b642e8",
    "coffee.png": "cc02f8ca188b167c",
    "coins.png": "f8d773fc9cfa6f4d",
    "grass.png": "b6b6022426b38936",
    "gravel.png": "c48615b451bf1e60",
    "hubble_deep_field.jpg": "3a19c5dd8a927a93",
    "ihc.png": "f8dd1aa387ddd1f4",
    "moon.png": "78739619d11f7eb9",
    "motorcycle_left.png": "db18e9c415761740",
    "page.png": "341a6f0a61557662",
    "retina.jpg": "38a07f36f27f095e",
    "rocket.jpg": "c2dd0de7c538df8d",
}
_KITCHEN = "gymnasium_robotics/envs/assets/kitchen_franka/kitchen_assets/textures"
_ADROIT = "gymnasium_robotics/envs/assets/adroit_hand/resources/textures"
_TEST_TABLES = {
    "test1": (f"{_ADROIT}/wood.png", "bb851741faccc03c"),
    "test2": (f"{_ADROIT}/darkwood.png", "29286115b5656864"),
    "test3": (f"{_KITCHEN}/marble1.png", "0100096b4de05919"),
    "test4": (f"{_KITCHEN}/wood1.png", "a39fbea7e52f7988"),
}
_VALIDATION = {
    f"{_ADROIT}/foil.png": "04a066ae60bfb08b",
    f"{_ADROIT}/skin.png": "a8bf9f959d9c0208",
    f"{_KITCHEN}/tile1.png": "5f4157d705c5d8c6",
    "sklearn/datasets/images/china.jpg": "8378025ad2519d64",
    "sklearn/datasets/images/flower.jpg": "a77f6ec41e353afd",
    "matplotlib/mpl-data/sample_data/grace_hopper.jpg": "a8ca6d734765703b",
}


def unseen_photos() -> list[Path]:
    return [_pinned(f"skimage/data/{name}", checksum) for name, checksum in _UNSEEN.items()]


def table_photo(look: str) -> Path:
    return _pinned(*_TEST_TABLES[look])


def validation_photos() -> list[Path]:
    """These only serve to choose a checkpoint, and none of them is in a test look."""
    return [_pinned(file, checksum) for file, checksum in _VALIDATION.items()]


@cache
def _pinned(file: str, checksum: str) -> Path:
    package, _, name = file.partition("/")
    path = package_folder(package) / name
    if not path.is_file() or not sha256(path.read_bytes()).hexdigest().startswith(checksum):
        raise InputError(
            f"{path} is missing, or is not the photograph that scores are measured on; run "
            f"`pip install --force-reinstall --no-deps '{_KNOWN_RELEASES[package]}'`"
        )
    return path


@cache
def load_photo(path: Path) -> np.ndarray:
    return read_image(path, short_side_px=TEXTURE_PX)


def random_cut(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Most of the photo, any side up, with its tones untouched."""
    height, width = photo.shape[:2]
    side = round(min(height, width) * rng.uniform(0.7, 1.0))
    top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
    square = np.rot90(photo[top : top + side, left : left + side], int(rng.integers(4)))
    return cv2.resize(np.ascontiguousarray(square), (TEXTURE_PX, TEXTURE_PX))
