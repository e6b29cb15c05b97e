"""Whether the fixed camera stands where the policy is told, from where it shows the hand.

A camera that has gone round the table may still show the tool's tip in the right place. The hand's
ends, and the hand at a second place, give it away.
"""

from __future__ import annotations

import math
from collections import deque

import cv2
import numpy as np

from t2rd_core.runtime.robot import TOOL_KEYPOINTS, RobotSpec
from t2rd_core.runtime.spec import IN_VIEW

_NOISE_M = 0.005  # of a keypoint
_MOST_RAD, _ERRORS = math.radians(15), 1.5  # it is wrong beyond the first, and so many errors more
_WELL_IN_VIEW, _OTHER_PLACE_M, _PLACES = 0.95, 0.03, 8
_LEAST_POINTS, _LEAST_SHARE, _FITS_NOISES = TOOL_KEYPOINTS + 2, 0.75, 3.0
_PRIOR = np.diag([2.5, 2.5, 2.5, 0, 0, 10])  # 1 / the usual size of each turn and shift
_STEPS = 8


class Viewpoint:
    """For one run."""

    def __init__(self, robot: RobotSpec) -> None:
        self._camera, self._robot = robot.camera.pinhole, robot
        self._tool_m = np.full(3, math.inf)
        # For each place of the hand: its points in the optical frame, and their rays' slopes.
        self._sightings: deque[np.ndarray] = deque(maxlen=_PLACES)
        self.is_known = False  # the hand was seen often enough to tell
        self.wrong_by_rad: float | None = None

    def note(
        self, tool_m: np.ndarray, yaw_rad: float, keypoints: np.ndarray, confidence: np.ndarray
    ) -> None:
        """For a hand that stands still, since an image may be late."""
        if math.dist(tool_m, self._tool_m) < _OTHER_PLACE_M:
            return
        points_m = tool_m + self._robot.hand_keypoints_m(yaw_rad)
        due, seen = self._camera.project(points_m), keypoints[:TOOL_KEYPOINTS]
        if (due[1] - due[2]) @ (seen[1] - seen[2]) < 0:  # the detector cannot tell the ends apart
            points_m = points_m[[0, 2, 1]]
        is_seen = (confidence[:TOOL_KEYPOINTS] >= IN_VIEW) & (np.abs(seen).max(1) < _WELL_IN_VIEW)
        is_seen[1:] = is_seen[1:].all()  # one alone may be either
        if not is_seen.any():
            return
        sighting = np.hstack([self._camera.optical_m(points_m), seen * self._camera.half_view])
        self._tool_m = tool_m
        self._sightings.append(sighting[is_seen])
        optical_m, slopes = np.hsplit(np.vstack(self._sightings), [3])
        if len(slopes) < _LEAST_POINTS:
            return
        # A turn could be fitted to any one stray keypoint, so a mere shift is tried first.
        misses_m = slopes * optical_m[:, 2:] - optical_m[:, :2]
        fits = np.hypot(*(misses_m - np.median(misses_m, axis=0)).T) < _FITS_NOISES * _NOISE_M
        turn_rad = error_rad = 0.0
        if fits.mean() < _LEAST_SHARE:
            turn_rad, error_rad, fits = _fitted(optical_m, slopes)
        if fits.sum() >= max(_LEAST_POINTS, _LEAST_SHARE * len(fits)):
            is_wrong = turn_rad > _MOST_RAD + _ERRORS * error_rad
            self.is_known, self.wrong_by_rad = True, turn_rad if is_wrong else None


def _fitted(optical_m: np.ndarray, slopes: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The camera's turn that best explains the points' rays, its error, and which points fit."""
    middle_m, step = optical_m.mean(0), np.zeros(6)
    for _ in range(_STEPS):
        pose = (step[:3], middle_m + step[3:])
        due, jacobian = cv2.projectPoints(optical_m - middle_m, *pose, np.eye(3), np.zeros(4))
        per_noise = middle_m[2] / _NOISE_M
        misses = per_noise * (slopes - due[:, 0])
        weights = np.repeat((1 + np.square(misses).sum(1)) ** -0.25, 2)
        rows = np.vstack([per_noise * weights[:, None] * jacobian[:, :6], _PRIOR])
        step += np.linalg.lstsq(rows, np.append(weights * misses.ravel(), -_PRIOR @ step), None)[0]
    turn_rad = math.hypot(*step[:3])
    axis = step[:3] / (turn_rad + 1e-9)
    error_rad = math.sqrt(axis @ np.linalg.inv(rows.T @ rows)[:3, :3] @ axis)
    return turn_rad, error_rad, np.hypot(*misses.T) < _FITS_NOISES
