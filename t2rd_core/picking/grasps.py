"""Choose a grasp from above: narrow, near the object's middle, between parallel sides, and free."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from t2rd_core.picking.hand_shape import hand_boxes, in_hand_frame, lowest_tips_m, thinned
from t2rd_core.runtime.parts import Fingers
from t2rd_core.runtime.robot import PALM_ABOVE_TIP_M, RobotSpec

_CELL_M, _OBSTACLE_CELL_M = 0.003, 0.008
_ALONG_M = np.linspace(-0.036, 0.036, 7)  # from the object's centre of mass
_SPARE_M, _BESIDE_FIXED_JAW_M = 0.003, 0.011
# Of the tip below the object's top. A wide one is taken deeper, but may be higher than it looks.
_LEAST_DEPTH_M, _MOST_DEPTH_M = 0.02, PALM_ABOVE_TIP_M - 0.009
_LEAST_OVERLAP_M = 0.004  # of the fingers' ends with the object
_CHECKED = 24  # of the best grasps at a time, for obstacles
# What each adds to a grasp's cost, for a metre or a radian.
_OF_WIDTH, _OF_OFFSET, _OF_SLANT, _OF_TURN, _OF_RAISING = 20.0, 20.0, 1.0, 0.02, 40.0
_OF_FAILURE, _SAME_YAW_RAD = 0.6, 0.4


class NoGrasp(Exception):
    """The message says why."""


class Grasp(NamedTuple):
    tip_m: np.ndarray  # where the tool is to be
    yaw_rad: float
    width_m: float


def choose_grasp(
    robot: RobotSpec,
    points_m: np.ndarray,
    others_m: np.ndarray,
    yaws_rad: np.ndarray,
    failed_rad: Sequence[float] = (),
) -> Grasp:
    """For [N, 3] points on the object, and on what stands around it. Raises `NoGrasp`.

    Yaws near those of `failed_rad` are taken only if the others are much worse.
    """
    fingers, low_m, high_m = robot.fingers, robot.workspace_min_m, robot.workspace_max_m
    assert fingers is not None
    points_m = thinned(points_m, _CELL_M)
    top_m = float(np.quantile(points_m[:, 2], 0.95))
    if top_m < low_m[2] - fingers.overhang_m + _LEAST_OVERLAP_M:
        raise NoGrasp(f"the object is too flat to be grasped, about {1000 * top_m:.0f} mm high")
    if top_m + fingers.overhang_m > high_m[2]:
        raise NoGrasp(f"the object is too tall for this arm, about {1000 * top_m:.0f} mm high")
    points_m = _gripped(points_m, fingers)
    tips_m, yaws_rad, widths_m, tops_m, costs = _candidates(points_m, yaws_rad, fingers)
    depths_m = (widths_m / 2).clip(_LEAST_DEPTH_M, _MOST_DEPTH_M)
    heights_m = np.maximum(tops_m - depths_m, max(top_m - _MOST_DEPTH_M, low_m[2]))
    highest_m = tops_m + fingers.overhang_m - _LEAST_OVERLAP_M - (tops_m / 4).clip(max=0.012)

    # On a slanting object a small turn may look narrow, so only sound grasps tell the width.
    is_sound = np.isfinite(costs) & (heights_m < np.maximum(highest_m, low_m[2] + 1e-6))
    is_sound &= costs < costs[is_sound].min(initial=np.inf) + 1.4
    fits = is_sound & (widths_m < fingers.gap_m - _SPARE_M)
    if not fits.any():
        narrowest_m = widths_m[is_sound].min(initial=np.ptp(points_m[:, :2], axis=0).max())
        raise NoGrasp(
            f"the object is too wide: about {1000 * narrowest_m:.0f} mm where the hand can take "
            f"it, and the fingers open to {1000 * fingers.gap_m:.0f} mm"
        )
    fits &= ((tips_m > low_m[:2]) & (tips_m < high_m[:2])).all(1)
    if not fits.any():
        raise NoGrasp(f"the object is out of reach, at {points_m.mean(0)[:2].round(2).tolist()} m")

    for yaw_rad in failed_rad:
        costs = costs + _OF_FAILURE * (np.abs(np.sin(yaws_rad - yaw_rad)) < _SAME_YAW_RAD)
    boxes, others_m = hand_boxes(robot), thinned(others_m, _OBSTACLE_CELL_M)
    ranked = np.flatnonzero(fits)[np.argsort(costs[fits])]
    for chosen in np.array_split(ranked, 1 + len(ranked) // _CHECKED):
        lowest_m = lowest_tips_m(boxes, others_m, tips_m[chosen], yaws_rad[chosen])
        raised_m = (lowest_m - heights_m[chosen]).clip(0)
        is_free = (raised_m == 0) | (lowest_m < highest_m[chosen])
        if is_free.any():
            best = np.where(is_free, costs[chosen] + _OF_RAISING * raised_m, np.inf).argmin()
            tip_m = np.append(tips_m[chosen[best]], heights_m[chosen[best]] + raised_m[best])
            return Grasp(tip_m, float(yaws_rad[chosen[best]]), float(widths_m[chosen[best]]))
    raise NoGrasp("other objects stand too close to leave room for the open hand; move them away")


def recentred(robot: RobotSpec, grasp: Grasp, points_m: np.ndarray) -> Grasp:
    """Shifted along the way that the fingers close, which the wrist camera sees most exactly."""
    assert robot.fingers is not None
    x_m, y_m = in_hand_frame(
        _gripped(points_m, robot.fingers) - grasp.tip_m, np.array(grasp.yaw_rad)
    )
    y_m = y_m[np.abs(x_m) < robot.fingers.half_width_m + 0.006]
    width_m = np.ptp(y_m) + _CELL_M / 2 if len(y_m) >= 6 else np.inf
    if abs(width_m - grasp.width_m) > 0.02 or width_m > robot.fingers.gap_m + _SPARE_M:
        return grasp  # this outline has lost a part, or taken in the table
    shift_m = _tip_y_m(robot.fingers, y_m.min() + np.ptp(y_m) / 2, width_m)
    across = np.array([-np.sin(grasp.yaw_rad), np.cos(grasp.yaw_rad), 0.0])
    return Grasp(grasp.tip_m + shift_m * across, grasp.yaw_rad, float(width_m))


def _gripped(points_m: np.ndarray, fingers: Fingers) -> np.ndarray:
    """Those that the fingers can get to. A side further down only blurs the object's width."""
    lowest_m = np.quantile(points_m[:, 2], 0.95) - _MOST_DEPTH_M - fingers.overhang_m
    return points_m[points_m[:, 2] > lowest_m]


def _candidates(
    points_m: np.ndarray, yaws_rad: np.ndarray, fingers: Fingers
) -> tuple[np.ndarray, ...]:
    """For each yaw and each place along the object: tip, yaw, width, the top there, and cost."""
    centre_m = np.average(points_m[:, :2], axis=0, weights=points_m[:, 2] + 0.005)
    x_m, y_m = in_hand_frame(points_m[:, :2] - centre_m, yaws_rad)
    # Slices across the object, three of which lie between the fingers.
    step_m, count = _ALONG_M[1] - _ALONG_M[0], len(_ALONG_M) + 2
    slices = (x_m / step_m + count / 2).clip(-1, count) // 1 + 1
    cells = (slices + (count + 2) * np.arange(len(yaws_rad))[:, None]).astype(int).ravel()
    extremes = np.full((3, len(yaws_rad) * (count + 2)), -np.inf)
    heights_m = np.broadcast_to(points_m[:, 2], x_m.shape)
    for extreme, values in zip(extremes, (y_m, -y_m, heights_m), strict=True):
        np.maximum.at(extreme, cells, values.ravel())
    extremes = extremes.reshape(3, len(yaws_rad), -1)[..., 1:-1]
    left_m, right_m, tops_m = np.lib.stride_tricks.sliding_window_view(extremes, 3, axis=2)
    is_there = np.isfinite(left_m[..., 1])
    # A side that ends between the fingers counts as straight.
    left_m, right_m = (np.where(np.isfinite(m), m, m[..., 1:2]) for m in (left_m, right_m))
    left_m, right_m = np.nan_to_num(left_m, neginf=0), np.nan_to_num(right_m, neginf=0)
    slant = sum(np.abs(m[..., 2] - m[..., 0]) for m in (left_m, right_m)) / (4 * step_m)
    widths_m = left_m.max(2) + right_m.max(2) + _CELL_M
    across_m = _tip_y_m(fingers, (left_m.max(2) - right_m.max(2)) / 2, widths_m)
    costs = _OF_WIDTH * widths_m + _OF_OFFSET * np.abs(_ALONG_M) + _OF_SLANT * slant
    costs = np.where(is_there, costs + _OF_TURN * np.abs(yaws_rad[:, None]), np.inf)
    in_hand_m = np.dstack(np.broadcast_arrays(_ALONG_M, across_m))
    tips_m = centre_m + np.dstack(in_hand_frame(in_hand_m, -yaws_rad))
    tops_m = np.nan_to_num(tops_m[..., 1], neginf=0)
    columns = (np.repeat(yaws_rad, len(_ALONG_M)), widths_m, tops_m, costs)
    return tips_m.reshape(-1, 2), *(column.ravel() for column in columns)


def _tip_y_m(fingers: Fingers, middle_m: np.ndarray, width_m: np.ndarray | float) -> np.ndarray:
    """From which the closing fingers push the object by `pushed_m`."""
    share = np.minimum(width_m / fingers.gap_m, 1)
    held_m = fingers.meet_m + share * (np.mean(fingers.inner_m) - fingers.meet_m)
    return np.asarray(middle_m + pushed_m(fingers, width_m) - held_m)


def pushed_m(fingers: Fingers, width_m: np.ndarray | float) -> np.ndarray:
    """Along the hand's y. A jaw that hardly moves comes down close by, so that this is little."""
    spare_m = np.clip(fingers.gap_m - width_m, 0, None)
    least_m = np.minimum(spare_m / 2, _BESIDE_FIXED_JAW_M)
    on_right_m = spare_m * (fingers.meet_m - fingers.inner_m[0]) / fingers.gap_m
    return np.asarray(on_right_m - np.clip(on_right_m, least_m, spare_m - least_m))
