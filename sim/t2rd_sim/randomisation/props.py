"""Random objects that are seen but not touched: on the table, the hand, the base and the goal."""

from __future__ import annotations

from collections.abc import Sequence
from math import cos, pi, sin

import numpy as np

from t2rd_sim.shapes.clutter import Clutter, Triple, triple

_SHAPES = ("box", "cylinder", "ellipsoid")
_SLATS = 12
_HAND_MIN_M, _HAND_MAX_M = np.array([-0.05, -0.1, -0.15]), np.array([0.05, 0.1, -0.03])


def clutter(count: int, area_xy_m: np.ndarray, rng: np.random.Generator) -> tuple[Clutter, ...]:
    half_sizes_m = 0.008 + rng.random((count, 3)) * (0.042, 0.042, 0.027)
    places_m = rng.uniform(area_xy_m[0], area_xy_m[1], (count, 2))
    shapes = rng.integers(len(_SHAPES), size=count)
    return tuple(
        Clutter(_SHAPES[shape], (x, y, size[2]), triple(size), pi * turn, (r, g, b))
        for shape, (x, y), size, (turn, r, g, b) in zip(
            shapes, places_m.tolist(), half_sizes_m, rng.random((count, 4)).tolist(), strict=True
        )
    )


def like_goal(
    goal_rgb: Sequence[float], area_xy_m: np.ndarray, rng: np.random.Generator
) -> Clutter:
    """A carton, a bar, a can or a fruit. None is flat and round, and none is open."""
    shape, half_size_m = (
        ("box", rng.uniform((0.02, 0.015, 0.012), (0.06, 0.045, 0.06))),
        ("box", rng.uniform((0.04, 0.005, 0.001), (0.09, 0.025, 0.015))),
        ("cylinder", rng.uniform((0.015, 0.015, 0.025), (0.04, 0.04, 0.06))),
        ("ellipsoid", rng.uniform(0.02, 0.04) * rng.uniform((1, 0.8, 1), (1.6, 1, 1.2))),
    )[rng.choice(4, p=(0.5, 0.15, 0.15, 0.2))]
    rgb = np.multiply(goal_rgb, rng.uniform(0.65, 1.2)) + rng.normal(0, 0.04, 3)
    return _standing(shape, half_size_m, triple(rgb.clip(0, 1)), area_xy_m, rng)


def bowl(
    goal_rgb: Sequence[float], area_xy_m: np.ndarray, rng: np.random.Generator
) -> tuple[Clutter, ...]:
    """Round and of the goal's colour, as a disc is. Its wall is a ring of leaning slats."""
    radius_m, lean_rad = rng.uniform(0.05, 0.1), rng.uniform(0.6, 1.2)
    floor_m = rng.uniform(0.45, 0.7) * radius_m
    wall_m = (radius_m - floor_m) / cos(lean_rad)
    rgb = triple(np.clip(np.multiply(goal_rgb, rng.uniform(0.65, 1.2)), 0, 1))
    floor = _standing("cylinder", np.array([floor_m, floor_m, 0.002]), rgb, area_xy_m, rng)
    (x, y, _), middle_m = floor.position_m, (radius_m + floor_m) / 2
    slat_m = (pi * radius_m / _SLATS, wall_m / 2, 0.002)
    wall = []
    for turn in (2 * pi * np.arange(_SLATS) / _SLATS).tolist():
        place_m = (x + middle_m * cos(turn), y + middle_m * sin(turn), wall_m / 2 * sin(lean_rad))
        wall.append(Clutter("box", place_m, slat_m, turn - pi / 2, rgb, lean_rad))
    return (floor, *wall)


def like_arm(area_xy_m: np.ndarray, rng: np.random.Generator) -> tuple[Clutter, ...]:
    """Something white, grey or black: a housing, a plate, or a sheet with print on it."""
    kind = rng.random()
    if kind < 0.3:  # without these, a tag on the table would pass for one on the hand
        return _tag(area_xy_m, rng)
    if kind < 0.7:
        half_size_m = rng.uniform((0.02, 0.015, 0.003), (0.08, 0.05, 0.04))
        return (_standing(_SHAPES[rng.integers(3)], half_size_m, _grey(rng), area_xy_m, rng),)
    half_size_m = rng.uniform((0.03, 0.03, 0.0005), (0.13, 0.1, 0.0005))
    sheet = _standing("box", half_size_m, _grey(rng), area_xy_m, rng)
    return (sheet, *_marks(sheet, thin_axis=2, rng=rng))


def on_hand(rng: np.random.Generator) -> tuple[Clutter, ...]:
    """A camera or bracket, a cable, a lamp, or a label that may hang in front of the fingers."""
    kind, place_m = rng.random(), triple(rng.uniform(_HAND_MIN_M, _HAND_MAX_M))
    if kind < 0.35:
        half_size_m = triple(rng.uniform(0.004, (0.02, 0.035, 0.02)))
        return (Clutter(_SHAPES[rng.integers(3)], place_m, half_size_m, 0.0, _any(rng)),)
    if kind < 0.6:
        half_size_m = triple(rng.uniform((0.002, 0.002, 0.02), (0.006, 0.006, 0.06)))
        x, y, z = place_m
        yaw_rad, roll_rad = rng.uniform(0, 2 * pi, 2)
        return (Clutter("box", (x, y, z - 0.04), half_size_m, yaw_rad, _any(rng), roll_rad),)
    if kind < 0.75:
        half_size_m = triple(rng.uniform(0.004, 0.012, 3))
        return (Clutter("ellipsoid", place_m, half_size_m, 0.0, triple(rng.random(3))),)
    x = rng.choice((-1, 1)) * rng.uniform(0.015, 0.04)
    place_m = (x, rng.normal(0, 0.02), rng.uniform(-0.09, -0.015))
    half_size_m = triple(rng.uniform((0.001, 0.012, 0.012), (0.002, 0.035, 0.035)))
    label = Clutter("box", place_m, half_size_m, 0.0, _any(rng))
    return (label, *_marks(label, thin_axis=0, rng=rng))


def on_base(rng: np.random.Generator) -> Clutter:
    half_size_m = rng.uniform(0.004, (0.08, 0.04, 0.03))
    place_m = triple(rng.uniform((-0.15, -0.15, 0.0), (0.12, 0.15, 0.12)))
    shape = _SHAPES[rng.integers(3)]
    return Clutter(shape, place_m, triple(half_size_m), rng.uniform(0, pi), _any(rng))


def lamp(place_m: np.ndarray, rgb: Sequence[float], rng: np.random.Generator) -> list[Clutter]:
    """A status light, with the glow that a camera sees around it."""
    half_size_m = rng.uniform(0.003, (0.025, 0.012, 0.012))
    shape, colour = ("box", "ellipsoid")[rng.integers(2)], np.clip(rgb, 0, 1)
    core = triple(colour + (1 - colour) * rng.random() ** 2)
    parts = [
        Clutter(shape, triple(place_m), triple(half_size_m), rng.uniform(0, pi), core, 0, 1, 1)
    ]
    radius_m, opacity = rng.uniform(0.015, 0.06), rng.uniform(0.1, 0.45)
    for share in (0.45, 0.7, 1.0)[: rng.integers(4)]:
        size_m = triple(share * radius_m * rng.uniform(0.7, 1.2, 3))
        parts.append(
            Clutter("ellipsoid", triple(place_m), size_m, 0, triple(colour), 0, opacity, 1)
        )
    return parts


def block(place_m: np.ndarray, rgb: Sequence[float], rng: np.random.Generator) -> Clutter:
    """A toy cube with its middle there, or standing on the table if that is higher."""
    half_m = rng.uniform(0.01, 0.028)
    colour = np.multiply(rgb, rng.uniform(0.6, 1.15)) + rng.normal(0, 0.04, 3)
    middle_m = (place_m[0], place_m[1], max(place_m[2], half_m))
    return Clutter("box", middle_m, (half_m,) * 3, rng.uniform(0, pi), triple(colour.clip(0, 1)))


def on_goal(share: float, width_m: float, top_m: float, rng: np.random.Generator) -> Clutter:
    """A block that reaches over `share` of the goal's width from any side, and stands taller."""
    along_m = width_m * (0.65 if share == 1 else rng.uniform(0.5, 0.8))
    across_m = width_m * (0.65 if share == 1 else rng.uniform(0.2, 0.7))
    away_m = 0.0 if share == 1 else width_m * (0.5 - share) + along_m
    half_height_m = top_m / 2 + rng.uniform(0.002, 0.008)
    # Square on for a whole cover, or the corners of a box would show.
    yaw_rad = 0.0 if share == 1 else rng.uniform(0, 2 * pi)
    place_m = (away_m * cos(yaw_rad), away_m * sin(yaw_rad), half_height_m)
    return Clutter("box", place_m, (along_m, across_m, half_height_m), yaw_rad, _any(rng))


def _standing(
    shape: str,
    half_size_m: np.ndarray,
    rgb: Triple,
    area_xy_m: np.ndarray,
    rng: np.random.Generator,
) -> Clutter:
    x, y = rng.uniform(area_xy_m[0], area_xy_m[1])
    return Clutter(shape, (x, y, half_size_m[2]), triple(half_size_m), rng.uniform(0, pi), rgb)


def _tag(area_xy_m: np.ndarray, rng: np.random.Generator) -> tuple[Clutter, ...]:
    """A black square with white squares in it, on white paper."""
    half_m, white = rng.uniform(0.02, 0.05), triple(np.full(3, rng.uniform(0.8, 1)))
    paper_m = np.array([*(half_m * rng.uniform(1.15, 2.2, 2)), 0.0005])
    paper = _standing("box", paper_m, white, area_xy_m, rng)
    square = paper._replace(half_size_m=(half_m, half_m, 0.001), rgb=(0.05, 0.05, 0.05))
    bits = []
    for x, y, long, wide in rng.uniform((-0.4, -0.4, 0.1, 0.1), (0.4, 0.4, 0.35, 0.35), (3, 4)):
        place_m = triple(np.add(paper.position_m, (x * half_m, y * half_m, 0)))
        size_m = (long * half_m, wide * half_m, 0.0015)
        bits.append(paper._replace(position_m=place_m, half_size_m=size_m))
    return (paper, square, *bits)


def _marks(sheet: Clutter, thin_axis: int, rng: np.random.Generator) -> list[Clutter]:
    """Print on both sides: smaller boxes that are a little thicker than the sheet."""
    marks, half_size_m = [], np.array(sheet.half_size_m)
    c, s = cos(sheet.yaw_rad), sin(sheet.yaw_rad)
    for layer in range(1, rng.integers(1, 5)):
        size_m = half_size_m * rng.uniform(0.15, 0.85 / layer**0.5)
        offset_m = (half_size_m - size_m) * rng.uniform(-1, 1, 3)
        size_m[thin_axis], offset_m[thin_axis] = half_size_m[thin_axis] + 3e-4 * layer, 0.0
        x, y, z = offset_m
        place_m = triple(np.add(sheet.position_m, (c * x - s * y, s * x + c * y, z)))
        marks.append(Clutter("box", place_m, triple(size_m), sheet.yaw_rad, _grey(rng)))
    return marks


def _grey(rng: np.random.Generator) -> Triple:
    """Mostly near white or near black."""
    return triple((rng.beta(0.5, 0.5) + rng.normal(0, 0.02, 3)).clip(0, 1))


def _any(rng: np.random.Generator) -> Triple:
    return _grey(rng) if rng.random() < 0.7 else triple(rng.random(3))
