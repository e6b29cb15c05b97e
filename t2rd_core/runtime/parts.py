"""The parts that a cell's description is made of: its cameras, its objects and its gripper."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose

STORED = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def _of_length_1(quaternion: tuple[float, ...]) -> tuple[float, ...]:
    if abs(math.hypot(*quaternion) - 1) > 0.05:
        raise ValueError("it should be a quaternion of length 1")
    return quaternion


Metres = Annotated[float, Field(ge=-10, le=10)]
Point = Annotated[tuple[Metres, ...], Field(min_length=3, max_length=3)]
Quaternion = Annotated[
    tuple[float, ...], Field(min_length=4, max_length=4), AfterValidator(_of_length_1)
]
Span = Annotated[tuple[Metres, ...], Field(min_length=2, max_length=2)]
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, config=STORED)
class CameraSpec:
    """One camera. A wrist camera has this pose when the tool is at its start position."""

    name: str
    """The name of the policy's input that this camera feeds."""
    position_m: Point
    """The position of the optical centre."""
    orientation_xyzw: Quaternion
    """The orientation of the optical frame, whose z points forward, x right and y down."""
    fov_deg: Annotated[float, Field(ge=1, lt=180)]
    """The field of view of the square image."""
    on_wrist: bool = False
    """Whether the camera moves with the tool."""

    @property
    def label(self) -> str:
        """A short name, such as `wrist` for `wrist_image`. The first camera's is empty."""
        return self.name.rpartition("_")[0]

    @property
    def topic_prefix(self) -> str:
        """The prefix of this camera's `image` and `camera_info` topics."""
        return self.label and f"{self.label}/"

    def blamed(self, problem: object) -> str:
        """The problem, with this camera's label if it has one."""
        return f"from the {self.label} camera, {problem}" if self.label else str(problem)

    @cached_property
    def pinhole(self) -> Pinhole:
        return Pinhole(Pose.of(self.position_m, self.orientation_xyzw), self.fov_deg)


@dataclass(frozen=True, config=STORED)
class Thing:
    """Something whose position a policy sees: the tool, the goal or an object.

    The first camera finds its `keypoints`, which lie around its centre. A wrist camera that looks
    from close by finds its centre and, with `has_corners`, the corners of a level rectangle.
    """

    name: str
    """The name of the tool, the goal or the object."""
    height_m: Metres
    """The height of its keypoints as it stands on the table. The tool's keypoints are at its
    tip."""
    half_size_m: Span
    """Half of its size along x and y, at a yaw of zero."""
    has_corners: bool = False
    """Whether the wrist camera also finds its four corners."""
    symmetry: Annotated[int, Field(ge=0, le=360)] = 0
    """The number of yaws in a full turn at which the tool fits it. With 0, any yaw fits."""
    is_carried: bool = False
    """Whether the task is to bring this object to the goal."""
    keypoints: tuple[str, ...] = ()
    """The names of its keypoints. If there are none, one keypoint has its own name."""
    size_tolerance: Share = 0.0
    """The share by which the real one may be larger or smaller. The wrist camera measures it."""
    holds_several: bool = False
    """Whether it is a container that may hold objects already. The policy ignores those, and the
    wrist camera also finds a free spot in it, and its contents."""

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        return self.keypoints or (self.name,)

    @property
    def is_found_by_corners(self) -> bool:
        """The first camera finds the four corners of its top, and not its centre."""
        return len(self.keypoints) == 4

    @property
    def points_m(self) -> np.ndarray:
        """[K, 2]: the centre, then any corners, each two places from the opposite one.

        A container's free spot and contents follow its centre, and have no fixed place.
        """
        centres = [(0, 0)] * (3 if self.holds_several else 1)
        signs = [*centres, *[(1, 1), (-1, 1), (-1, -1), (1, -1)] * self.has_corners]
        return np.multiply(signs, self.half_size_m)


@dataclass(frozen=True, config=STORED)
class GoalCondition:
    """The task is done when the carried object, or else the tool, is this close to the goal."""

    radius_m: Metres
    """The largest distance from the goal's vertical axis."""
    depth_m: Metres = 0.0
    """How far the tool must be below the top of the goal. With 0, its height does not matter."""


@dataclass(frozen=True, config=STORED)
class Jaws:
    """A gripper, described by the positions of its leading joint in metres or radians."""

    joint: str
    """The name of the leading joint."""
    closed: Metres
    """The joint's position when the gripper is closed."""
    open: Metres
    """The joint's position when the gripper is open. It must differ from `closed`."""
    holding: Metres
    """The joint's position when the gripper holds the task's object."""

    def __post_init__(self) -> None:
        if self.closed == self.open:
            raise ValueError("closed and open must differ")

    def opening(self, position: float) -> float:
        """The opening at this joint position, from -1 (closed) to 1 (open)."""
        return min(1.0, max(-1.0, 2 * (position - self.closed) / (self.open - self.closed) - 1))


@dataclass(frozen=True, config=STORED)
class Fingers:
    """The open fingers, from the tool's tip. At a yaw of zero they close along the base's y."""

    inner_m: Span
    """The y of the two faces that grip."""
    outer_m: Span
    """The y of the fingers' backs."""
    meet_m: Metres
    """The y at which they meet, which is off the middle if one jaw is fixed."""
    half_width_m: Metres
    """Half of their size along x."""
    overhang_m: Metres
    """How far they reach below the tool's tip."""
    yaws_rad: Span = (-math.pi / 2, math.pi / 2)
    """The least and the greatest yaw at which they may grasp, within `max_yaw_rad`."""

    @property
    def gap_m(self) -> float:
        return self.inner_m[1] - self.inner_m[0]
