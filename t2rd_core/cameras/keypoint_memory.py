"""Where the goal and the objects were last seen, for as long as the arm hides them.

From the side or from high up, the hand covers the goal just as it arrives there. A detector that
is unsure is also believed if it finds a thing just where that is known to be.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from t2rd_core.runtime.robot import TOOL_KEYPOINTS, RobotSpec
from t2rd_core.runtime.spec import IN_VIEW

_SEEN, _SEEN_BESIDE_THE_ARM = 0.5, 0.95  # a keypoint that is partly covered is often misplaced
_FAINT, _SAME_PLACE, _NEAR_TOOL_M = 0.08, 0.035, 0.025  # the second is of half the image's side
_FAINT_BESIDE_THE_ARM = 0.02
_CLEAR = 0.8  # from here on a keypoint needs no help, so its loss shows in the very next frame
_PART_OF_IT = 0.11  # a covered keypoint that shifts by less has found the part that still shows
_SAME_CORNER = 0.07  # of a box
_OF_SIDE = 0.25  # how far the seen distance of two of its corners may be from the true one
_BY_JOINTS = 0.6  # the rest is as it is seen, which cancels a part of the camera's own error
_MISSING_FRAMES = 4  # the chain of balls is not quite the arm, and any single frame may be wrong
# As shares of the distance from the arm's base to the middle of its workspace.
_HAND_RADIUS, _ARM_RADIUS, _WRIST_HEIGHT, _ELBOW_HEIGHT = 0.12, 0.17, 0.3, 0.75
# It leans towards the base. Each end has a share of the tip's distance from there, and a height.
_FOREARM = ((0.75, 0.4), (0.4, 0.85))
_ALONG = np.linspace(0, 1, 8)[:, None]

Sighting = tuple[np.ndarray, np.ndarray]  # the keypoints, and the confidence of each


class KeypointMemory:
    """Anything else that hides a keypoint, such as a person, still makes the policy lose it."""

    def __init__(self, count: int) -> None:
        self._places = np.full((count, 2), np.nan)
        self._missing = np.zeros(count, int)  # frames in a row, while in plain view
        self._has_seen_tip = False  # in the last frame
        self.hidden = np.zeros((count, 3), np.float32)  # the policy's next `hidden_keypoints`

    def note(
        self,
        robot: RobotSpec,
        keypoints: np.ndarray,
        confidence: np.ndarray,
        tool_m: np.ndarray | None,
    ) -> None:
        arm = _arm_as_seen(robot, _tip_m(robot, keypoints[0], confidence[0], tool_m))
        self._has_seen_tip = bool(confidence[0] >= IN_VIEW)
        if not robot.wrist_camera and robot.things[1].is_found_by_corners:
            is_hidden = self._note_box(robot, keypoints, confidence, arm)
        else:
            is_hidden = self._note_each(keypoints, confidence, arm)
        self._places[self._missing >= _MISSING_FRAMES] = np.nan  # it has been taken away
        self.hidden = np.column_stack([np.nan_to_num(self._places), is_hidden]).astype(np.float32)

    def place_tip(self, robot: RobotSpec, tool_m: np.ndarray) -> None:
        """From the side, a calibrated camera's fingertips are better known from the joints."""
        if self._has_seen_tip:  # or its loss would never show
            self.hidden[0] = (*robot.camera.pinhole.project(tool_m), _BY_JOINTS)

    def mend_tip(
        self, robot: RobotSpec, seen: Sighting, tool_m: np.ndarray, yaw_rad: float
    ) -> Sighting:
        """An unsure tip counts if the joints agree with it, or else with the hand's ends."""
        (keypoints, confidence), camera = seen, robot.camera
        is_unsure = confidence[0] < _SEEN and confidence[1:TOOL_KEYPOINTS].min() > _FAINT
        if not (is_unsure and robot.hand_ends_m) or robot.held_length_m or camera.on_wrist:
            return seen
        _, of_hand = hand_misses(robot, keypoints, tool_m, yaw_rad)
        if np.linalg.norm(of_hand) * camera.pinhole.half_width_m(tool_m) > _NEAR_TOOL_M:
            return seen
        tip = camera.pinhole.project(tool_m) + of_hand
        self.hidden[0] = (*tip, 1)
        return np.vstack([tip, keypoints[1:]]).astype(np.float32), np.maximum(confidence, IN_VIEW)

    def confirm_tip(self, robot: RobotSpec, seen: Sighting, tool_m: np.ndarray) -> bool:
        """Whether it is seen at least faintly, and where the joints put it."""
        keypoints, confidence = seen
        is_near = robot.seen_tool_error_m(keypoints, tool_m) < _NEAR_TOOL_M
        if robot.wrist_camera and is_near and _FAINT < confidence[0] < _SEEN:
            self.hidden[0] = (*keypoints[0], 1)  # then the tool's confidence is the wrist camera's
        return bool(is_near and confidence[0] > _FAINT)

    def carry(self, robot: RobotSpec, tool_m: np.ndarray) -> None:
        """The last keypoint is on an object in the fingers, where a camera may not make it out."""
        assert robot.carried is not None
        top_m = tool_m + (0, 0, robot.carried.height_m / 2)
        self.hidden[-1] = (*robot.camera.pinhole.project(top_m), 1)

    def forget(self, keypoints: slice = slice(None)) -> None:
        self._places[keypoints], self.hidden[keypoints] = np.nan, 0

    def _note_each(self, keypoints: np.ndarray, confidence: np.ndarray, arm: _Discs) -> np.ndarray:
        """Whether each keypoint is to be taken from memory."""
        is_covered = arm.covers(keypoints) & ~np.isnan(self._places[:, 0])
        is_seen = confidence >= np.where(is_covered, _SEEN_BESIDE_THE_ARM, _SEEN)
        is_seen &= ~(is_covered & (np.linalg.norm(keypoints - self._places, axis=1) < _PART_OF_IT))
        self._places[is_seen] = keypoints[is_seen]
        self._places[:TOOL_KEYPOINTS] = np.nan
        is_in_place = np.linalg.norm(keypoints - self._places, axis=1) < _SAME_PLACE
        # The hand may cover a part of a thing and not its middle, or shade it.
        least = np.where(arm.covers(self._places, _PART_OF_IT), _FAINT_BESIDE_THE_ARM, _FAINT)
        is_faint = (confidence > least) & (confidence < _CLEAR)
        is_hidden = arm.covers(self._places) | (is_in_place & is_faint)
        self._missing = (self._missing + 1) * (~is_hidden & (confidence < IN_VIEW))
        return is_hidden

    def _note_box(
        self, robot: RobotSpec, keypoints: np.ndarray, confidence: np.ndarray, arm: _Discs
    ) -> np.ndarray:
        """Its corners look alike, and trade names when one is covered. So they count together."""
        known, corners = self._places[TOOL_KEYPOINTS:], keypoints[TOOL_KEYPOINTS:]
        confidence = confidence[TOOL_KEYPOINTS:]
        apart = np.linalg.norm(known[:, None] - corners[confidence > _FAINT], axis=2)
        found, covered = (apart < _SAME_CORNER).any(axis=1), arm.covers(known)
        is_in_place = covered.all() or (found.any() and (found | covered).mean() >= 0.5)
        is_beside_arm = arm.covers(known, _PART_OF_IT).any() or arm.covers(corners).any()
        least = _SEEN_BESIDE_THE_ARM if is_beside_arm else _SEEN
        if is_new := confidence.min() >= least and _is_outline(robot, corners):
            known[:] = corners
        self._missing = (self._missing + 1) * (not (is_new or is_in_place))
        return (np.arange(len(keypoints)) >= TOOL_KEYPOINTS) & (is_in_place and not is_new)


def hand_misses(
    robot: RobotSpec, keypoints: np.ndarray, tool_m: np.ndarray, yaw_rad: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """In the image, from where the joints put the tip and the hand's middle to where they show."""
    due = robot.camera.pinhole.project(tool_m + robot.hand_keypoints_m(yaw_rad))
    misses = keypoints[:TOOL_KEYPOINTS] - due
    return misses[0], misses[1:].mean(0)


def are_fingers_confirmed(robot: RobotSpec, wrist_tip: np.ndarray, confidence: float) -> bool:
    """The wrist camera shows them at least faintly, and where its mount puts them.

    A held part never counts so, since its place must be seen to a millimetre.
    """
    assert robot.wrist_camera is not None
    miss_m = robot.wrist_camera.pinhole.misses_m(wrist_tip, robot.start_position_m)
    grasps = robot.carried or robot.fingers
    return bool(grasps and confidence > _FAINT and np.linalg.norm(miss_m) < _NEAR_TOOL_M / 2)


def _is_outline(robot: RobotSpec, corners: np.ndarray) -> bool:
    """Of the goal's rim, in any order."""
    goal = robot.things[1]
    seen_m = robot.camera.pinhole.on_plane_m(corners, goal.height_m)
    true_m = np.multiply([(1, 1), (1, -1), (-1, 1), (-1, -1)], goal.half_size_m)
    seen_m, true_m = (
        np.sort(np.linalg.norm(x[:, None] - x, axis=2), axis=None) for x in (seen_m, true_m)
    )
    return bool(np.abs(seen_m - true_m).max() < _OF_SIDE * 2 * min(goal.half_size_m))


def _tip_m(
    robot: RobotSpec, tip: np.ndarray, confidence: float, tool_m: np.ndarray | None
) -> np.ndarray:
    """As the camera sees it if it does, since the camera may stand a little off."""
    if tool_m is not None and confidence < _SEEN:
        return tool_m
    height_m = (robot.start_position_m if tool_m is None else tool_m)[2]
    return np.append(robot.camera.pinhole.on_plane_m(tip, height_m), height_m)


class _Discs(NamedTuple):
    """In the image."""

    centres: np.ndarray
    radii: np.ndarray

    def covers(self, places: np.ndarray, margin: float = 0.0) -> np.ndarray:
        distances = np.linalg.norm(places[:, None] - self.centres, axis=2)
        return (distances < self.radii + margin).any(axis=1)


def _arm_as_seen(robot: RobotSpec, tip_m: np.ndarray) -> _Discs:
    """The arm is taken for a chain of balls: along the hand, up from it, and over to the base."""
    pinhole, reach_m = robot.camera.pinhole, float(np.hypot(*robot.middle_m[:2]))
    hand_m = _between(*(tip_m + robot.hand_keypoints_m()[1:]))
    if robot.held_length_m:
        hand_m = np.vstack([hand_m, _between(tip_m, hand_m.mean(0))])
    wrist_m = tip_m + (0, 0, robot.held_length_m + _WRIST_HEIGHT * reach_m)
    elbow_m = tip_m + (0, 0, _ELBOW_HEIGHT * reach_m)
    forearm_m = [tip_m * (out, out, 1) + (0, 0, height * reach_m) for out, height in _FOREARM]
    links_m = ((wrist_m, elbow_m), (elbow_m, elbow_m * (0, 0, 1)), forearm_m)
    arm_m = np.vstack([_between(*ends_m) for ends_m in links_m])
    centres_m = np.vstack([hand_m, arm_m])
    radii_m = reach_m * np.repeat((_HAND_RADIUS, _ARM_RADIUS), (len(hand_m), len(arm_m)))
    return _Discs(pinhole.project(centres_m), radii_m / pinhole.half_width_m(centres_m).clip(0.01))


def _between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return start + _ALONG * (end - start)
