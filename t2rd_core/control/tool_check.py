"""Compare where a policy sees the tool with where the arm's joints put it."""

from __future__ import annotations

import numpy as np

from t2rd_core.runtime.robot import RobotSpec


def seen_tool_error_m(
    robot: RobotSpec, keypoints: np.ndarray, tool_position_m: np.ndarray
) -> float:
    """How far the tool lies from the trained camera's line of sight through the first keypoint.

    It is large when the policy does not find the arm, and when the camera has been moved.
    """
    if robot.camera_on_wrist:  # it sees the tool in the same place wherever that is
        tool_position_m = robot.start_position_m
    sight = np.append(keypoints[0] * robot.half_view, 1.0)
    tool_m = robot.in_camera_m(tool_position_m)
    return float(np.linalg.norm(tool_m - sight * (tool_m @ sight) / (sight @ sight)))


def tool_should_be_in_view(robot: RobotSpec, tool_position_m: np.ndarray) -> bool:
    return robot.camera_on_wrist or bool(np.abs(robot.in_picture(tool_position_m)).max() < 1)
