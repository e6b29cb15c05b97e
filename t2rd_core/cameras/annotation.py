"""Draw what the policy found, and what it intends, on what it saw."""

from __future__ import annotations

import cv2
import numpy as np

from t2rd_core.cameras.perception import Decision
from t2rd_core.picking.window import Outline
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IN_VIEW, WRIST_IMAGE

SIDE_PX = 320
ARROW_RGB, POINTED_RGB = (0, 255, 0), (255, 0, 255)
TOOL_RGB, KEYPOINT_RGB, DOUBTED_RGB = (0, 255, 255), (255, 255, 0), (150, 150, 150)
_ARROW_S = 0.5  # the arrow ends where the tool would be after this long


def annotate(
    decision: Decision, robot: RobotSpec, caption: str, tool_position_m: np.ndarray | None = None
) -> np.ndarray:
    """The arrow is seen through the trained camera, and starts at the tool if that is known."""
    size_px = (SIDE_PX, SIDE_PX)
    canvas: np.ndarray = cv2.resize(decision.image, size_px, interpolation=cv2.INTER_NEAREST)
    if tool_position_m is None:
        tool_position_m = np.add(robot.workspace_min_m, robot.workspace_max_m) / 2
    tool_position_m = robot.tool_as_seen_m(tool_position_m)
    ends_m = np.array([tool_position_m, tool_position_m + decision.velocity_m_s * _ARROW_S])
    figures = "{:+.2f} {:+.2f} {:+.2f} m/s".format(*decision.velocity_m_s)
    figures *= bool(np.isfinite(decision.velocity_m_s).all())
    if decision.confidence is not None:
        figures += "  tool {:.2f} goal {:.2f}".format(*decision.confidence)
    for colour, thickness in (((0, 0, 0), 4), (ARROW_RGB, 2)):
        if np.isfinite(ends_m).all():
            tail_px, head_px = _pixels(robot.camera.pinhole.project(ends_m))
            cv2.arrowedLine(canvas, tail_px, head_px, colour, thickness, cv2.LINE_AA, 0, 0.25)
    _draw_keypoints(canvas, decision)
    for text, top_px in ((caption, 0), (figures, SIDE_PX - 20)):
        canvas[top_px : top_px + 20] //= 3
        cv2.putText(canvas, text, (4, top_px + 15), cv2.FONT_HERSHEY_SIMPLEX, 0.38, (255,) * 3)
    others = {
        name: cv2.resize(image, size_px, interpolation=cv2.INTER_NEAREST)
        for name, image in decision.other_images.items()
    }
    if decision.wrist_keypoints is not None and np.isfinite(decision.wrist_keypoints).all():
        for place_px in _pixels(decision.wrist_keypoints):
            cv2.circle(others[WRIST_IMAGE], place_px, 3, KEYPOINT_RGB, 1, cv2.LINE_AA)
    windows = [draw_outline(decision.outline)] if robot.fingers else []
    return np.hstack([canvas, *others.values(), *windows])


def draw_outline(outline: Outline | None) -> np.ndarray:
    """The window that pick-any last looked through, with the object that it found there."""
    if outline is None:
        return np.zeros((SIDE_PX, SIDE_PX, 3), np.uint8)
    canvas: np.ndarray = cv2.resize(outline.image, (SIDE_PX, SIDE_PX))
    mask = cv2.resize(outline.mask * np.float32(outline.is_found), (SIDE_PX, SIDE_PX)) > 0.5
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    for colour, thickness in (((0, 0, 0), 4), (ARROW_RGB, 2)):
        cv2.drawContours(canvas, contours, -1, colour, thickness, cv2.LINE_AA)
    cv2.drawMarker(canvas, (SIDE_PX // 2,) * 2, KEYPOINT_RGB, cv2.MARKER_CROSS, 12, 2)
    return canvas


def draw_pointed(canvas: np.ndarray, name: str, place: np.ndarray) -> None:
    """Marks a place in the first panel at which the user points."""
    if np.abs(place).max() <= 1:
        ((x, y),) = _pixels(place[None])
        for rgb, thickness in (((0, 0, 0), 3), (POINTED_RGB, 1)):
            cv2.drawMarker(canvas, (x, y), rgb, cv2.MARKER_TILTED_CROSS, 12, thickness)
            cv2.putText(canvas, name, (x + 9, y + 4), cv2.FONT_HERSHEY_SIMPLEX, 0.4, rgb, thickness)


def _draw_keypoints(canvas: np.ndarray, decision: Decision) -> None:
    """The tool's tip is the large ring, and it is grey while the policy doubts that it sees it."""
    if decision.keypoints is None or not np.isfinite(decision.keypoints).all():
        return
    tip_px, *others_px = _pixels(decision.keypoints)
    doubted = decision.confidence is not None and decision.confidence[0] < IN_VIEW
    rings = [(place_px, 4, KEYPOINT_RGB) for place_px in others_px]
    for place_px, radius_px, rgb in (*rings, (tip_px, 8, DOUBTED_RGB if doubted else TOOL_RGB)):
        cv2.circle(canvas, place_px, radius_px, (0, 0, 0), 4, cv2.LINE_AA)
        cv2.circle(canvas, place_px, radius_px, rgb, 2, cv2.LINE_AA)


def _pixels(places: np.ndarray) -> list[list[int]]:
    return ((places.clip(-3, 3) + 1) * SIDE_PX / 2 - 0.5).round().astype(int).tolist()
