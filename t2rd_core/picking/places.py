"""Choose where to let go: as near the goal, and as low, as walls and neighbours allow."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.geometry.pose import about_z
from t2rd_core.picking.grasps import Grasp, pushed_m
from t2rd_core.picking.hand_shape import (
    Box,
    grasp_yaws_rad,
    hand_boxes,
    in_hand_frame,
    lowest_tips_m,
    thinned,
)
from t2rd_core.picking.window import Outline, middle_of_m
from t2rd_core.runtime.robot import RobotSpec

# Of a place on the table: how far aside an object may be put, and be seen, to count as there. The
# place itself may be 2 cm off, if the fixed camera is not calibrated.
_ASIDE_M, _NEAR_M = 0.02, 0.03
_DOUBTED_M = 0.04  # how far from the pointed place the middle of an unconfirmed container may lie
_INSIDE_SHARE = 0.4  # of an object's width, by which its middle is within a rim
_LEAST_SHOWN = 0.64  # of an object's length; with less, its other end may be outside
_CELL_M, _BESIDE_M = 0.012, 0.006
_ABOVE_M, _UNSEEN_FLOOR_M = 0.006, 0.008
_RING = [(np.cos(turn), np.sin(turn)) for turn in np.arange(6) * np.pi / 3]
_SHIFTS = np.vstack([[(0, 0)], 0.5 * np.array(_RING), _RING])
_OF_SHIFT, _OF_TURN = 0.35, 0.004  # what a metre and a radian cost, in metres of height


class Load(NamedTuple):
    """What the hand holds."""

    box: Box  # as it hangs under the tip
    outline: Outline  # as it lay on the table, from above

    @classmethod
    def of(cls, robot: RobotSpec, points_m: np.ndarray, outline: Outline, grasp: Grasp) -> Load:
        assert robot.fingers is not None
        x_m, y_m = in_hand_frame(points_m - grasp.tip_m, np.array(grasp.yaw_rad))
        y_m += pushed_m(robot.fingers, grasp.width_m)
        box = Box((x_m.min(), x_m.max()), (y_m.min(), y_m.max()), -grasp.tip_m[2])
        return cls(box, outline)

    @property
    def size_m(self) -> np.ndarray:
        """The shorter and the longer side. One view may take in a pattern that others do not."""
        return np.minimum(self.outline.size_m, np.sort(np.ptp(self.box[:2], axis=1)))

    def middle_m(self, yaw_rad: float) -> np.ndarray:
        """Its x and y from the tip."""
        return about_z(yaw_rad)[:2, :2] @ (np.mean(self.box.x_m), np.mean(self.box.y_m))


class Goal(NamedTuple):
    """A place on the table, or else a container or another object that stands there."""

    place_m: np.ndarray
    surroundings_m: np.ndarray  # [N, 3]
    rim_m: np.ndarray | None = None  # the outline of that container, from above

    @classmethod
    def of(cls, outline: Outline, place_m: np.ndarray) -> Goal:
        if not outline.is_found:
            return cls.on_table(place_m, outline.others_m)
        goal = cls.container(outline.points_m, outline.others_m)
        return goal if goal.has(place_m) else cls(place_m, goal.surroundings_m)

    @classmethod
    def on_table(cls, place_m: np.ndarray, others_m: np.ndarray) -> Goal:
        return cls(place_m, thinned(others_m, _CELL_M))

    @classmethod
    def container(cls, points_m: np.ndarray, others_m: np.ndarray) -> Goal:
        rim_m = cv2.convexHull(points_m[:, :2].astype(np.float32))
        return cls(middle_of_m(points_m), thinned(np.vstack([points_m, others_m]), _CELL_M), rim_m)

    def is_near(self, point_m: np.ndarray) -> bool:
        """So near that it hardly matters whether this is a container, or a pattern on the table."""
        return math.dist(self.place_m[:2], point_m[:2]) < _DOUBTED_M

    def doubted(self, point_m: np.ndarray, above: Outline) -> Goal:
        """A container that only one camera shows must not lead away from the pointed place."""
        if self.is_near(point_m):
            return self
        return Goal.on_table(point_m, np.vstack([above.others_m, above.points_m]))

    def has(self, place_m: np.ndarray, width_m: float = 0.0) -> bool:
        """For the middle of something so wide, which must not just lie across a rim."""
        if self.rim_m is None:
            return bool(np.hypot(*(place_m - self.place_m)[:2]) < _NEAR_M)
        return self.inside_m(place_m) >= min(_INSIDE_SHARE * width_m, self.shift_m)

    def inside_m(self, place_m: np.ndarray) -> float:
        """From a container's rim. It is negative outside."""
        assert self.rim_m is not None
        return cv2.pointPolygonTest(self.rim_m, place_m[:2].tolist(), True)

    def place_of(self, load: Load, seen: Outline) -> np.ndarray | None:
        """The load's middle, if `seen` shows all of it lying here."""
        like, (width_m, length_m) = load.outline, load.size_m
        # On the table, it must also be there at the height that it seems to have.
        could_be_so_tall = seen.top_m < max(like.top_m, like.size_m[1])
        if self.rim_m is None and could_be_so_tall and not self.has(seen.middle_m):
            return None
        # In a container the outliner misjudges a height, and so a size and a place.
        for view in (seen.with_top(like.top_m), seen):
            is_all_of_it = view.size_m[1] > _LEAST_SHOWN * length_m and view.unlikeness(like) < 1
            if is_all_of_it and self.has(view.middle_m, width_m):
                return view.middle_m
        return None

    @property
    def shift_m(self) -> float:
        """How far from its middle an object may be let go."""
        return _ASIDE_M if self.rim_m is None else 0.25 * min(cv2.minAreaRect(self.rim_m)[1])


def releases(robot: RobotSpec, goal: Goal, load: Load, yaw_rad: float) -> list[Grasp]:
    """The tool's poses for letting go, the best first. It has one for each yaw within reach."""
    ends_rad = grasp_yaws_rad(robot)[[0, -1]]
    turns_rad = np.unique(np.clip([yaw_rad, *np.arange(-1, 3) * np.pi / 4], *ends_rad))
    shifts_m = goal.shift_m * _SHIFTS
    tips_m = np.vstack([goal.place_m[:2] + shifts_m - load.middle_m(one) for one in turns_rad])
    yaws_rad = np.repeat(turns_rad, len(shifts_m))
    boxes = [*hand_boxes(robot), load.box.widened(_BESIDE_M)]
    floor_m = _UNSEEN_FLOOR_M * (goal.rim_m is not None) - load.box.bottom_m
    heights_m = lowest_tips_m(boxes, goal.surroundings_m, tips_m, yaws_rad).clip(floor_m) + _ABOVE_M
    costs = heights_m + _OF_TURN * np.abs(yaws_rad - yaw_rad)
    costs += _OF_SHIFT * np.tile(np.hypot(*shifts_m.T), len(turns_rad))
    poses_m = np.column_stack([tips_m, heights_m])
    is_reached = ((poses_m >= robot.workspace_min_m) & (poses_m <= robot.workspace_max_m)).all(1)
    best_by_yaw: dict[float, np.ndarray] = {}
    for index in np.flatnonzero(is_reached)[costs[is_reached].argsort(kind="stable")]:
        best_by_yaw.setdefault(float(yaws_rad[index]), poses_m[index])
    return [Grasp(tip_m, own_rad, 0.0) for own_rad, tip_m in best_by_yaw.items()]
