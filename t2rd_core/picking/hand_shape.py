"""The room that the open hand takes, and how low it may go among points on other things."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from t2rd_core.runtime.robot import PALM_ABOVE_TIP_M, RobotSpec

_PALM_HALF_THICKNESS_M, _CAMERA_HALF_SIZE_M = 0.03, 0.022
_BESIDE_M = 0.005  # for the error of a place
_STRAY_POINTS = 1  # a single point may be wrong
_YAW_STEP_RAD, _YAW_MARGIN_RAD = np.radians(7.5), 0.1


class Box(NamedTuple):
    """From the tool's tip, along the hand's axes. It reaches upwards without end."""

    x_m: tuple[float, float]
    y_m: tuple[float, float]
    bottom_m: float

    def widened(self, by_m: float) -> Box:
        (back_m, front_m), (right_m, left_m) = self.x_m, self.y_m
        return Box((back_m - by_m, front_m + by_m), (right_m - by_m, left_m + by_m), self.bottom_m)


def hand_boxes(robot: RobotSpec) -> list[Box]:
    """The two open fingers, the palm and the wrist camera."""
    fingers, camera = robot.fingers, robot.wrist_camera
    assert fingers and camera and robot.hand_ends_m
    x_m, low_m = (-fingers.half_width_m, fingers.half_width_m), -fingers.overhang_m
    ends_m = robot.hand_keypoints_m()[1:, 1]
    palm = Box((-0.0, 0.0), (ends_m.min(), ends_m.max()), PALM_ABOVE_TIP_M)
    x, y, z = camera.position_m - robot.start_position_m
    boxes = [
        Box(x_m, (fingers.outer_m[0], fingers.inner_m[0]), low_m),
        Box(x_m, (fingers.inner_m[1], fingers.outer_m[1]), low_m),
        palm.widened(_PALM_HALF_THICKNESS_M - _BESIDE_M),
        Box((x, x), (y, y), z - _CAMERA_HALF_SIZE_M).widened(_CAMERA_HALF_SIZE_M),
    ]
    return [box.widened(_BESIDE_M) for box in boxes]


def grasp_yaws_rad(robot: RobotSpec) -> np.ndarray:
    """In ascending order."""
    assert robot.fingers is not None
    most_rad = robot.max_yaw_rad - _YAW_MARGIN_RAD
    steps = np.clip(robot.fingers.yaws_rad, -most_rad, most_rad) / _YAW_STEP_RAD
    first, last = np.trunc(steps.round(3))
    return _YAW_STEP_RAD * np.arange(first, last + 1)


def in_hand_frame(places_m: np.ndarray, yaws_rad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of [..., N, 2 or 3] places along the axes of hands at [...] yaws."""
    c, s = np.cos(yaws_rad)[..., None], np.sin(yaws_rad)[..., None]
    return c * places_m[..., 0] + s * places_m[..., 1], c * places_m[..., 1] - s * places_m[..., 0]


def lowest_tips_m(
    boxes: list[Box], points_m: np.ndarray, tips_m: np.ndarray, yaws_rad: np.ndarray
) -> np.ndarray:
    """For each of [C, 2] places and [C] yaws: the tip's height at which a box meets the points."""
    if len(points_m) <= _STRAY_POINTS:
        return np.zeros(len(tips_m))
    x_m, y_m = in_hand_frame(
        (points_m[:, :2] - tips_m[:, None]).astype(np.float32), yaws_rad.astype(np.float32)
    )
    heights_m = np.zeros_like(x_m)
    for (back_m, front_m), (right_m, left_m), bottom_m in boxes:
        is_under = (x_m > back_m) & (x_m < front_m) & (y_m > right_m) & (y_m < left_m)
        np.maximum(heights_m, is_under * (points_m[:, 2] - bottom_m), out=heights_m)
    return np.partition(heights_m, -1 - _STRAY_POINTS, axis=1)[:, -1 - _STRAY_POINTS]


def gap_m(boxes: list[Box], points_m: np.ndarray, tip_m: np.ndarray, yaw_rad: float) -> float:
    """From the hand at this pose to the nearest of what stands under the points."""
    return float(gaps_m(boxes, points_m, tip_m, yaw_rad).min(initial=np.inf))


def gaps_m(boxes: list[Box], points_m: np.ndarray, tip_m: np.ndarray, yaw_rad: float) -> np.ndarray:
    x_m, y_m = in_hand_frame(points_m - tip_m, np.array(yaw_rad))
    sides_m = np.array([(*box.x_m, *box.y_m, box.bottom_m) for box in boxes])
    back_m, front_m, right_m, left_m, bottom_m = sides_m.T[..., None]
    along_m = np.maximum(np.maximum(back_m - x_m, x_m - front_m), 0)
    across_m = np.maximum(np.maximum(right_m - y_m, y_m - left_m), 0)
    over_m = np.maximum(tip_m[2] + bottom_m - points_m[:, 2], 0)
    return np.asarray((along_m**2 + across_m**2 + over_m**2).min(0) ** 0.5)


def thinned(points_m: np.ndarray, cell_m: float) -> np.ndarray:
    """The highest point in each square of the table."""
    points_m = points_m[np.argsort(-points_m[:, 2])]
    cells = np.floor(points_m[:, :2] / cell_m) @ (1, 4096)
    return points_m[np.unique(cells, return_index=True)[1]]
