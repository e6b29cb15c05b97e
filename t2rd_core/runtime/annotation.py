"""Draw what the policy intends on what it saw."""

from __future__ import annotations

import cv2
import numpy as np

from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.perception import Decision
from t2rd_core.runtime.robot import RobotSpec

SIDE_PX = 320
ARROW_RGB = (0, 255, 0)
_ARROW_S = 0.5  # the arrow ends where the tool would be after this long


def annotate(
    decision: Decision, robot: RobotSpec, caption: str, tool_position_m: np.ndarray | None = None
) -> np.ndarray:
    """The arrow is seen through the trained camera, and starts at the tool if that is known."""
    size_px = (SIDE_PX, SIDE_PX)
    picture: np.ndarray = cv2.resize(decision.image, size_px, interpolation=cv2.INTER_NEAREST)
    if tool_position_m is None:
        tool_position_m = np.add(robot.workspace_min_m, robot.workspace_max_m) / 2
    if robot.camera_on_wrist:  # it sees the tool in the same place wherever that is
        tool_position_m = robot.start_position_m
    ends_m = np.array([tool_position_m, tool_position_m + decision.velocity_m_s * _ARROW_S])
    speed = "{:+.2f} {:+.2f} {:+.2f} m/s".format(*decision.velocity_m_s)
    for colour, thickness in (((0, 0, 0), 4), (ARROW_RGB, 2)):
        if np.isfinite(ends_m).all():
            tail_px, head_px = _project_px(ends_m, robot)
            cv2.arrowedLine(picture, tail_px, head_px, colour, thickness, cv2.LINE_AA, 0, 0.25)
    for text, top_px in ((caption, 0), (speed, SIDE_PX - 20)):
        picture[top_px : top_px + 20] //= 3
        cv2.putText(picture, text, (4, top_px + 15), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3)
    return picture


def _project_px(points_m: np.ndarray, robot: RobotSpec) -> list[list[int]]:
    *axis, w = robot.camera_orientation_xyzw
    offsets_m = points_m - robot.camera_position_m
    twice = 2 * np.cross(offsets_m, axis)  # turning by the inverse of the camera's quaternion
    optical_m = offsets_m + w * twice + np.cross(twice, axis)
    pixels = optical_m @ Lens.ideal(SIDE_PX, SIDE_PX, robot.camera_fov_deg).matrix.T
    places_px = pixels[:, :2] / np.maximum(pixels[:, 2:], 1e-3)
    return places_px.clip(-SIDE_PX, 2 * SIDE_PX).round().astype(int).tolist()
