"""Where the goal and the objects were last seen, for as long as the arm hides them.

From the side or from high up, the hand covers the goal just as it arrives there.
"""

from __future__ import annotations

import numpy as np

from t2rd_core.runtime.robot import TOOL_KEYPOINTS, RobotSpec
from t2rd_core.runtime.spec import IN_VIEW

_CLEARLY_SEEN = 0.95
# As shares of the distance from the arm's base to the middle of its workspace.
_HAND_RADIUS, _ARM_RADIUS, _WRIST_HEIGHT, _ELBOW_HEIGHT = 0.11, 0.16, 0.3, 0.75
_ALONG = np.linspace(0, 1, 8)[:, None]


class KeypointMemory:
    """Anything else that hides a keypoint, such as a person, still makes the policy lose it."""

    def __init__(self, count: int) -> None:
        self._places = np.full((count, 2), np.nan)
        self.hidden = np.zeros((count, 3), np.float32)  # the policy's next `hidden_keypoints`

    def note(
        self,
        robot: RobotSpec,
        keypoints: np.ndarray,
        confidence: np.ndarray,
        tool_m: np.ndarray | None,
    ) -> None:
        is_seen = confidence >= _CLEARLY_SEEN
        self._places[is_seen] = keypoints[is_seen]
        self._places[:TOOL_KEYPOINTS] = np.nan
        is_hidden = _is_behind_arm(robot, self._places, keypoints, tool_m)
        self._places[~is_hidden & (confidence < IN_VIEW)] = np.nan  # it has been taken away
        self.hidden = np.column_stack([np.nan_to_num(self._places), is_hidden]).astype(np.float32)

    def forget(self, keypoints: slice = slice(None)) -> None:
        self._places[keypoints], self.hidden[keypoints] = np.nan, 0


def _is_behind_arm(
    robot: RobotSpec, places: np.ndarray, keypoints: np.ndarray, tool_m: np.ndarray | None
) -> np.ndarray:
    """The arm is taken for a chain of balls: along the hand, up from it, and over to the base."""
    pinhole, reach_m = robot.camera.pinhole, float(np.hypot(*robot.middle_m[:2]))
    height_m = (robot.start_position_m if tool_m is None else tool_m)[2]
    tip_m = np.append(pinhole.on_plane_m(keypoints[0], height_m), height_m)
    wrist_m = tip_m + (0, 0, robot.held_length_m + _WRIST_HEIGHT * reach_m)
    elbow_m = tip_m + (0, 0, _ELBOW_HEIGHT * reach_m)
    arm_m = np.vstack([_between(wrist_m, elbow_m), _between(elbow_m, elbow_m * (0, 0, 1))])
    hand = _between(*keypoints[1:TOOL_KEYPOINTS])
    if robot.held_length_m:
        hand = np.vstack([hand, _between(keypoints[0], hand.mean(0))])
    centres = np.vstack([hand, pinhole.project(arm_m)])
    radii = np.append(
        np.full(len(hand), _HAND_RADIUS / pinhole.half_width_m(tip_m)),
        _ARM_RADIUS / pinhole.half_width_m(arm_m),
    )
    return (np.linalg.norm(places[:, None] - centres, axis=2) < radii * reach_m).any(axis=1)


def _between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return start + _ALONG * (end - start)
