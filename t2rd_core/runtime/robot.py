"""The one description of a cell: its arm, its cameras, the things in it, and its goal.

The simulator writes it into the policy file, as `robot`, and everything else reads it from there.
The node moves an arm by these numbers, so docs/policy-file.md states the limits that they keep.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.limits import VelocityLimiter, YawLimiter

AXES = "xyz"
YAW, GRIPPER = "yaw", "gripper"  # entries of an action after its axes
TOOL_KEYPOINTS = 3  # the tip and the hand's ends; those of the other things follow
MAX_SPEED_M_S, MAX_YAW_RATE_RAD_S = 2.0, 3.0
STORED = ConfigDict(extra="forbid", allow_inf_nan=False)
# A gripper's entry must pass this to count, so that a policy in doubt does not make it flutter.
_GRIP_THRESHOLD = 0.3
_ROUNDING_M = 1e-6


def _of_length_1(quaternion: tuple[float, ...]) -> tuple[float, ...]:
    if abs(math.hypot(*quaternion) - 1) > 0.05:
        raise ValueError("it should be a quaternion of length 1")
    return quaternion


Metres = Annotated[float, Field(ge=-10, le=10)]
Point = Annotated[tuple[Metres, ...], Field(min_length=3, max_length=3)]
Quaternion = Annotated[
    tuple[float, ...], Field(min_length=4, max_length=4), AfterValidator(_of_length_1)
]
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, config=STORED)
class CameraSpec:
    """A camera on the wrist has this pose when the tool is at its start position."""

    name: str  # of the policy's input
    position_m: Point
    orientation_xyzw: Quaternion  # of the optical frame: z forward, x right, y down
    fov_deg: Annotated[float, Field(ge=1, lt=180)]  # of the square image
    on_wrist: bool = False

    @property
    def label(self) -> str:
        """Such as `wrist` for `wrist_image`. The first camera needs none."""
        return self.name.rpartition("_")[0]

    @property
    def topic_prefix(self) -> str:
        """Of its `image` and `camera_info` topics."""
        return self.label and f"{self.label}/"

    def blamed(self, problem: object) -> str:
        """The problem, with this camera's label if it has one."""
        return f"from the {self.label} camera, {problem}" if self.label else str(problem)

    @cached_property
    def pinhole(self) -> Pinhole:
        return Pinhole(Pose.of(self.position_m, self.orientation_xyzw), self.fov_deg)


@dataclass(frozen=True, config=STORED)
class Thing:
    """Something whose place a policy sees: the tool, the goal, or an object.

    The first camera finds its `keypoints`, which lie round its centre. A wrist camera that looks
    from close by finds its centre and, with `has_corners`, the corners of a level rectangle.
    """

    name: str
    height_m: Metres  # of its keypoints as it stands on the table; the tool's are at its tip
    half_size_m: Annotated[tuple[Metres, ...], Field(min_length=2, max_length=2)]  # at no yaw
    has_corners: bool = False
    symmetry: Annotated[int, Field(ge=0, le=360)] = 0  # ways to fit the tool in a turn; 0 is any
    is_carried: bool = False  # the task is to bring it to the goal
    keypoints: tuple[str, ...] = ()  # their names; without any, one keypoint has the thing's name

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        return self.keypoints or (self.name,)

    @property
    def points_m(self) -> np.ndarray:
        """[K, 2]: the centre, then any corners, each two places from the opposite one."""
        signs = [(0, 0), *[(1, 1), (-1, 1), (-1, -1), (1, -1)] * self.has_corners]
        return np.multiply(signs, self.half_size_m)


@dataclass(frozen=True, config=STORED)
class GoalCondition:
    """The task is done when the carried thing, or else the tool, is this near to the goal."""

    radius_m: Metres  # from the goal's upright axis
    depth_m: Metres = 0.0  # of the tool below the goal's top; with 0 its height does not matter


@dataclass(frozen=True, config=STORED)
class Jaws:
    """A gripper, by its leading joint. Positions are that joint's, in metres or radians."""

    joint: str
    closed: Metres
    open: Metres
    holding: Metres  # on the task's object

    def __post_init__(self) -> None:
        if self.closed == self.open:
            raise ValueError("closed and open must differ")

    def opening(self, position: float) -> float:
        """From -1 (closed) to 1 (open)."""
        return min(1.0, max(-1.0, 2 * (position - self.closed) / (self.open - self.closed) - 1))


@dataclass(frozen=True, config=STORED)
class RobotSpec:
    """Positions are in the arm's base frame, with z measured from the table top.

    The tool is the point that the policy moves: between the fingertips, or the peg's tip.
    Orientations are quaternions with w last, as in ROS.
    """

    task: str
    cameras: Annotated[tuple[CameraSpec, ...], Field(min_length=1)]
    things: Annotated[tuple[Thing, ...], Field(min_length=2)]  # the tool, the goal, any objects
    goal: GoalCondition | None  # None for a task whose success cannot be seen in those places
    goal_rgb: Annotated[tuple[Share, ...], Field(min_length=3, max_length=3)]

    arm: str
    joint_names: Annotated[tuple[str, ...], Field(min_length=1)]
    control_rate_hz: Annotated[float, Field(ge=1, le=1000)]
    metres_per_action: Annotated[float, Field(gt=0)]  # travel in one period at an action of 1
    action_axes: Literal["xy", "xyz"]
    max_acceleration_m_s2: Annotated[float, Field(gt=0, le=100)]
    workspace_min_m: Point
    workspace_max_m: Point
    start_min_m: Point  # episodes start anywhere in this box
    start_max_m: Point
    start_joint_positions_rad: tuple[Annotated[float, Field(ge=-100, le=100)], ...]
    flange_orientation_xyzw: Quaternion  # at a yaw of zero
    tool_offset_m: Point  # from the flange, in the flange's frame
    table_height_m: Metres = 0.0  # z of the table top in the simulated arm's own base frame
    fingertips_m: Point | None = None  # from the flange, without a peg
    base_frame: str | None = None  # these two only of an arm from the user's file
    flange_frame: str | None = None
    keypoint_names: tuple[str, ...] = ()  # of the first camera, the tool's tip first
    extra_actions: tuple[str, ...] = ()  # entries of the action after the axes: YAW, GRIPPER
    max_yaw_rad: Annotated[float, Field(ge=0, le=math.pi)] = 0.0  # either way, about the base's z
    max_yaw_rate_rad_s: Annotated[float, Field(ge=0, le=MAX_YAW_RATE_RAD_S)] = 0.0
    jaws: Jaws | None = None

    def __post_init__(self) -> None:
        if (speed_m_s := self.max_speed_m_s) > MAX_SPEED_M_S:
            raise ValueError(f"metres_per_action gives {speed_m_s:g} m/s, over {MAX_SPEED_M_S:g}")
        corners_m = (self.workspace_min_m, self.start_min_m, self.start_max_m, self.workspace_max_m)
        if (np.diff(corners_m, axis=0) < -_ROUNDING_M).any():
            raise ValueError("start_min_m to start_max_m is no box inside the workspace")
        names = self.joint_names
        if not len(set(names)) == len(names) == len(self.start_joint_positions_rad):
            raise ValueError("joint_names must name each of start_joint_positions_rad once")

    @property
    def camera(self) -> CameraSpec:
        """The first, which gives the input `image`."""
        return self.cameras[0]

    @property
    def wrist_camera(self) -> CameraSpec | None:
        """The one on the wrist that a cell may have beside its first."""
        return next((camera for camera in self.cameras[1:] if camera.on_wrist), None)

    @property
    def max_speed_m_s(self) -> float:
        return self.metres_per_action * self.control_rate_hz

    @property
    def start_position_m(self) -> np.ndarray:
        return (np.array(self.start_min_m) + np.array(self.start_max_m)) / 2

    @property
    def carried(self) -> Thing | None:
        """The object that the gripper is to move, if there is one."""
        return next((thing for thing in self.things if thing.is_carried), None)

    @property
    def held_length_m(self) -> float:
        """How far what the fingers hold throughout sticks out of them."""
        return math.dist(self.tool_offset_m, self.fingertips_m or self.tool_offset_m)

    @property
    def seated_depth_m(self) -> float:
        """How deep a held part must go into a fixture that the wrist camera measures, or else 0."""
        is_measured = self.wrist_camera and self.things[1].has_corners and self.held_length_m
        return self.goal.depth_m if self.goal and is_measured and not self.carried else 0.0

    def seen_offsets_m(self, keypoints: np.ndarray, tool_height_m: float) -> np.ndarray | None:
        """[T - 1, 2]: from the tool to each other thing. A camera error moves both, and cancels.

        None if the policy lacks the keypoints of a thing.
        """
        seen, pinhole = dict(zip(self.keypoint_names, keypoints, strict=False)), self.camera.pinhole
        raised_m = (tool_height_m - self.start_position_m[2]) * self.camera.on_wrist
        places_m = []
        for thing in self.things[1:]:
            if not seen.keys() >= set(thing.keypoint_names):
                return None
            own = np.array([seen[name] for name in thing.keypoint_names])
            places_m.append(pinhole.on_plane_m(own, thing.height_m - raised_m).mean(axis=0))
        return places_m - pinhole.on_plane_m(keypoints[0], tool_height_m - raised_m)

    def tool_as_seen_m(self, tool_m: np.ndarray) -> np.ndarray:
        """For the first camera's pinhole. From the wrist, the tool is always where it started."""
        if not self.camera.on_wrist:
            return tool_m
        return np.broadcast_to(self.start_position_m, np.shape(tool_m))

    def tool_misses_m(self, keypoints: np.ndarray, tool_m: np.ndarray) -> np.ndarray:
        """[..., 3]: from the tool, by the joints, to the line of sight on which the policy sees it.

        It is long when the policy does not find the arm, and when the camera has been moved.
        """
        return self.camera.pinhole.misses_m(keypoints[0], self.tool_as_seen_m(tool_m))

    def seen_tool_error_m(self, keypoints: np.ndarray, tool_m: np.ndarray) -> float:
        return math.hypot(*self.tool_misses_m(keypoints, tool_m))

    def has_tool_in_view(self, tool_m: np.ndarray) -> bool:
        return self.camera.on_wrist or bool(np.abs(self.camera.pinhole.project(tool_m)).max() < 1)

    def with_camera(self, view: Pinhole) -> RobotSpec:
        """The same cell, seen by a first camera that stands there."""
        pose = (tuple(view.pose.position_m), tuple(view.pose.orientation_xyzw))
        camera = CameraSpec(self.camera.name, *pose, view.fov_deg)
        return replace(self, cameras=(camera, *self.cameras[1:]))

    def velocity_m_s(self, action: np.ndarray) -> np.ndarray:
        """The [x, y, z] velocity that an action asks for; zero on axes it does not control."""
        velocity, axes = np.zeros(len(AXES)), len(self.action_axes)
        velocity[:axes] = np.clip(action[:axes] if self.extra_actions else action, -1.0, 1.0)
        return velocity * self.max_speed_m_s

    def yaw_rate_rad_s(self, action: np.ndarray) -> float:
        return float(np.clip(self._entry(action, YAW), -1.0, 1.0)) * self.max_yaw_rate_rad_s

    def opens(self, action: np.ndarray) -> bool | None:
        """Whether an action opens the gripper or closes it. None leaves it as it is."""
        entry = self._entry(action, GRIPPER)
        return entry > 0 if abs(entry) > _GRIP_THRESHOLD else None

    def _entry(self, action: np.ndarray, name: str) -> float:
        if name not in self.extra_actions:
            return 0.0
        return float(action[len(self.action_axes) + self.extra_actions.index(name)])

    def yaw_limiter(self) -> YawLimiter:
        return YawLimiter(self.max_yaw_rate_rad_s, self.max_yaw_rad)

    def limiter(self) -> VelocityLimiter:
        return VelocityLimiter(
            self.max_speed_m_s,
            self.max_acceleration_m_s2,
            self.workspace_min_m,
            self.workspace_max_m,
        )
