"""What adapting asks of the simulator's copy of the real cell."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.settings.scene import Scene

TOOL, GOAL = slice(0, 3), slice(3, None)  # of a policy's keypoints; any object's are in GOAL


class Images(NamedTuple):
    image: np.ndarray  # uint8 [N, H, W, 3]
    keypoints: np.ndarray  # [N, K, 2]
    in_view: np.ndarray  # [N, K]: 1, 0, or 0.5 where too little shows to say


class Layers(NamedTuple):
    """Images with their subject cut out, so that it can be laid over others."""

    image: np.ndarray
    keypoints: np.ndarray
    in_view: np.ndarray
    cutout: np.ndarray  # the subject's colours, already multiplied by `cover`
    cover: np.ndarray  # [N, H, W], from 0 to 1
    depth_m: np.ndarray  # [N, H, W], infinite beside the subject
    centres: np.ndarray  # [N, K, 2]: for each keypoint, the middle of the thing that it is of


class Twin(Protocol):
    scene: Scene
    urdf: str
    colours: list[tuple[tuple[float, ...], float]]  # of the goal and any object, with its width
    landmarks_m: np.ndarray  # [K, 3]: the tool's from its tip, then the goal's from its centre

    def tool_m(self, joints_rad: np.ndarray) -> np.ndarray:
        """Here and below, a gripper's opening may follow the joints."""
        ...

    def arm_depths_m(self, joints_rad: np.ndarray, view: Pinhole, side_px: int) -> np.ndarray:
        """Infinite beside the arm."""
        ...

    def jostled(self, view: Pinhole) -> Pinhole:
        """With a camera error such as training draws."""
        ...

    def free_pose_rad(self) -> np.ndarray: ...

    def arms(self, joints_rad: np.ndarray, view: Pinhole) -> Layers:
        """The arm in each of these poses."""
        ...

    def tables(self, count: int, view: Pinhole) -> Layers:
        """A goal, any object and clutter, with no arm."""
        ...

    def images(self, count: int, view: Pinhole) -> Images:
        """Free poses under all of the domain randomisation, as training has them."""
        ...
