"""How high things stand all over the table, from many windows of the fixed camera.

The outliner takes a tall thing for a lower one, since a window shows only a part of it. So its
height is worked out from its silhouette, in a panorama whose columns are upright in the world.
"""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.picking.hand_shape import thinned
from t2rd_core.picking.window import FIRST_OBJECT, HIDDEN, OTHER, WINDOW_PX, Outline
from t2rd_core.runtime.robot import RobotSpec

_CELLS = 128  # in each side of the panorama
_AROUND_M, _OVER_M = 0.12, 0.1  # the workspace, as far as the hand sticks out of it
_APART_M, _FURTHEST_AIM = 0.14, 0.75  # of windows, which overlap; the second in the camera's view
_MOST_IN_A_ROW = 4  # the supervisor ends a run whose arm stands for long
_WIDEST_IMAGE = 1.8  # of its height
_SURELY_OBJECT, _SURELY_NO_TABLE = 0.45, 0.55
_DEEPEST_M, _LEAST_WEIGHT = 0.06, 0.01
_WIDEST_M = 0.2
_LOWEST_M, _CELL_M = 0.01, 0.01
_GAP = np.ones((1, 5), np.uint8)
# A silhouette may be that of something long that lies. So it only counts for up to so many times
# the outliner's own height, which is about right for what is low.
_OWN_HEIGHTS_M, _MOST_TIMES = (0.06, 0.13), (1.0, 2.5)
# A surface may be so many times as high as the outliner has it, and so much more.
_UNDERRATED, _UNDERRATED_M, _HIDDEN_M = 2.0, 0.02, 9.0
_MAYBE_SOLID, _POSSIBLE_CELL_M = 0.5, 0.02
# Of the height at which the hand travels. A silhouette counts if so much of it is in the image.
_LEVELS, _TALL_SHARE, _SEEN_SHARE = np.linspace(0, 1.5, 13), 0.8, 0.55
# In that height too: how much of a thing's foot may pass for the table, and a place itself with
# those before it whose shadow it may lie in.
_FOOT, _NEARER = 0.125, np.append(0, np.linspace(0.6, 2.1, 7))
LEAST_HOVER_M = 0.1  # for a smaller arm, the silhouette of any low thing would seem tall
_LINE = 1 - np.abs(np.linspace(-1, 1, WINDOW_PX))
_WEIGHTS = np.outer(_LINE, _LINE)  # the outliner is best in a window's middle


class Obstacles(NamedTuple):
    """[N, 3] points on the tops of things."""

    sure_m: np.ndarray
    doubtful_m: np.ndarray  # of what is partly hidden, or was taken for the arm where none is
    possible_m: np.ndarray  # of whatever tall thing would fit a silhouette
    fronts_m: np.ndarray  # the part of those that is no mere shadow of what stands before it
    unseen_m: np.ndarray  # of whatever may stand where the image shows too little


NO_OBSTACLES = Obstacles(*np.empty((5, 0, 3)))


class Skyline:
    """Give `add` a window on each of `aims_m`, while the arm stands."""

    def __init__(self, robot: RobotSpec, tool_m: np.ndarray, hand_radius_m: float) -> None:
        """The hand and what it holds reach down to `tool_m`."""
        camera, margin_m = robot.camera.pinhole, np.array([_AROUND_M, _AROUND_M, _OVER_M])
        self._from_m = from_m = camera.pose.position_m
        low_m, high_m = robot.workspace_min_m - margin_m, robot.workspace_max_m + margin_m
        box_m = np.array(list(product(*np.linspace((*low_m[:2], 0), high_m, 5).T)))
        self.aims_m, self._hover_m = _aims_m(robot, box_m), robot.start_position_m[2]
        lines_m = map(np.arange, low_m[:2], high_m[:2], [_POSSIBLE_CELL_M] * 2)
        self._table_m = np.dstack(np.meshgrid(*lines_m)).reshape(-1, 2)
        box_m = box_m[np.abs(camera.project(box_m)).max(1) < _WIDEST_IMAGE]
        ways_m, ahead_m = box_m - from_m, robot.middle_m - from_m
        heading_rad = math.atan2(ahead_m[1], ahead_m[0])
        asides_rad = np.angle((ways_m[:, 0] + 1j * ways_m[:, 1]) * np.exp(-1j * heading_rad))
        downs_rad = np.arctan2(-ways_m[:, 2], np.hypot(*ways_m[:, :2].T)).clip(0.05, 1.5)
        # Rows go upwards, so that a column meets a thing's foot first.
        self._downs = np.tan(np.linspace(downs_rad.max(), downs_rad.min(), _CELLS))
        turns_rad = heading_rad + np.linspace(asides_rad.min(), asides_rad.max(), _CELLS)
        self._step_rad, self._first_rad = turns_rad[1] - turns_rad[0], turns_rad[0]
        cells = _WIDEST_M / (self._step_rad * math.hypot(*ahead_m[:2]) + 1e-6)
        self._widest = np.ones((min(round(cells), _CELLS) | 1, 1), np.uint8)
        self._headings = np.column_stack([np.cos(turns_rad), np.sin(turns_rad)])
        rays = np.dstack(np.broadcast_arrays(*self._headings.T, -self._downs[:, None]))
        self._cells_m = from_m + rays
        self._sums = np.zeros((_CELLS, _CELLS, 4), np.float32)

        self._hand_m, to_tool_m = tool_m[2], tool_m[:2] - from_m[:2]
        beyond_m, across_m = (
            self._headings @ to_tool_m,
            self._headings @ (to_tool_m[::-1] * (1, -1)),
        )
        is_over = from_m[2] - beyond_m * self._downs[:, None] > tool_m[2]
        self._is_hand = is_over & (np.abs(across_m) < hand_radius_m) & (beyond_m > 0)

    def add(self, outline: Outline) -> None:
        fine = outline.fine
        of_object = fine[..., FIRST_OBJECT] + fine[..., OTHER]
        layers = np.dstack(
            [of_object, of_object * fine[..., -1], fine[..., HIDDEN], 1 + 0 * of_object]
        )
        is_in_image = cv2.erode(np.sign(outline.image.max(2)), np.ones((5, 5), np.uint8))
        self._sums += outline.sampled(layers * (_WEIGHTS * is_in_image)[..., None], self._cells_m)

    def obstacles(self, without: Outline | None = None) -> Obstacles:
        """`without` is the fixed camera's outline of an object that will have gone."""
        of_object, heights_m, of_arm = (self._sums[..., :3] / (self._sums[..., 3:] + 1e-3)).T
        is_unseen = self._is_hand.T | (self._sums[..., 3].T < _LEAST_WEIGHT)
        heights_m = heights_m / (of_object + 1e-3)
        free_m = np.where(of_object > of_arm, _UNDERRATED_M + _UNDERRATED * heights_m, _HIDDEN_M)
        free_m = cv2.dilate(free_m * (of_object + of_arm > _MAYBE_SOLID), _GAP.T)
        hull = self._not_ruled_out(np.where(is_unseen, np.inf, free_m), without)
        heights_m *= of_object > _SURELY_OBJECT
        # On some tables the outliner takes everything for the arm, so only what stands out counts.
        of_arm = cv2.morphologyEx(of_arm, cv2.MORPH_TOPHAT, self._widest)
        is_solid = (of_object > _SURELY_OBJECT) | (of_object + of_arm > _SURELY_NO_TABLE)
        is_solid &= ~is_unseen
        if without:
            grown = cv2.dilate(without.mask.view(np.uint8), np.ones((5, 5), np.uint8))
            is_solid &= without.sampled(grown, self._cells_m).T < 0.5
        solid = cv2.morphologyEx(is_solid.astype(np.uint8), cv2.MORPH_CLOSE, _GAP)
        edges = np.diff(solid.astype(int), prepend=0, append=0)
        (columns, feet), (_, ends) = np.nonzero(edges > 0), np.nonzero(edges < 0)
        if not len(columns):
            return hull

        def most(values: np.ndarray) -> np.ndarray:
            """In each stretch of a column that is solid."""
            return np.maximum.reduceat((values * solid).ravel(), columns * _CELLS + feet)

        height_m, own_m = self._from_m[2], most(heights_m)
        front_m = height_m / self._downs[feet]
        # A thing is taken to be as deep as it is wide.
        cells = 2 * most(cv2.distanceTransform(solid, cv2.DIST_L2, 3)) - 1
        deep_m = (cells * self._step_rad * front_m).clip(max=_DEEPEST_M)
        tops_m = height_m - (front_m + deep_m) * self._downs[ends - 1]
        most_m = own_m * np.interp(own_m, _OWN_HEIGHTS_M, _MOST_TIMES)
        sure_m = np.clip(tops_m, own_m, most_m)
        # Where the hand or the image's edge cuts a thing off, it may go on to any height.
        goes_on = is_unseen[columns, np.minimum(ends + 1, _CELLS - 1)]
        sure_m = np.where(goes_on & (tops_m > self._hand_m), most_m, sure_m)
        # The hand may try to go over such a thing, so it gets the most that its silhouette allows.
        thinnest_m = height_m - front_m * self._downs[ends - 1]
        sure_m = np.where(sure_m > self._hover_m, np.maximum(sure_m, thinnest_m), sure_m)
        share_of_arm = np.add.reduceat((of_arm * solid).ravel(), columns * _CELLS + feet)
        doubtful_m = np.maximum(tops_m * (share_of_arm > 0.5 * (ends - feet)), most_m * goes_on)
        away_m = front_m + np.linspace(0, 1, 3)[:, None] * deep_m
        places_m = self._from_m[:2] + away_m[..., None] * self._headings[columns]
        sure, doubtful = (np.dstack([places_m, np.tile(m, (3, 1))]) for m in (sure_m, doubtful_m))
        every_m = (sure.reshape(-1, 3), doubtful[:, doubtful_m > sure_m].reshape(-1, 3))
        sure_m, doubtful_m = (thinned(m[m[:, 2] > _LOWEST_M], _CELL_M) for m in every_m)
        return hull._replace(sure_m=sure_m, doubtful_m=doubtful_m)

    def _not_ruled_out(self, free_m: np.ndarray, without: Outline | None) -> Obstacles:
        """`free_m` is the height down to which each cell's ray is seen to meet nothing.

        It is `_HIDDEN_M` where the arm is seen, and infinite where nothing is. What stands on the
        table ends below the first point above it that such a ray passes.
        """
        levels_m = max(self._hover_m, LEAST_HOVER_M) * _LEVELS
        ways_m = (self._table_m - self._from_m[:2]) @ (1, 1j)
        turns_rad = (np.angle(ways_m) - self._first_rad) % (2 * np.pi)
        columns = np.minimum(turns_rad / self._step_rad + 0.5, _CELLS).astype(int)
        away_m = (np.abs(ways_m) - self._hover_m * _NEARER[:, None]).clip(_CELL_M)
        downs = (self._from_m[2] - levels_m[:, None, None]) / away_m
        rows = np.interp(-downs, -self._downs, np.arange(_CELLS) + 0.5, _CELLS, _CELLS).astype(int)
        free_m = np.pad(free_m, (0, 1), constant_values=np.inf)[columns, rows]
        is_free = free_m <= levels_m[:, None, None]
        tops_m = np.where(is_free.any(0), levels_m[is_free.argmax(0)], levels_m[-1])
        is_unseen = (free_m[_LEVELS < _SEEN_SHARE] >= _HIDDEN_M).any(0)
        meets_arm = (free_m[_LEVELS <= 1, 0] == _HIDDEN_M).any(0)  # or a pattern that passes for it
        tops_m, before_m, is_unseen = tops_m[0], (tops_m * ~is_unseen)[1:].max(0), is_unseen[0]
        points_m = np.column_stack([self._table_m, tops_m])
        is_tall = tops_m > _TALL_SHARE * self._hover_m
        if without:
            aside_m = np.hypot(*(points_m[:, None] - without.points_m[::8]).T[:2]).min(0)
            is_tall &= (aside_m > _DEEPEST_M) | (tops_m == levels_m[-1])
        is_front = is_tall & ~(is_unseen | meets_arm) & (before_m < _TALL_SHARE * tops_m)
        nearer_m = points_m - _FOOT * self._hover_m * np.pad(self._headings, (0, 1))[columns]
        return NO_OBSTACLES._replace(
            fronts_m=np.vstack([points_m[is_front], nearer_m[is_front]]),
            possible_m=points_m[is_tall & ~is_unseen],
            unseen_m=points_m[is_tall & is_unseen],
        )


def _aims_m(robot: RobotSpec, box_m: np.ndarray) -> np.ndarray:
    camera = robot.camera.pinhole
    depth_m, places = camera.depths_m(robot.middle_m), camera.project(box_m)
    apart = _APART_M / camera.half_width_m(robot.middle_m)
    ends = np.clip(
        [places.min(0) + apart / 2, places.max(0) - apart / 2], -_FURTHEST_AIM, _FURTHEST_AIM
    )
    lines = (
        np.linspace(low, high, min(1 + round(max(high - low, 0) / apart), _MOST_IN_A_ROW))
        for low, high in ends.T
    )
    return camera.unproject(np.array(list(product(*lines))), np.asarray(depth_m))
