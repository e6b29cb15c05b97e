"""The last check before a position leaves, against the one before it and against the arm."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime import safety

MAX_LEAD_RAD = 0.25  # of any joint, or of the tool's orientation
LEAD_SLACK_M = 0.005  # beyond max_lag_m
# Inverse kinematics is not exact, least of all with five joints.
_STEP_SLACK_M, _STEP_SLACK_RAD, _BOX_SLACK_M = 0.001, 0.002, 0.003


class Place(NamedTuple):
    """Where an arm is, or is sent. Without joints, the arm's controller chooses them."""

    tool: Pose
    joints_rad: np.ndarray | None = None

    def turn_to_rad(self, other: Place) -> np.ndarray:
        """How far each joint turns on the way or, where they are unknown, the tool does."""
        if self.joints_rad is None or other.joints_rad is None:
            return np.abs(self.tool.step_to(other.tool)[3:])
        return np.abs(other.joints_rad - self.joints_rad)


class Bounds(NamedTuple):
    speed_m_s: float  # on each axis
    turn_rad_s: np.ndarray | float  # for each number of `Place.turn_to_rad`
    low_m: np.ndarray
    high_m: np.ndarray


class Gate:
    """It knows nothing of how a command came about, and only refuses: it never mends one."""

    def __init__(self, start: Place, max_lag_m: float) -> None:
        self.sent = start
        self._start_m, self._max_lag_m = start.tool.position_m, max_lag_m

    def admit(self, place: Place, reading: Place, bounds: Bounds, dt_s: float) -> None:
        """Raises `safety.Fault`. The tests are written so that NaN fails them."""
        position_m = place.tool.position_m
        step_m = np.abs(position_m - self.sent.tool.position_m).max()
        turn_rad = self.sent.turn_to_rad(place)
        is_small = (turn_rad <= bounds.turn_rad_s * dt_s + _STEP_SLACK_RAD).all()
        if not (is_small and step_m <= bounds.speed_m_s * dt_s + _STEP_SLACK_M):
            step = f"{step_m:.3f} m and {turn_rad.max():.3f} rad in {dt_s:.3f} s"
            raise safety.Fault("jump", f"a command would have moved the arm by {step}")
        # A tool that began outside the box may go no further out.
        low_m = np.minimum(bounds.low_m, self._start_m) - _BOX_SLACK_M
        high_m = np.maximum(bounds.high_m, self._start_m) + _BOX_SLACK_M
        if not ((low_m <= position_m) & (position_m <= high_m)).all():
            where = position_m.round(3).tolist()
            raise safety.Fault("workspace", f"a command would have left it, for {where} m")
        lead_m = math.dist(position_m, reading.tool.position_m)
        if not lead_m <= self._max_lag_m + LEAD_SLACK_M:
            raise safety.lag_fault(lead_m, self._max_lag_m)
        if not (lead_rad := reading.turn_to_rad(place).max()) <= MAX_LEAD_RAD:
            raise safety.Fault("lag", f"the arm is turned {lead_rad:.2f} rad from its command")
        self.sent = place
