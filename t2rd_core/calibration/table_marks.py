"""Find the same marks on the table, such as its grain or its scratches, in pairs of images.

A detector's errors depend on the view, and so look like parallax. Those of a match do not.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.lens import Lens, rectify

_SIDE_PX, _PATCH_PX, _MARKS_OF_A_PAIR = 160, 15, 40
_TO_PLACES = np.array([[2, 0, 1 - _SIDE_PX], [0, 2, 1 - _SIDE_PX], [0, 0, _SIDE_PX]]) / _SIDE_PX
_SHOTS_APART, _LEAST_PAIRS = (3, 7, 13), 10
_NOISE_PX, _SHADING_PX, _GAIN = 0.8, 4.0, 4.0
_LEAST_CORRELATION, _MOST_SHIFT_PX = 0.85, 6.0
_LEAST_TRAVEL_PX = 2 * _MOST_SHIFT_PX  # or a finger, or dirt on the lens, might match itself
_BESIDE_GOAL_M = 0.015


class Matches(NamedTuple):
    shots: np.ndarray  # [N, 2]: the indices of the two images
    rays: np.ndarray  # [N, 2, 2]: in each of them, as in `Sightings`
    table_m: float  # the height at which they were looked for


class Goal(NamedTuple):
    """A cylinder around the goal, whose floor and top must not be taken for the table."""

    foot_m: np.ndarray
    height_m: float
    radius_m: float

    def is_seen_at(self, view: Pinhole, place: np.ndarray) -> bool:
        heights_m = self.foot_m[2] + np.linspace(0, self.height_m, 3)
        passes_m = [view.on_plane_m(place, z) - self.foot_m[:2] for z in heights_m]
        return bool(np.linalg.norm(passes_m, axis=1).min() < self.radius_m + _BESIDE_GOAL_M)


def match_marks(
    images: Sequence[np.ndarray], lens: Lens, cameras: Sequence[Pose], goal: Goal
) -> Matches | None:
    """The cameras and the goal must be right to some millimetres. None for a plain table."""
    views, table_m = [Pinhole(camera, lens.fov_deg) for camera in cameras], float(goal.foot_m[2])
    details, shots, rays = [_detail(image, lens) for image in images], [], []
    for first, view in enumerate(views):
        for second in {(first + apart) % len(views) for apart in _SHOTS_APART}:
            warp = np.linalg.solve(_onto_table(views[second], table_m), _onto_table(view, table_m))
            for pixels in _matched(details[first], details[second], warp):
                here, there = places = (2 * pixels + 1) / _SIDE_PX - 1
                if not (goal.is_seen_at(view, here) or goal.is_seen_at(views[second], there)):
                    shots.append((first, second))
                    rays.append(places * view.half_view)
    is_enough = len(set(shots)) >= _LEAST_PAIRS
    return Matches(np.array(shots), np.array(rays), table_m) if is_enough else None


def _detail(rgb: np.ndarray, lens: Lens) -> np.ndarray:
    """Through an ideal lens, and without the shading, which follows the arm. No level is 0."""
    square = prepare_image(rectify(rgb, lens, lens.fov_deg, _SIDE_PX), _SIDE_PX)
    grey = cv2.cvtColor(square.astype(np.float32), cv2.COLOR_RGB2GRAY)
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), blur) for blur in (_NOISE_PX, _SHADING_PX))
    return np.round(128 + 127 * np.tanh(_GAIN * (fine - coarse) / 127)).astype(np.uint8)


def _onto_table(view: Pinhole, table_m: float) -> np.ndarray:
    """The homography from pixels to x and y on the table."""
    x, y, z = view.pose.position_m
    from_rays = np.array([[table_m - z, 0, x], [0, table_m - z, y], [0, 0, 1]])
    return from_rays @ view.ray_matrix @ _TO_PLACES


def _matched(image: np.ndarray, other: np.ndarray, warp: np.ndarray) -> Iterator[np.ndarray]:
    """[2, 2]: a mark's pixel in each. `warp` takes the first to about the second."""
    patch, flags = (_PATCH_PX, _PATCH_PX), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    other = cv2.warpPerspective(other, warp, image.shape[:2], flags=flags)
    shared = cv2.erode(other.clip(0, 1), np.ones(np.add(patch, 4)), borderValue=(0,))
    corners = cv2.goodFeaturesToTrack(image, _MARKS_OF_A_PAIR, 0.002, 10, mask=shared, blockSize=9)
    if corners is None:
        return
    found, is_found, _ = cv2.calcOpticalFlowPyrLK(
        image, other, corners, corners.copy(), winSize=patch, maxLevel=1
    )
    for here, near in zip(corners[is_found > 0], found[is_found > 0], strict=True):
        there = cv2.perspectiveTransform(near[None, None], warp)[0, 0]
        if np.hypot(*near - here) > _MOST_SHIFT_PX or np.hypot(*there - here) < _LEAST_TRAVEL_PX:
            continue
        own, its = cv2.getRectSubPix(image, patch, here), cv2.getRectSubPix(other, patch, near)
        if cv2.matchTemplate(own, its, cv2.TM_CCOEFF_NORMED).item() > _LEAST_CORRELATION:
            yield np.array([here, there], float)
