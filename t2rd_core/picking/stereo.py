"""An object's height and shape from three views of the wrist camera.

The outliner's silhouettes are exact to about a pixel, but its heights are guesses. A wrong height
moves a point along its ray, so one view alone makes a footprint too long in that direction.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from t2rd_core.geometry.pose import about_z
from t2rd_core.picking.window import FIRST_OBJECT, HIDDEN, Outline
from t2rd_core.runtime.robot import RobotSpec

_STEP_M, _SAMPLES = 0.003, 120
_OTHER_LEVELS = 40.0  # of 255, from which two colours are not those of one spot
# What a point costs that the other view does not show, and an error of the guess by a factor of e.
_OF_HIDDEN, _OF_GUESS = 0.2, 0.2
_INSIDE, _LEAST_KEPT, _FLAT_SHARE = 0.65, 0.5, 0.35
_SIDEWAYS_M, _SPARE_M, _LEAST_BASELINE_M = (0.02, 0.06), 0.02, 0.025


class Surface(NamedTuple):
    top_m: float
    points_m: np.ndarray  # [N, 3]


def sideways_m(robot: RobotSpec, above: Outline, yaw_rad: float) -> np.ndarray:
    """How far the hand can go to either side of the object, with all of that still in view."""
    assert robot.wrist_camera is not None
    left = about_z(yaw_rad)[:, 1]
    away_m = math.dist(above.window.pose.position_m, above.middle_m * (1, 1, 2))
    room_m = robot.wrist_camera.pinhole.half_view * away_m - np.ptp(above.points_m @ left) / 2
    return np.asarray(left * np.clip(room_m - _SPARE_M, *_SIDEWAYS_M))


def is_flat(above: Outline, sides: Sequence[Outline]) -> bool:
    """Whether the views' colours agree far better on the table than at the outline's heights."""
    from_m, raised_m = above.window.pose.position_m, above.points_m
    flat_m = from_m + (raised_m - from_m) * from_m[2] / (from_m[2] - raised_m[:, 2:])
    misses = np.zeros(2)
    for side in sides:
        seen = side.sampled(side.image, np.stack([flat_m, raised_m]))
        is_shown = seen.any(2).all(0)  # beyond the image it is black
        differs = np.abs(seen - above.image[above.mask]).max(2) > _OTHER_LEVELS / 2
        misses += (differs & is_shown).sum(1)
    return bool(misses[0] < _FLAT_SHARE * misses[1])


def surface_of(above: Outline, sides: Sequence[Outline]) -> Surface:
    """At the height for which two views agree best. That of `above` is the guess."""
    views = [above, *(side for side in sides if side.is_found and side.unlikeness(above) < 1)]
    guess = Surface(views[0].top_m, views[0].points_m)
    one, other = views[-2:] if len(views) > 1 else (views[0], views[0])
    if math.dist(one.window.pose.position_m, other.window.pose.position_m) < _LEAST_BASELINE_M:
        return guess
    tops_m = np.arange(_STEP_M, one.window.pose.position_m[2] - 0.02, _STEP_M)
    costs = (_mismatch(one, other, tops_m) + _mismatch(other, one, tops_m)) / 2
    top_m = float(
        tops_m[np.argmin(costs + _OF_GUESS * np.log(tops_m / max(guess.top_m, 0.01)) ** 2)]
    )
    points_m = np.vstack([view.with_top(top_m).points_m for view in views])
    for view in views:  # what any of them shows beside the object is not on it
        is_free = 1 - view.fine[..., FIRST_OBJECT] - view.fine[..., HIDDEN]
        points_m = points_m[view.sampled(is_free, points_m[None])[0] < _INSIDE]
        if len(points_m) < _LEAST_KEPT * len(views) * min(len(one.points_m) for one in views):
            return guess  # they show different things
    return Surface(top_m, points_m)


def _mismatch(view: Outline, other: Outline, tops_m: np.ndarray) -> np.ndarray:
    """For each height: the share of the view's points that the other shows otherwise."""
    every = slice(None, None, 1 + len(view.points_m) // _SAMPLES)
    from_m, points_m = view.window.pose.position_m, view.points_m[every]
    heights_m = points_m[:, 2] * tops_m[:, None] / max(view.top_m, 1e-3)
    shares = (from_m[2] - heights_m) / (from_m[2] - points_m[:, 2])
    moved_m = from_m + shares[..., None] * (points_m - from_m)
    layers = np.dstack([other.mask, 1 - other.fine[..., HIDDEN]])
    is_inside, is_shown = np.moveaxis(other.sampled(layers, moved_m), 2, 0)
    levels = np.abs(other.sampled(other.image, moved_m) - view.image[view.mask][every]).max(2)
    misses = 1 - is_inside + np.minimum(levels / _OTHER_LEVELS, 1)
    hidden = 1 - is_shown.mean(1)
    return np.asarray(
        ((is_shown * misses).sum(1) + 2) / (is_shown.sum(1) + 1) + _OF_HIDDEN * hidden
    )
