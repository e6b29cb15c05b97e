"""Rough guesses at where the camera is, from the detector's keypoints and from what moves."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from scipy.optimize import differential_evolution

from t2rd_core.adapting.twin import TOOL
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose

_MOST_AROUND_RAD, _MOST_ROLL_RAD = 1.9, 0.35  # from the trained camera
_ELEVATIONS_RAD, _DISTANCES = (0.1, 1.55), (0.55, 1.9)  # the latter as shares of the trained one
_NEAR = 0.08  # of half the image's side: a keypoint that misses by more counts for little
_BLUR = 0.015  # of the image's side
Merit = Callable[[np.ndarray], np.ndarray]  # from [cameras, frames, points, 2] places


def guess_views(
    trained: Pinhole,
    skeletons_m: np.ndarray,
    keypoints: np.ndarray,
    moving: np.ndarray,
    rng: np.random.Generator,
) -> list[Pinhole]:
    """Keypoints mislead when the hand looks strange, and motion does under hard shadows.

    So each makes a guess of its own, and one together. `skeletons_m` is [frames, points, 3].
    """
    by_keypoints, by_motion = partial(_agreement, keypoints), _motion_merit(moving)
    merits: list[Merit] = [by_keypoints, by_motion, lambda at: by_keypoints(at) + by_motion(at)]
    orbit = _Orbit(trained, skeletons_m[:, 0].mean(0))
    used_m = (skeletons_m[:, TOOL], skeletons_m, skeletons_m)
    return [orbit.best(merit, m, rng) for merit, m in zip(merits, used_m, strict=True)]


def _agreement(keypoints: np.ndarray, places: np.ndarray) -> np.ndarray:
    misses = np.square((places[:, :, TOOL] - keypoints[:, TOOL]) / _NEAR).sum(-1)
    return (1 / (1 + misses)).mean((1, 2))


def _motion_merit(moving: np.ndarray) -> Merit:
    """Less what usually moves there, or the best camera would shrink the arm to one busy spot."""
    count, side_px, _ = moving.shape
    blurred = np.array([cv2.GaussianBlur(mask, (0, 0), _BLUR * side_px) for mask in moving])
    evidence = np.pad(blurred - blurred.mean(0), ((0, 0), (1, 1), (1, 1)))

    def merit(places: np.ndarray) -> np.ndarray:
        pixels = ((places + 1) * (side_px / 2) + 1).clip(0, side_px + 1).astype(np.int32)
        return evidence[np.arange(count)[:, None], pixels[..., 1], pixels[..., 0]].mean((1, 2))

    return merit


class _Orbit:
    """Cameras that have `centre_m` in view, by bearing, elevation, distance, pan, tilt and roll."""

    def __init__(self, trained: Pinhole, centre_m: np.ndarray) -> None:
        self._trained, self._centre_m = trained, centre_m
        x, y, _ = away_m = trained.pose.position_m - centre_m
        bearing_rad, aside_rad = np.arctan2(y, x), np.radians(trained.fov_deg) / 2
        upright = self._poses(np.array([[bearing_rad, 0.0, 1.0, 0.0, 0.0, 0.0]]).T)[1][0]
        right = trained.pose.rotation[:, 0]
        roll_rad = np.arctan2(right @ upright[:, 1], right @ upright[:, 0])
        self._bounds = [
            (bearing_rad - _MOST_AROUND_RAD, bearing_rad + _MOST_AROUND_RAD),
            _ELEVATIONS_RAD,
            tuple(np.linalg.norm(away_m) * np.array(_DISTANCES)),
            (-aside_rad, aside_rad),
            (-aside_rad, aside_rad),
            (roll_rad - _MOST_ROLL_RAD, roll_rad + _MOST_ROLL_RAD),
        ]

    def best(self, merit: Merit, points_m: np.ndarray, rng: np.random.Generator) -> Pinhole:
        flat_m = points_m.reshape(-1, 3).astype(np.float32)

        def cost(numbers: np.ndarray) -> np.ndarray:
            positions_m, rotations = (part.astype(np.float32) for part in self._poses(numbers))
            optical_m = flat_m @ rotations - positions_m[:, None] @ rotations
            places = self._trained.places_of(optical_m)
            return -merit(places.reshape(-1, *points_m.shape[:2], 2))

        how = {"vectorized": True, "updating": "deferred", "polish": False, "tol": 1e-3}
        found = differential_evolution(cost, self._bounds, maxiter=80, popsize=20, seed=rng, **how)
        positions_m, rotations = self._poses(found.x[:, None])
        return Pinhole(Pose(positions_m[0], rotations[0]), self._trained.fov_deg)

    def _poses(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bearing, elevation, distance_m, pan, tilt, roll = numbers
        outward = _direction(bearing, elevation)
        forward = -_direction(bearing, elevation + tilt)
        right = _direction(bearing + np.pi / 2, 0 * bearing)
        forward, right = _turned(forward, right, pan)
        right, down = _turned(right, np.cross(forward, right), roll)
        return self._centre_m + distance_m[:, None] * outward, np.stack([right, down, forward], -1)


def _direction(bearing_rad: np.ndarray, elevation_rad: np.ndarray) -> np.ndarray:
    level = np.cos(elevation_rad)
    parts = (level * np.cos(bearing_rad), level * np.sin(bearing_rad), np.sin(elevation_rad))
    return np.column_stack(parts)


def _turned(a: np.ndarray, b: np.ndarray, angle_rad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two axes, turned in their plane from the first towards the second."""
    c, s = np.cos(angle_rad)[:, None], np.sin(angle_rad)[:, None]
    return c * a + s * b, c * b - s * a
