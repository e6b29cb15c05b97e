"""What adapting asks of the simulator's copy of the real cell."""

from __future__ import annotations

from dataclasses import dataclass
from math import radians, tan
from typing import NamedTuple, Protocol

import numpy as np

from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.settings.scene import Scene

TOOL, GOAL = slice(0, 3), slice(3, None)  # of a policy's keypoints
_NEAREST_M = 0.01


@dataclass(frozen=True)
class View:
    """An ideal camera. Places in its square picture have the edges at -1 and 1."""

    pose: Pose
    fov_deg: float

    @classmethod
    def trained(cls, robot: RobotSpec) -> View:
        pose = Pose.of(robot.camera_position_m, robot.camera_orientation_xyzw)
        return cls(pose, robot.camera_fov_deg)

    @property
    def half_view(self) -> float:
        return tan(radians(self.fov_deg) / 2)

    def project(self, points_m: np.ndarray) -> np.ndarray:
        optical_m = (points_m - self.pose.position_m) @ self.pose.rotation
        return optical_m[..., :2] / (optical_m[..., 2:].clip(_NEAREST_M) * self.half_view)

    def unproject(self, places: np.ndarray, depths_m: np.ndarray) -> np.ndarray:
        rays = np.column_stack([places * self.half_view, np.ones(len(places))])
        return self.pose.position_m + (rays * depths_m[:, None]) @ self.pose.rotation.T

    def half_width_m(self, points_m: np.ndarray) -> np.ndarray:
        """Of the picture, at the depth of each point."""
        return (points_m - self.pose.position_m) @ self.pose.rotation[:, 2] * self.half_view


class Pictures(NamedTuple):
    image: np.ndarray  # uint8 [N, H, W, 3]
    keypoints: np.ndarray  # [N, K, 2]
    in_view: np.ndarray  # [N, K]: 1, 0, or 0.5 where too little shows to say


class Layers(NamedTuple):
    """Pictures with their subject cut out, so that it can be laid over others."""

    image: np.ndarray
    keypoints: np.ndarray
    in_view: np.ndarray
    cutout: np.ndarray  # the subject's colours, already multiplied by `cover`
    cover: np.ndarray  # [N, H, W], from 0 to 1
    depth_m: np.ndarray  # [N, H, W], infinite beside the subject


class Twin(Protocol):
    scene: Scene
    goal_width_m: float
    landmarks_m: np.ndarray  # [K, 3]: the tool's from its tip, then the goal's from its centre

    def skeleton_m(self, joints_rad: np.ndarray) -> np.ndarray:
        """Points inside the arm. The tool's keypoints come first."""
        ...

    def arm_depths_m(self, joints_rad: np.ndarray, view: View, side_px: int) -> np.ndarray:
        """Infinite beside the arm."""
        ...

    def jostled(self, view: View) -> View:
        """With a camera error such as training draws."""
        ...

    def free_pose_rad(self) -> np.ndarray: ...

    def arms(self, joints_rad: np.ndarray, view: View) -> Layers:
        """The arm in each of these poses."""
        ...

    def tables(self, count: int, view: View) -> Layers:
        """A goal and clutter, with no arm."""
        ...

    def pictures(self, count: int, view: View) -> Pictures:
        """Free poses under all of the domain randomisation, as training has them."""
        ...
