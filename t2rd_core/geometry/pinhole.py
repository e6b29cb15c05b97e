"""An ideal camera with a square image, as policies are trained with."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from t2rd_core.geometry.pose import Pose

_NEAREST_M = 0.01
_OVERHEAD_DEG = (60.0, 80.0)
LEAST_DOWNWARD = 0.05  # of a ray, so that one near the horizon meets a level plane somewhere


@dataclass(frozen=True)
class Pinhole:
    """A place in the image has x right and y down, with the image's edges at -1 and 1."""

    pose: Pose  # of the optical frame: z forward, x right, y down
    fov_deg: float

    @property
    def half_view(self) -> float:
        """How far the image's edge lies from the optical axis, at a depth of 1."""
        return math.tan(math.radians(self.fov_deg) / 2)

    @property
    def ray_matrix(self) -> np.ndarray:
        """[3, 3]: takes a place, with a 1 appended, to its ray."""
        return self.pose.rotation * (self.half_view, self.half_view, 1)

    def optical_m(self, points_m: ArrayLike) -> np.ndarray:
        """[..., 3] points in the optical frame."""
        return (np.asarray(points_m) - self.pose.position_m) @ self.pose.rotation

    def depths_m(self, points_m: ArrayLike) -> np.ndarray:
        return self.optical_m(points_m)[..., 2]

    def half_width_m(self, points_m: ArrayLike) -> np.ndarray:
        """Half of what the image spans at the depth of each point."""
        return self.depths_m(points_m) * self.half_view

    def project(self, points_m: ArrayLike) -> np.ndarray:
        """[..., 2] places. What lies behind the camera comes out far beyond the image's edge."""
        return self.places_of(self.optical_m(points_m))

    def places_of(self, optical_m: np.ndarray) -> np.ndarray:
        return optical_m[..., :2] / (optical_m[..., 2:].clip(_NEAREST_M) * self.half_view)

    def rays(self, places: np.ndarray) -> np.ndarray:
        """[..., 3] lines of sight along the base's axes, each as long as a depth of 1."""
        return places @ self.ray_matrix.T[:2] + self.ray_matrix.T[2]

    def unproject(self, places: np.ndarray, depths_m: np.ndarray) -> np.ndarray:
        return self.pose.position_m + self.rays(places) * depths_m[..., None]

    def slopes(self, places: np.ndarray) -> np.ndarray:
        """[..., 2]: how far each line of sight goes along x and y for each metre down."""
        rays = self.rays(places)
        return rays[..., :2] / np.maximum(-rays[..., 2:], LEAST_DOWNWARD)

    def on_plane_m(self, places: np.ndarray, height_m: float) -> np.ndarray:
        """[..., 2]: where the lines of sight meet the level plane at this height."""
        position_m = self.pose.position_m
        return position_m[:2] + (position_m[2] - height_m) * self.slopes(places)

    def misses_m(self, place: np.ndarray, points_m: ArrayLike) -> np.ndarray:
        """[..., 3]: from each point straight to the line of sight through `place`."""
        ray, offsets_m = self.rays(place), np.asarray(points_m) - self.pose.position_m
        return (offsets_m @ ray / (ray @ ray))[..., None] * ray - offsets_m

    def warp_like(self, other: Pinhole, point_m: np.ndarray) -> np.ndarray:
        """The homography of this one's rays after which it shows the point as `other` does.

        That also holds for all of the upright plane that passes through it and faces `other`.
        """
        away_m = other.pose.position_m - point_m
        tilt = np.interp(elevation_deg(away_m), _OVERHEAD_DEG, (0, 1))  # or it would be edge-on
        normal, moved_m = away_m * (1, 1, tilt), self.pose.position_m - other.pose.position_m
        shear = np.eye(3) + np.outer(moved_m, normal) / (normal @ away_m)
        return self.pose.rotation.T @ shear @ other.ray_matrix / (self.half_view, self.half_view, 1)


def elevation_deg(way_m: np.ndarray) -> float:
    return math.degrees(math.atan2(way_m[2], math.hypot(*way_m[:2])))
