"""The one description of a cell: its arm, its cameras, the objects in it, and its goal.

The simulator writes it into the policy file, as `robot`, and everything else reads it from there.
The node moves an arm by these numbers, so every one of them has limits.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose, about_z
from t2rd_core.runtime.limits import VelocityLimiter, YawLimiter
from t2rd_core.runtime.parts import (
    STORED,
    CameraSpec,
    Fingers,
    GoalCondition,
    Jaws,
    Metres,
    Point,
    Quaternion,
    Share,
    Thing,
)

AXES = "xyz"
YAW, GRIPPER = "yaw", "gripper"  # entries of an action after its axes
TOOL_KEYPOINTS = 3  # the tip and the hand's ends; those of the other things follow
CAMERA = "camera"  # the policy's input that says where the first camera is
MAX_SPEED_M_S, MAX_YAW_RATE_RAD_S = 2.0, 3.0
PALM_ABOVE_TIP_M = 0.036  # of the Franka Hand, whose fingers are as short as any
# A gripper's entry must pass this to count, so that a policy in doubt does not make it flutter.
_GRIP_THRESHOLD = 0.3
_ROUNDING_M = 1e-6
# A view shows this share of the workspace's width, up to this share of it above its top.
_VIEWED_SHARE, _VIEWED_HEADROOM = 0.84, 0.15
_LEAST_VIEWED_HALF_M = 0.1  # a small arm's hand and goal stick far out of its workspace


@dataclass(frozen=True, config=STORED)
class RobotSpec:
    """The cell that a policy was trained in.

    Positions are in the arm's base frame, with z measured from the table top. The tool is the point
    that the policy moves, between the fingertips or at the peg's tip. Orientations are quaternions
    with w last, as in ROS, and their length must be within 5% of 1.
    """

    task: str
    """The name of the task."""
    cameras: Annotated[tuple[CameraSpec, ...], Field(min_length=1)]
    """One camera for each image input. The first gives the input `image`."""
    things: Annotated[tuple[Thing, ...], Field(min_length=2)]
    """The tool, the goal and any objects, in that order."""
    goal: GoalCondition | None
    """The condition for having arrived. It is null if success cannot be seen from those
    positions."""
    goal_rgb: Annotated[tuple[Share, ...], Field(min_length=3, max_length=3)]
    """The colour of the goal."""

    arm: str
    """The kind of arm, such as `franka_panda`."""
    joint_names: Annotated[tuple[str, ...], Field(min_length=1)]
    """The arm's joints, starting at the base. Each is named once."""
    control_rate_hz: Annotated[float, Field(ge=1, le=1000)]
    """How many actions the policy gives in a second."""
    metres_per_action: Annotated[float, Field(gt=0)]
    """The tool's travel in one period at an action of 1. Multiplied by `control_rate_hz`, it must
    not exceed 2 m/s."""
    action_axes: Literal["xy", "xyz"]
    """The axes along which the policy moves the tool."""
    max_acceleration_m_s2: Annotated[float, Field(gt=0, le=100)]
    """The largest acceleration of the tool."""
    workspace_min_m: Point
    """The lower corner of the box in which the tool may move."""
    workspace_max_m: Point
    """The upper corner of the box in which the tool may move."""
    start_min_m: Point
    """The lower corner of the box in which episodes start. That box must lie inside the
    workspace."""
    start_max_m: Point
    """The upper corner of the box in which episodes start."""
    start_joint_positions_rad: tuple[Annotated[float, Field(ge=-100, le=100)], ...]
    """The start pose, with one position for each of `joint_names`."""
    flange_orientation_xyzw: Quaternion
    """The orientation of the flange at a yaw of zero."""
    tool_offset_m: Point
    """The position of the tool in the flange's frame."""
    table_height_m: Metres = 0.0
    """The height of the table top in the simulated arm's own base frame."""
    fingertips_m: Point | None = None
    """The position of the fingertips in the flange's frame, without anything that they hold."""
    hand_ends_m: Annotated[tuple[Point, ...], Field(min_length=2, max_length=2)] | None = None
    """The positions of the hand's two keypoints in the flange's frame."""
    base_frame: str | None = None
    """The base link, unless the arm is the built-in Panda."""
    flange_frame: str | None = None
    """The link that carries the tool, unless the arm is the built-in Panda."""
    keypoint_names: tuple[str, ...] = ()
    """The names of the first camera's keypoints, starting with the tool's tip."""
    extra_actions: tuple[str, ...] = ()
    """The entries of the action that follow the axes, which may be `yaw` and `gripper`."""
    max_yaw_rad: Annotated[float, Field(ge=0, le=math.pi)] = 0.0
    """How far the tool may turn either way about the base's z axis."""
    max_yaw_rate_rad_s: Annotated[float, Field(ge=0, le=MAX_YAW_RATE_RAD_S)] = 0.0
    """The tool's yaw rate at an action of 1."""
    jaws: Jaws | None = None
    """The gripper, if the policy moves one."""
    height_tolerance_m: Annotated[float, Field(ge=0, le=0.1)] = 0.0
    """How much higher or lower than stated the goal may stand. The wrist camera measures it."""
    fingers: Fingers | None = None
    """The gripper's shape, if the policy chooses grasps for objects that are pointed at."""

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
        """The first camera, which gives the input `image`."""
        return self.cameras[0]

    @property
    def expected_rgb(self) -> tuple[float, ...] | None:
        """A colour that the scene should show. What pick-any is pointed at may have any."""
        return None if self.fingers else self.goal_rgb

    @property
    def wrist_camera(self) -> CameraSpec | None:
        """The second camera, on the wrist, if the cell has one."""
        return next((camera for camera in self.cameras[1:] if camera.on_wrist), None)

    @property
    def max_speed_m_s(self) -> float:
        return self.metres_per_action * self.control_rate_hz

    @property
    def start_position_m(self) -> np.ndarray:
        return (np.array(self.start_min_m) + np.array(self.start_max_m)) / 2

    @property
    def middle_m(self) -> np.ndarray:
        """Of the workspace."""
        return (np.array(self.workspace_min_m) + np.array(self.workspace_max_m)) / 2

    @property
    def carried(self) -> Thing | None:
        """The object that the gripper is to move, if there is one."""
        return next((thing for thing in self.things if thing.is_carried), None)

    @property
    def held_length_m(self) -> float:
        """How far the held peg or part sticks out beyond the fingertips."""
        return math.dist(self.tool_offset_m, self.fingertips_m or self.tool_offset_m)

    @property
    def seated_depth_m(self) -> float:
        """How deep a held part must go into a fixture that the wrist camera measures, or else 0."""
        is_measured = self.wrist_camera and self.things[1].has_corners and self.held_length_m
        return self.goal.depth_m if self.goal and is_measured and not self.carried else 0.0

    def seen_offsets_m(self, keypoints: np.ndarray, tool_height_m: float) -> np.ndarray | None:
        """The [T - 1, 2] offsets from the tool to the goal and to each object.

        An error of the camera moves both ends of an offset, and so largely cancels. The result is
        None if the policy lacks some of the keypoints.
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

    def hand_keypoints_m(self, yaw_rad: float = 0.0) -> np.ndarray:
        """[3, 3]: the tip and both ends of the upright hand, from the tip."""
        upright = about_z(yaw_rad) @ Pose.of((0, 0, 0), self.flange_orientation_xyzw).rotation
        points_m = np.vstack([self.tool_offset_m, self.hand_ends_m or np.zeros((2, 3))])
        return np.asarray((points_m - self.tool_offset_m) @ upright.T)

    def tool_as_seen_m(self, tool_m: np.ndarray) -> np.ndarray:
        """The tool's position for the first camera. To a wrist camera, the tool never moves."""
        if not self.camera.on_wrist:
            return tool_m
        return np.broadcast_to(self.start_position_m, np.shape(tool_m))

    def tool_misses_m(self, keypoints: np.ndarray, tool_m: np.ndarray) -> np.ndarray:
        """The [..., 3] vector from the measured tool to the ray on which the policy sees it.

        It is long when the policy does not find the arm, and when the camera has been moved.
        """
        return self.camera.pinhole.misses_m(keypoints[0], self.tool_as_seen_m(tool_m))

    def seen_tool_error_m(self, keypoints: np.ndarray, tool_m: np.ndarray) -> float:
        return math.hypot(*self.tool_misses_m(keypoints, tool_m))

    def has_tool_in_view(self, tool_m: np.ndarray) -> bool:
        return self.camera.on_wrist or bool(np.abs(self.camera.pinhole.project(tool_m)).max() < 1)

    def with_camera(self, view: Pinhole) -> RobotSpec:
        """The same cell, with its first camera replaced by this view."""
        pose = (tuple(view.pose.position_m), tuple(view.pose.orientation_xyzw))
        camera = CameraSpec(self.camera.name, *pose, view.fov_deg)
        return replace(self, cameras=(camera, *self.cameras[1:]))

    def camera_inputs(self) -> dict[str, np.ndarray]:
        """`camera` and `wrist_camera`: a ray matrix, transposed, above the camera's position.

        A wrist camera's position is taken from the tool's tip, at a yaw of zero.
        """
        inputs = {}
        for camera in self.cameras:
            position_m = camera.position_m - camera.on_wrist * self.start_position_m
            rows = np.vstack([camera.pinhole.ray_matrix.T, position_m])
            inputs[f"{camera.label}_{CAMERA}".lstrip("_")] = rows.astype(np.float32)
        return inputs

    def view_from(self, position_m: np.ndarray) -> Pinhole:
        """The level camera at this position whose image the workspace just fills."""
        half_m = _VIEWED_SHARE * (self.workspace_max_m - self.middle_m)[:2]
        half_m = half_m.clip(min=_LEAST_VIEWED_HALF_M)
        top_m = self.workspace_max_m[2] + 2 * _VIEWED_HEADROOM * half_m.max()
        corners_m = np.array(list(product(*zip(-half_m, half_m, strict=True), (0, top_m))))
        corners_m[:, :2] += self.middle_m[:2]
        ahead_m = self.middle_m - position_m
        for _ in range(3):
            square = Pinhole(Pose.level(position_m, position_m + ahead_m), 90.0)
            places = square.project(corners_m)
            ahead_m = square.rays((places.min(0) + places.max(0)) / 2)
        return Pinhole(square.pose, math.degrees(2 * math.atan(np.abs(places).max())))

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
