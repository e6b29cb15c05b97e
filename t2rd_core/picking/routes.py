"""Choose a way across the table: straight or round corners, and no higher than it needs."""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from t2rd_core.picking.hand_shape import Box, lowest_tips_m, thinned
from t2rd_core.runtime.robot import RobotSpec

BESIDE_M, _ABOVE_M, _CELL_M = 0.015, 0.01, 0.015  # the first two for the errors of obstacles
_CORNERS, _PLACES, _YAWS = (5, 7), 8, 5  # over the workspace, along a leg, and in a turn
_LEAVING_M = 0.03  # of the start, where the hand may be nearer to something than it would go
_FROM_BASE_SHARE = 0.4  # of a step; at the workspace's near edge, the elbow is at its limit
_OF_CORNER_M = 0.1  # it has to stop there


class Waypoint(NamedTuple):
    tip_m: np.ndarray
    yaw_rad: float


def choose_route(
    robot: RobotSpec, boxes: list[Box], obstacles_m: np.ndarray, start: Waypoint, end: Waypoint
) -> list[Waypoint] | None:
    """At the height of `end`, or higher. None if neither a way over nor a way round is free."""
    least_m, (from_m, to_m) = end.tip_m[2], (start.tip_m[:2], end.tip_m[:2])
    lowest_m = least_m + min(box.bottom_m for box in boxes) - _ABOVE_M
    points_m = obstacles_m[obstacles_m[:, 2] > lowest_m]
    if not len(points_m):
        return [end]
    points_m, boxes = thinned(points_m, _CELL_M), [box.widened(BESIDE_M) for box in boxes]

    def needed_m(places_m: np.ndarray, yaws_rad: np.ndarray | float) -> np.ndarray:
        """The height that clears all of [..., N, 2] places."""
        every_rad = np.broadcast_to(yaws_rad, places_m.shape[:-1])
        heights_m = lowest_tips_m(boxes, points_m, places_m.reshape(-1, 2), every_rad.ravel())
        return heights_m.reshape(every_rad.shape) + _ABOVE_M

    def leg_m(first_m: np.ndarray, last_m: np.ndarray, yaw_rad: float) -> np.ndarray:
        places_m = np.linspace(first_m, last_m, _PLACES + 1, axis=-2)
        has_left = np.linalg.norm(places_m - from_m, axis=-1) > _LEAVING_M
        return np.asarray((needed_m(places_m, yaw_rad) * has_left).max(-1))

    # On a straight way the hand turns as it goes, and otherwise at the first corner.
    yaws_rad = np.linspace(start.yaw_rad, end.yaw_rad, _YAWS)
    at_end_m = max(least_m, float(needed_m(to_m[None], end.yaw_rad)[0]))
    straight_m = max(float(leg_m(from_m, to_m, yaw_rad)) for yaw_rad in yaws_rad)
    straight_m = max(straight_m, needed_m(np.tile(to_m, (_YAWS, 1)), yaws_rad).max(), at_end_m)
    if straight_m == at_end_m <= robot.workspace_max_m[2]:
        return [Waypoint(np.append(to_m, straight_m), end.yaw_rad)]
    firsts_m, seconds_m = _corners_m(robot, from_m, to_m)
    heights_m = np.max(
        [
            leg_m(from_m, firsts_m, start.yaw_rad),
            needed_m(np.repeat(firsts_m[:, None], _YAWS, 1), yaws_rad).max(1),
            leg_m(seconds_m, to_m, end.yaw_rad),
        ],
        axis=0,
    )
    has_two = (firsts_m != seconds_m).any(1)
    between_m = leg_m(firsts_m[has_two], seconds_m[has_two], end.yaw_rad)
    heights_m[has_two] = np.maximum(heights_m[has_two], between_m)
    heights_m = np.append(straight_m, heights_m.clip(at_end_m))
    legs_m = (firsts_m - from_m, seconds_m - firsts_m, to_m - seconds_m)
    lengths_m = np.linalg.norm(legs_m, axis=2).sum(0) + _OF_CORNER_M * (1 + has_two)
    # The height of a tall thing is less certain than its place, so a way round is preferred.
    costs = np.append(math.dist(from_m, to_m), lengths_m) + (heights_m > at_end_m) + heights_m
    best = np.where(heights_m <= robot.workspace_max_m[2], costs, np.inf).argmin()
    if heights_m[best] > robot.workspace_max_m[2]:
        return None
    first_m, second_m, last_m = (
        np.append(xy_m, heights_m[best]) for xy_m in (firsts_m[best - 1], seconds_m[best - 1], to_m)
    )
    ends = [Waypoint(tip_m, end.yaw_rad) for tip_m in (first_m, second_m, last_m)]
    return [Waypoint(first_m, start.yaw_rad), *ends] if best else ends[-1:]


def _corners_m(robot: RobotSpec, from_m: np.ndarray, to_m: np.ndarray) -> np.ndarray:
    """[2, N, 2]: each way's first and second corner. They differ in one that is shaped like a U."""
    xs_m, ys_m = map(np.linspace, robot.workspace_min_m, robot.workspace_max_m, _CORNERS)
    xs_m[0] += _FROM_BASE_SHARE * (xs_m[1] - xs_m[0])
    pairs_m = [(xy_m, xy_m) for xy_m in (from_m, to_m, *product(xs_m, ys_m))]
    pairs_m += [((x, from_m[1]), (x, to_m[1])) for x in xs_m]
    pairs_m += [((from_m[0], y), (to_m[0], y)) for y in ys_m]
    return np.array(pairs_m).swapaxes(0, 1)
