"""Choose a way across the table: straight, or round one corner, and no higher than it needs."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from t2rd_core.picking.hand_shape import Box, lowest_tips_m, thinned
from t2rd_core.runtime.robot import RobotSpec

_BESIDE_M, _ABOVE_M, _CELL_M = 0.015, 0.01, 0.015  # the first two for the errors of obstacles
_CORNERS, _PLACES, _YAWS = (5, 7), 8, 5  # over the workspace, along a leg, and in a turn
_LEAVING_M = 0.03  # of the start, where the hand may be nearer to something than it would go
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
    points_m, boxes = thinned(points_m, _CELL_M), [box.widened(_BESIDE_M) for box in boxes]

    def needed_m(places_m: np.ndarray, yaws_rad: np.ndarray | float) -> np.ndarray:
        """The height that clears all of [..., N, 2] places."""
        every_rad = np.broadcast_to(yaws_rad, places_m.shape[:-1])
        heights_m = lowest_tips_m(boxes, points_m, places_m.reshape(-1, 2), every_rad.ravel())
        return heights_m.reshape(every_rad.shape) + _ABOVE_M

    def leg_m(first_m: np.ndarray, last_m: np.ndarray, yaw_rad: float) -> np.ndarray:
        places_m = np.linspace(first_m, last_m, _PLACES + 1, axis=-2)
        has_left = np.linalg.norm(places_m - from_m, axis=-1) > _LEAVING_M
        return np.asarray((needed_m(places_m, yaw_rad) * has_left).max(-1))

    # On a straight way the hand turns as it goes, and otherwise at the corner.
    yaws_rad = np.linspace(start.yaw_rad, end.yaw_rad, _YAWS)
    at_end_m = max(least_m, float(needed_m(to_m[None], end.yaw_rad)[0]))
    straight_m = max(float(leg_m(from_m, to_m, yaw_rad)) for yaw_rad in yaws_rad)
    straight_m = max(straight_m, needed_m(np.tile(to_m, (_YAWS, 1)), yaws_rad).max(), at_end_m)
    if straight_m == at_end_m <= robot.workspace_max_m[2]:
        return [Waypoint(np.append(to_m, straight_m), end.yaw_rad)]
    lines_m = map(np.linspace, robot.workspace_min_m, robot.workspace_max_m, _CORNERS)
    corners_m = np.array([from_m, to_m, *product(*lines_m)])
    turning_m = needed_m(np.repeat(corners_m[:, None], _YAWS, 1), yaws_rad).max(1)
    legs_m = (leg_m(from_m, corners_m, start.yaw_rad), leg_m(corners_m, to_m, end.yaw_rad))
    heights_m = np.append(straight_m, np.max([turning_m, *legs_m], axis=0).clip(at_end_m))
    lengths_m = np.linalg.norm(corners_m - corners_m[:2, None], axis=2).sum(0)
    # The height of a tall thing is less certain than its place, so a way round is preferred.
    costs = np.append(lengths_m[0], lengths_m + _OF_CORNER_M) + (heights_m > at_end_m) + heights_m
    best = np.where(heights_m <= robot.workspace_max_m[2], costs, np.inf).argmin()
    if heights_m[best] > robot.workspace_max_m[2]:
        return None
    last = Waypoint(np.append(to_m, heights_m[best]), end.yaw_rad)
    corner_m = np.append(corners_m[best - 1], heights_m[best])
    return (
        [Waypoint(corner_m, start.yaw_rad), Waypoint(corner_m, end.yaw_rad), last]
        if best
        else [last]
    )
