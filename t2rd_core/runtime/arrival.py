"""Whether the tool is at its goal, from where the policy sees the two."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.metadata import PolicyInfo
from t2rd_core.runtime.robot import RobotSpec

_REACHED_M = 0.03
_WALL_M = 0.01
# A policy file stores only what its scene changed.
DEFAULT_BOX = {"box_opening_m": 0.08, "box_height_m": 0.06}


@dataclass(frozen=True)
class Goal:
    """The goal's keypoints are the last `points`, and lie round its centre at `height_m`."""

    robot: RobotSpec
    points: int
    height_m: float
    radius_m: float
    tool_below_m: float = math.inf

    @classmethod
    def of(cls, info: PolicyInfo) -> Goal | None:
        """None for a task whose success the node does not know."""
        robot = info.robot
        if robot is None or robot.task not in ("reach", "peg"):
            return None
        if robot.task == "reach":
            return cls(robot, 1, 0.0, _REACHED_M)
        box = DEFAULT_BOX | info.env_settings.get("scene", {})
        opening_m, rim_m = box["box_opening_m"], box["box_height_m"]
        # A peg that is this low is either in the box or beside it, and the wall parts the two.
        return cls(robot, 4, rim_m, (opening_m + _WALL_M) / 2, rim_m * 2 / 3)

    def offset_m(self, keypoints: np.ndarray, tool_height_m: float) -> np.ndarray:
        """The tool's place from the goal's. An error of the camera moves both, and cancels."""
        robot = self.robot
        camera = Pose.of(robot.camera_position_m, robot.camera_orientation_xyzw)
        camera_height_m = camera.position_m[2]
        if robot.camera_on_wrist:
            camera_height_m += tool_height_m - robot.start_position_m[2]
        seen = np.vstack([keypoints[:1], keypoints[-self.points :]])
        rays = np.column_stack([seen * robot.half_view, np.ones(len(seen))]) @ camera.rotation.T
        heights_m = np.array([tool_height_m, *[self.height_m] * self.points])
        places_m = rays[:, :2] * ((heights_m - camera_height_m) / rays[:, 2])[:, None]
        return np.append(places_m[0] - places_m[1:].mean(axis=0), tool_height_m)

    def is_reached(self, offset_m: np.ndarray) -> bool:
        return math.hypot(*offset_m[:2]) < self.radius_m and bool(offset_m[2] < self.tool_below_m)


def judge_things(
    robot: RobotSpec, offsets_m: np.ndarray, tool_height_m: float
) -> tuple[bool, str, dict[str, float]]:
    """Whether a policy with `things` is done, in words, and the figures behind that."""
    carried = [index for index, thing in enumerate(robot.things[1:]) if thing.is_carried]
    distance_m = math.dist(offsets_m[0], offsets_m[carried[0]] if carried else (0, 0))
    figures = {"goal_distance_m": distance_m, "tool_height_m": tool_height_m}
    is_near, place = distance_m < robot.goal_radius_m, f"{1000 * distance_m:.0f} mm from the goal's"
    if carried:
        return is_near, f"the {robot.things[1 + carried[0]].name} is {place} centre", figures
    depth_m = robot.things[1].height_m - tool_height_m
    height = f"{1000 * abs(depth_m):.0f} mm {'below' if depth_m > 0 else 'above'} its top"
    return is_near and depth_m > robot.goal_depth_m, f"came to rest {place} axis, {height}", figures
