"""How an arm that takes positions is stopped, and whether it is still where we left it."""

from __future__ import annotations

import math

import numpy as np

from t2rd_core.runtime.gate import Place

EASING_M_S = 0.1
_PRESSING_M, _RELEASED_M = 0.005, 0.0002
_IK_ALLOWANCE = 1.04  # damped inverse kinematics makes a little less of each step than it is asked
_MOVED_M, _LEVER_M = 0.002, 0.3  # the lever weighs a turn against a distance


class Hold:
    """Keeps the last command, which the arm is about to reach; the reading would be a step back.

    Only a tool that does not get there is pressing on something, and then the command eases back
    to it. It never eases downward, since a tool below its command is merely sagging.
    """

    def __init__(self, catch_up_s: float = 0.3, pressing_m: float = _PRESSING_M) -> None:
        self.is_settled = False
        self._wait_s, self._pressing_m = catch_up_s, pressing_m
        self._way_left_m: float | None = None
        self._least_gap_m = math.inf

    def velocity_m_s(self, sent: Place, reading: Place, dt_s: float) -> np.ndarray:
        way_m = reading.tool.position_m - sent.tool.position_m
        way_m[2] = max(way_m[2], 0.0)
        gap_m = math.hypot(*way_m)
        self._wait_s -= dt_s
        if self._way_left_m is None and gap_m > self._pressing_m and self._wait_s <= 0:
            # A reading that goes on moving cannot lead the arm away.
            self._way_left_m = _IK_ALLOWANCE * gap_m
        if self._way_left_m is None:
            self.is_settled |= gap_m <= self._pressing_m
        else:
            self.is_settled |= min(gap_m, self._way_left_m) <= _RELEASED_M
        if self.is_settled or self._way_left_m is None or dt_s <= 0:
            return np.zeros(3)
        step_m = min(EASING_M_S * dt_s, gap_m, self._way_left_m)
        self._way_left_m -= step_m
        return way_m / gap_m * step_m / dt_s

    def is_kept(self, sent: Place, reading: Place) -> bool:
        """Left alone, an arm only nears its command. If it draws away, another program has it."""
        gap_m = math.dist(sent.tool.position_m, reading.tool.position_m)
        gap_m = max(gap_m, _LEVER_M * sent.turn_to_rad(reading).max())
        self._least_gap_m = min(self._least_gap_m, gap_m)
        return gap_m < self._least_gap_m + _MOVED_M
