"""How pick moves and sees near a bowl in which two objects may lie on each other.

No camera tells whether they do. A pile that is pushed aside topples and wedges under the hand, too
softly for the joints to show. One that is met from straight above is felt.
"""

from __future__ import annotations

import math

import numpy as np

from t2rd_core.geometry.pose import about_z
from t2rd_core.runtime.robot import RobotSpec

_SPARE_M, _AT_HEIGHT_M = 0.014, (0.002, 0.008)
_CROSSING_SHARES, _RISING_PER_S = (0.04, 0.3), 8.0  # the first of the top speed
_REACH = np.array([0.6, 1.6])  # of an object's width, beyond the bowl: wholly near, and not at all


def over_pile_m(robot: RobotSpec) -> float:
    """How high the tool carries an object over two others. Zero if it need not, or cannot."""
    if not (robot.carried and robot.things[1].holds_several):
        return 0.0
    height_m = robot.workspace_min_m[2] + 2 * robot.carried.height_m + _SPARE_M
    return height_m if height_m < robot.workspace_max_m[2] else 0.0


def nearness_to_pile(robot: RobotSpec, tool_m: np.ndarray, bowl_m: np.ndarray) -> float:
    """From 0 to 1."""
    _, bowl, thing = robot.things
    radii_m = bowl.half_size_m[0] + 2 * max(thing.half_size_m) * _REACH
    return float(np.interp(math.dist(tool_m[:2], bowl_m), radii_m, (1.0, 0.0)))


def on_others_m(robot: RobotSpec, offsets_m: np.ndarray, height_m: float, yaw_rad: float) -> float:
    """How far from the bowl's axis the object is, if it can only lie on others. Else infinity.

    The policy takes it to stand on the table, so a higher one seems further from the wrist camera.
    """
    if (wrist := robot.wrist_camera) is None or not robot.things[1].holds_several:
        return math.inf
    (_, bowl, thing), (bowl_m, seen_m) = robot.things, offsets_m
    if math.dist(seen_m, bowl_m) > bowl.half_size_m[0] + min(thing.half_size_m) / 2:
        return math.inf  # it may well stand beside the bowl
    camera_m = about_z(yaw_rad) @ (wrist.position_m - robot.start_position_m) + (0, 0, height_m)
    nearer = min(thing.height_m / max(camera_m[2] - thing.height_m, 1e-3), 1.0)
    return math.dist(seen_m + nearer * (camera_m[:2] - seen_m), bowl_m)


def past_pile_m_s(
    robot: RobotSpec, height_m: float, desired_m_s: np.ndarray, holds: bool
) -> np.ndarray:
    """Across above it, or else straight up, or straight down to let go."""
    below_m, shares = over_pile_m(robot) - height_m, desired_m_s / robot.max_speed_m_s
    least_m_s = -math.inf if holds else 0.0
    if math.hypot(*shares[:2]) > np.clip(-shares[2], *_CROSSING_SHARES):
        least_m_s = _RISING_PER_S * below_m
    across_m_s = desired_m_s[:2] * np.interp(below_m, _AT_HEIGHT_M, (1.0, 0.0))
    return np.append(across_m_s, max(desired_m_s[2], least_m_s))
