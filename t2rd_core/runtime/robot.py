"""The `robot` part of a policy file: the arm, task and camera that the policy was trained for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from t2rd_core.runtime.limits import VelocityLimiter, YawLimiter

AXES = "xyz"
YAW, GRIPPER = "yaw", "gripper"  # entries of an action after its axes
TOOL_KEYPOINTS = 3  # the tip and the hand's ends; the goal's follow
Vector = tuple[float, ...]
# A gripper's entry must pass this to count, so that a policy in doubt does not make it flutter.
_GRIP_THRESHOLD = 0.3


@dataclass(frozen=True)
class Thing:
    """Something whose place a two-camera policy works out: the tool, the goal, then any object.

    Its keypoints are its centre and, for the wrist camera, the corners of a level rectangle.
    """

    name: str
    height_m: float  # of its keypoints as it stands on the table; the tool's are at its tip
    half_size_m: Vector  # of that rectangle, along x and y at a yaw of zero
    has_corners: bool = False
    symmetry: int = 0  # in how many ways it fits the tool within one turn; 0 is in any
    is_carried: bool = False

    @property
    def points_m(self) -> np.ndarray:
        """[K, 2]: the centre, then any corners, each two places from the opposite one."""
        signs = [(0, 0), *[(1, 1), (-1, 1), (-1, -1), (1, -1)] * self.has_corners]
        return np.multiply(signs, self.half_size_m)


@dataclass(frozen=True)
class Jaws:
    """A gripper, by its leading joint. Positions are that joint's, in metres or radians."""

    joint: str
    closed: float
    open: float
    holding: float  # on the task's object

    def opening(self, position: float) -> float:
        """From -1 (closed) to 1 (open)."""
        return min(1.0, max(-1.0, 2 * (position - self.closed) / (self.open - self.closed) - 1))


@dataclass(frozen=True)
class RobotSpec:
    """Positions are in the arm's base frame, with z measured from the table top.

    The tool is the point that the policy moves: between the fingertips, or the peg's tip.
    Orientations are quaternions with w last, as in ROS.
    """

    arm: str
    task: str
    joint_names: tuple[str, ...]
    control_rate_hz: float
    metres_per_action: float  # travel in one control period at an action of 1
    action_axes: str  # "xy" or "xyz"
    max_acceleration_m_s2: float
    workspace_min_m: Vector
    workspace_max_m: Vector
    start_min_m: Vector  # episodes start anywhere in this box
    start_max_m: Vector
    start_joint_positions_rad: Vector  # puts the tool at `start_position_m`
    flange_orientation_xyzw: Vector  # at a yaw of zero
    tool_offset_m: Vector  # from the flange, in the flange's frame
    goal_rgb: Vector  # 0 to 1
    camera_position_m: Vector  # of a wrist camera, with the tool at `start_position_m`
    camera_orientation_xyzw: Vector  # the optical frame: z forward, x right, y down
    camera_fov_deg: float  # of the square picture
    camera_on_wrist: bool = False
    table_height_m: float = 0.0  # z of the table top in the simulated arm's own base frame
    fingertips_m: Vector | None = None  # from the flange, without a peg
    base_frame: str | None = None  # these two only of an arm from the user's file
    flange_frame: str | None = None
    keypoint_names: tuple[str, ...] = ()  # the tool's tip first
    extra_actions: tuple[str, ...] = ()  # entries of the action after the axes: YAW, GRIPPER
    wrist_camera_position_m: Vector | None = None  # these three as above, of a second camera
    wrist_camera_orientation_xyzw: Vector | None = None
    wrist_camera_fov_deg: float | None = None
    max_yaw_rad: float = 0.0  # either way, about the base's z axis
    max_yaw_rate_rad_s: float = 0.0  # what an action of 1 asks for
    jaws: Jaws | None = None
    things: tuple[Thing, ...] = ()
    goal_radius_m: float = 0.0  # the tool, or a carried thing, is in the goal within this...
    goal_depth_m: float = 0.0  # ...and the tool so far below the goal's top, if nothing is carried

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> RobotSpec:
        """The inverse of `dataclasses.asdict`, also by way of JSON."""
        fields = _with_tuples(stored)
        fields["things"] = tuple(Thing(**_with_tuples(one)) for one in stored.get("things", ()))
        fields["jaws"] = Jaws(**stored["jaws"]) if stored.get("jaws") else None
        return cls(**fields)

    def __post_init__(self) -> None:
        if self.action_axes not in ("xy", "xyz"):
            raise ValueError(f"action_axes is {self.action_axes!r}, not 'xy' or 'xyz'")
        for name in ("control_rate_hz", "metres_per_action", "max_acceleration_m_s2"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} is {getattr(self, name)}, not a positive number")
        for name in ("workspace_min_m", "workspace_max_m", "start_min_m", "start_max_m"):
            corner = getattr(self, name)
            if len(corner) != 3 or not all(map(math.isfinite, corner)):
                raise ValueError(f"{name} is {corner}, not three finite numbers")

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
    def half_view(self) -> float:
        """How far the picture's edge lies from the optical axis, at a depth of 1."""
        return math.tan(math.radians(self.camera_fov_deg) / 2)

    @property
    def from_wrist(self) -> RobotSpec | None:
        """The same, with the second camera as its first. None if there is only one."""
        position_m, turn = self.wrist_camera_position_m, self.wrist_camera_orientation_xyzw
        if not (position_m and turn and self.wrist_camera_fov_deg):
            return None
        return replace(
            self,
            camera_position_m=position_m,
            camera_orientation_xyzw=turn,
            camera_fov_deg=self.wrist_camera_fov_deg,
            camera_on_wrist=True,
        )

    def in_camera_m(self, points_m: np.ndarray) -> np.ndarray:
        """[..., 3] points in the trained camera's optical frame."""
        *axis, w = self.camera_orientation_xyzw
        offsets_m = np.subtract(points_m, self.camera_position_m)
        twice = 2 * np.cross(offsets_m, axis)  # turning by the inverse of the camera's quaternion
        return offsets_m + w * twice + np.cross(twice, axis)

    def in_picture(self, points_m: np.ndarray) -> np.ndarray:
        """[..., 2] places as keypoints have them: x right, y down, the edges at -1 and 1."""
        optical_m = self.in_camera_m(points_m)
        return optical_m[..., :2] / (np.maximum(optical_m[..., 2:], 1e-3) * self.half_view)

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


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
