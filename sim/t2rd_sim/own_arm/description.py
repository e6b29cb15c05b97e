"""A robot as its file describes it, in terms that URDF and MJCF share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np
from trimesh import Trimesh

Colour = tuple[float, ...]
PLAIN_RGB = (0.8, 0.8, 0.8)


@dataclass(frozen=True)
class Joint:
    """It acts at its link's origin."""

    name: str
    kind: str  # "revolute", "prismatic", or what else the file calls it
    axis: np.ndarray  # in its link's frame
    lower: float = -inf  # rad, or m for a prismatic joint
    upper: float = inf
    speed_per_s: float = 0.0  # 0 is unknown


@dataclass(frozen=True)
class Shape:
    mesh: Trimesh  # in its link's frame
    rgb: Colour


@dataclass(frozen=True)
class Link:
    parent: str | None
    placement: np.ndarray  # [4, 4], in the parent's frame with the joint at zero
    joint: Joint | None = None  # None if it is fixed to its parent


@dataclass(frozen=True)
class Description:
    name: str
    links: dict[str, Link]
    base_frame: str  # unless the user names another
    # Reading meshes is slow, so it waits until the frames have been checked. Also gives notices.
    read_shapes: Callable[[], tuple[dict[str, list[Shape]], list[str]]]

    def way_to(self, link: str) -> list[str]:
        """The links from the root to this one."""
        parent = self.links[link].parent
        return [link] if parent is None else [*self.way_to(parent), link]

    def pose_at_zero(self, link: str) -> np.ndarray:
        """[4, 4], in the root's frame."""
        pose = np.eye(4)
        for name in self.way_to(link):
            pose = pose @ self.links[name].placement
        return pose
