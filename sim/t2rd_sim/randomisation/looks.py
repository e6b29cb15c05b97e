"""Looks: named families of appearances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import dist
from pathlib import Path

import numpy as np

from t2rd_core.photos import find_images
from t2rd_core.runtime.images import prepare_image
from t2rd_core.settings.catalogue import CELL_LOOKS, FIXED_TEST_LOOKS, TABLE_LOOKS
from t2rd_sim.randomisation import photos
from t2rd_sim.randomisation.appearance import Appearance, CameraError, Light, random_direction
from t2rd_sim.randomisation.textures import RED, grained_texture, random_texture
from t2rd_sim.shapes.clutter import triple

# As in the paper, a fixed test look changes the table and tints the surroundings.
_TINTS = ((1.0, 0.5, 1.0), (0.5, 0.9, 0.8), (0.5, 0.1, 0.1), (0.1, 0.5, 0.8))
_TEST_TINTS = dict(zip(FIXED_TEST_LOOKS + TABLE_LOOKS, 2 * _TINTS, strict=True))
# The mean colour of each published table, and the spread of its brightness when it is scaled to
# 8, 32 and 128 px. The concrete's figures are assumed, and the others' measured.
_PUBLISHED_TABLES = {
    "table1": ((190, 159, 124), (12.4, 18.2, 21.9)),  # chipboard
    "table2": ((58, 58, 58), (2.2, 4.2, 12.0)),  # black carpet
    "table3": ((140, 140, 138), (6.0, 10.0, 14.0)),  # concrete
    "table4": ((216, 169, 112), (3.1, 4.3, 7.4)),  # light wood
}
CAMERA_SHIFT_M = 0.02

_TABLE_RGB, _FLOOR_RGB, _WALL_RGB = (175, 180, 185), (70, 90, 90), (200, 200, 205)
# Most arms are white, grey or black, so they stand out from a strong colour.
_BACKDROPS_RGB = ((20, 70, 110), (20, 110, 40), (160, 120, 10))


class Look:
    """With `textures`, a folder of photos takes the place of the look's own surfaces.

    In the random look, only `texture_share` of the surfaces are taken from it.
    """

    def __init__(
        self,
        name: str = "random",
        textures: str | Path | None = None,
        goal_rgb: Sequence[float] = RED,
        texture_share: float = 1.0,
    ) -> None:
        CELL_LOOKS.check(name)
        self._procedural_share = 1 - texture_share if name == "random" else 0.0
        self._goal_rgb = goal_rgb
        self._photos: list[Path] = []
        if textures is not None:
            self._photos = find_images(textures)
        elif name == "unseen":
            self._photos = photos.unseen_photos()
        elif name == "validation":
            self._photos = photos.validation_photos()
        self._fixed = _fixed_appearance(name)

    def sample(self, rng: np.random.Generator) -> Appearance:
        if self._fixed and not self._photos:
            return self._fixed
        table, floor, wall = (self.surface(rng) for _ in range(3))
        if self._fixed:
            return Appearance(table, floor, wall)
        shift_m = random_direction(rng) * CAMERA_SHIFT_M * rng.random() ** (1 / 3)
        return Appearance(table, floor, wall, random_light(rng), CameraError(triple(shift_m)))

    def after(self, old: Appearance, rng: np.random.Generator) -> Appearance:
        """A cheap new draw: the table, which fills most of an image, is new, and older ones move
        outwards. The camera stays."""
        if self._fixed and not self._photos:
            return replace(self._fixed, camera=old.camera)
        return Appearance(self.surface(rng), old.table, old.floor, random_light(rng), old.camera)

    def surface(self, rng: np.random.Generator) -> np.ndarray:
        if not self._photos or (self._procedural_share and rng.random() < self._procedural_share):
            return random_texture(rng, self._goal_rgb)
        path = self._photos[rng.integers(len(self._photos))]
        return photos.random_cut(photos.load_photo(path), rng)


def random_light(rng: np.random.Generator) -> Light:
    x, y = rng.uniform(-0.8, 0.4), rng.uniform(-0.7, 0.7)
    diffuse_rgb = rng.uniform(0.45, 0.75) * rng.uniform(0.92, 1.08, 3)
    return Light((x, y, -1.0), triple(diffuse_rgb), ambient=rng.uniform(0.35, 0.55))


def plain_appearance(things_rgb: Sequence[Sequence[float]] = ()) -> Appearance:
    """Given some things' colours, from 0 to 1, the scenery is a backdrop that sets them off."""
    if not things_rgb:
        return Appearance(_flat(_TABLE_RGB), _flat(_FLOOR_RGB), _flat(_WALL_RGB))
    things = 255 * np.array(things_rgb)
    backdrop = _flat(max(_BACKDROPS_RGB, key=lambda rgb: min(dist(rgb, x) for x in things)))
    return Appearance(backdrop, backdrop, backdrop)


def _flat(rgb: tuple[int, int, int], tint: tuple[float, ...] = (1.0, 1.0, 1.0)) -> np.ndarray:
    return np.full((4, 4, 3), np.multiply(rgb, tint), np.uint8)


def _fixed_appearance(name: str) -> Appearance | None:
    if name == "plain":
        return plain_appearance()
    if name in _TEST_TINTS:
        tint = _TEST_TINTS[name]
        return Appearance(_test_table(name), _flat(_FLOOR_RGB, tint), _flat(_WALL_RGB, tint))
    return None


def _test_table(name: str) -> np.ndarray:
    if name in _PUBLISHED_TABLES:
        return grained_texture(*_PUBLISHED_TABLES[name])
    return prepare_image(photos.load_photo(photos.table_photo(name)), photos.TEXTURE_PX)
