"""Procedural textures with the statistics of photographs. They draw on no image file."""

from __future__ import annotations

from collections.abc import Sequence
from colorsys import hsv_to_rgb, rgb_to_hsv

import cv2
import numpy as np

SIZE_PX = 128
RED = (1.0, 0.0, 0.0)
_LOOK_ALIKE_SHARE = 0.25
_GRID = np.stack(np.meshgrid(*[np.arange(SIZE_PX, dtype=np.float32)] * 2), axis=-1)


def random_texture(rng: np.random.Generator, goal_rgb: Sequence[float] = RED) -> np.ndarray:
    """A uint8 RGB square: a pattern, perhaps warped and mixed with noise, in random tones."""
    texture = _tone(_pattern(rng), rng)
    has_patches = rng.random() < _LOOK_ALIKE_SHARE
    return _with_patches_like(goal_rgb, texture, rng) if has_patches else texture


def camouflage(rng: np.random.Generator, goal_rgb: Sequence[float]) -> np.ndarray:
    """A print with fine detail in the goal's own hues, on which only its shape tells the goal."""
    tiles = int(rng.integers(1, 4))
    fine = np.tile(_pattern(rng), (tiles, tiles, 1))
    size = (2 * SIZE_PX, 2 * SIZE_PX)
    layers = (cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (_pattern(rng), fine))
    levels = np.average(list(layers), 0, rng.dirichlet((1, 1))).mean(2)
    levels = cv2.equalizeHist(cv2.GaussianBlur(levels, (0, 0), rng.uniform(0.3, 1)).astype("u1"))
    count, (hue, _, _) = int(rng.integers(3, 9)), rgb_to_hsv(*goal_rgb)
    hues = (hue + rng.normal(0, 0.03) + rng.normal(0, 0.03, count)) % 1
    hsv = zip(hues, rng.uniform(0.3, 1, count), rng.uniform(0.1, 1, count), strict=True)
    shades = (255 * np.array([hsv_to_rgb(*one) for one in hsv])).astype(np.uint8)
    is_other = rng.random((count, 1)) < rng.uniform(0, 0.6)
    palette = np.where(is_other, _palette(rng, count), shades)
    if rng.random() < 0.6:  # as the shading of a photograph
        palette = palette[palette.sum(1).argsort()]
    return cv2.applyColorMap(levels, cv2.resize(palette[:, None], (1, 256)))


def dull_texture(rng: np.random.Generator) -> np.ndarray:
    """What most real tables are: one quiet colour, with a faint grain or mottling."""
    level = rng.choice((rng.uniform(15, 240), rng.uniform(170, 250)))
    warmth = rng.uniform(0.1, 0.45) * (rng.random() < 0.5)
    rgb = level * (1 - warmth * np.array([0, rng.uniform(0.5, 0.9), 1.4]))
    along, across = rng.integers(2, 8), rng.integers(4, 100)
    grain: np.ndarray = rng.standard_normal((along, across), dtype=np.float32)
    grain = cv2.resize(grain, (SIZE_PX, SIZE_PX))
    grain = np.rot90(_warp(grain, rng) if rng.random() < 0.3 else grain, int(rng.integers(2)))
    gains = 1 + 0.15 * rng.random() ** 2 * grain[..., None]
    return cv2.convertScaleAbs(gains * (rgb + rng.normal(0, 6, 3)).clip(0).astype(np.float32))


def grained_texture(rgb: Sequence[int], spreads: Sequence[float]) -> np.ndarray:
    """A fixed test table, whose brightness has these standard deviations at 8, 32 and 128 px."""
    rng, grain = np.random.default_rng(rgb), np.zeros((SIZE_PX, SIZE_PX))
    added = np.sqrt(np.diff(np.square(spreads), prepend=0))
    for side_px, spread in zip((8, 32, 128), added, strict=True):
        octave = cv2.resize(rng.standard_normal((side_px, side_px)), (SIZE_PX, SIZE_PX))
        grain += spread * (octave - octave.mean()) / octave.std()
    return (grain[..., None] + rgb).round().clip(0, 255).astype(np.uint8)


def _pattern(rng: np.random.Generator) -> np.ndarray:
    pattern = (_clouds, _dead_leaves, _dead_leaves, _patches, _weave)[rng.integers(5)](rng)
    if rng.random() < 0.5:
        pattern = _warp(pattern, rng)
    if rng.random() < 0.6:
        share = rng.uniform(0.2, 0.7)
        pattern = cv2.addWeighted(pattern, 1.0, _clouds(rng), share, -128 * share)
    return pattern


def _noise(rng: np.random.Generator, slope: float) -> np.ndarray:
    """[S, S, 3] float32 of unit variance, whose octaves each have `slope` times the amplitude."""
    total = rng.standard_normal((4, 4, 3), dtype=np.float32)
    amplitude = variance = 1.0
    for side in (8, 16, 32, 64):
        amplitude *= slope
        variance += amplitude**2
        # The finest octaves are grey, as in photographs.
        detail = rng.standard_normal((side, side, 3 if side < 32 else 1), dtype=np.float32)
        total = cv2.resize(total, (side, side)) + amplitude * detail
    return cv2.resize(total / variance**0.5, (SIZE_PX, SIZE_PX))


def _clouds(rng: np.random.Generator) -> np.ndarray:
    return cv2.convertScaleAbs(_noise(rng, rng.uniform(0.4, 1.5)), alpha=80, beta=128)


def _palette(rng: np.random.Generator, count: int) -> np.ndarray:
    """Colours whose brightness varies more than their hue."""
    brightness = rng.uniform(-20, 275, (count, 1))
    tint = rng.normal(0, rng.uniform(20, 90), (count, 3))
    return (brightness + tint).clip(0, 255).astype(np.uint8)


def _dead_leaves(rng: np.random.Generator) -> np.ndarray:
    """Shapes of every size fall on each other, which gives the edges of real scenes."""
    count = int(rng.integers(8, 90))
    radii = np.sort(np.exp(rng.uniform(np.log(1.5), np.log(45), count)))[::-1]
    axes = (radii[:, None] * rng.uniform(0.3, 1.2, (count, 2))).astype(int) + 1
    centres = rng.integers(0, SIZE_PX, (count, 2))
    angles = rng.integers(-90, 90, count)
    colours = _palette(rng, count + 1)
    image = np.tile(colours[-1], (SIZE_PX, SIZE_PX, 1))
    shapes = rng.integers(0, 4, count), centres, axes, angles, colours[:-1]
    for kind, (x, y), (a, b), angle, rgb in zip(*(part.tolist() for part in shapes), strict=True):
        if kind == 0:
            cv2.rectangle(image, (x - a, y - b), (x + a, y + b), rgb, cv2.FILLED)
        elif kind == 1:
            cv2.line(image, (x, y), (x + angle // 2, y + 2 * a), rgb, 1 + b // 6)
        else:
            cv2.ellipse(image, (x, y), (a, b), angle, 0, 360, rgb, cv2.FILLED)
    return image


def _patches(rng: np.random.Generator) -> np.ndarray:
    """Noise cut into bands of colour, like marble or a map."""
    height = cv2.convertScaleAbs(_noise(rng, rng.uniform(0.4, 1.0))[..., 0], alpha=80, beta=128)
    blend = cv2.INTER_NEAREST if rng.random() < 0.5 else cv2.INTER_LINEAR
    bands = cv2.resize(_palette(rng, int(rng.integers(2, 9)))[:, None], (1, 256), None, 0, 0, blend)
    return cv2.applyColorMap(height, bands)


def _weave(rng: np.random.Generator) -> np.ndarray:
    """Stripes, tiles or checks at any angle."""
    rows, columns = rng.integers(1, 5, 2)
    cell = _palette(rng, rows * columns).reshape(rows, columns, 3)
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), rng.uniform(2, 20))
    size = (SIZE_PX, SIZE_PX)
    return cv2.warpAffine(cell, turn, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)


def _warp(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side = rng.integers(4, 20)
    flow_px = rng.standard_normal((side, side, 2), dtype=np.float32) * np.float32(40 / side)
    x, y = cv2.split(_GRID + cv2.resize(flow_px, (SIZE_PX, SIZE_PX)))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _tone(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Saturation from grey to vivid, contrast from blank to harsh, and a colour cast."""
    saturation = max(0.0, rng.uniform(-0.2, 1.3))
    contrast = min(1.2, rng.uniform(0.0, 2.0))
    mix = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    mean = rng.uniform(30, 225) + rng.normal(0, 45, 3) * rng.random()
    return cv2.transform(image, np.column_stack([mix, mean - 128 * contrast]))


def _with_patches_like(
    goal_rgb: Sequence[float], image: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Vivid colours near the goal's over part of it, so that colour alone does not find it."""
    is_strong = np.array(goal_rgb) > max(goal_rgb) / 2
    strong = rng.uniform(0.6, 1.1)
    weak = np.array([0.6 * rng.random() ** 2, 0.4 * rng.random() ** 2])
    rgb = np.where(is_strong, strong, weak[(np.cumsum(~is_strong) - 1) % 2])
    shading = rng.uniform(0.1, 0.9)  # how much of the pattern's brightness shows through
    mix = np.column_stack([np.outer(rgb, [shading / 3] * 3), rgb * (255 - 160 * shading)])
    covered = _noise(rng, rng.uniform(0.3, 1.0))[..., 0] > rng.uniform(-0.5, 1.2)
    return cv2.copyTo(cv2.transform(image, mix), covered.view(np.uint8), image)
