"""The arm's joint positions, pieced together from whatever arrives on `joint_states`."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from t2rd_core.runtime.safety import JOINT_TIMEOUT_S, Fault

# Longer than the time-out, so that two sources that are both alive always meet within it.
SETTLING_S = 0.3
# No joint turns this fast. The slack covers noise, and readings that arrive in a burst.
_POSSIBLE_RAD_S, _POSSIBLE_SLACK_RAD = 3.5, 0.1
_HISTORY_S = 0.6  # three times the delay that training has; an older image gets the oldest
_STILL_RAD = 0.006  # four counts of a hobby servo's encoder


class JointTracker:
    """Keeps a position and an arrival time for each joint, and judges whether to trust them.

    Messages may list joints in any order, list only some, or hold NaN for a missing reading. A
    reading that cannot be used is passed over, and so its joint grows stale. A joint that is
    reported wrapped at ±π is unwrapped, so that its position stays continuous.
    """

    def __init__(self, names: Sequence[str], max_age_s: float = JOINT_TIMEOUT_S) -> None:
        self.names = tuple(names)
        self.positions_rad = np.full(len(names), math.nan)
        self._max_age_s = max_age_s
        self._index = {name: index for index, name in enumerate(names)}
        self._arrival_s = [-math.inf] * len(names)
        self._rested_rad = [math.inf] * len(names)
        self._moved_s = self._jumped_s = self._late_s = -math.inf
        self._jump = self._lateness = ""
        self._history: deque[tuple[float, np.ndarray]] = deque()

    @property
    def has_all(self) -> bool:
        return not np.isnan(self.positions_rad).any()

    @property
    def measured_s(self) -> float:
        """When the newest reading was taken."""
        return self._history[-1][0] if self._history else -math.inf

    def update(
        self,
        names: Sequence[str],
        positions_rad: Sequence[float],
        now_s: float,
        age_s: float = 0.0,
    ) -> None:
        """`age_s` is how long before `now_s` the positions were measured, if that is known."""
        if len(names) != len(positions_rad):
            return
        for name, position_rad in zip(names, positions_rad, strict=True):
            if name not in self._index or not math.isfinite(position_rad):
                continue
            if age_s > self._max_age_s:
                self._late_s, self._lateness = now_s, f"{age_s:.2f} s"
            else:
                self._take(self._index[name], position_rad, now_s)
        if self._arrival_s[0] == now_s and self.has_all:
            self._history.append((now_s - max(age_s, 0.0), self.positions_rad.copy()))
            while self._history[0][0] < now_s - _HISTORY_S and len(self._history) > 1:
                self._history.popleft()

    def positions_at(self, time_s: float) -> np.ndarray:
        """The reading that was measured nearest to this moment of the recent past."""
        readings = self._history or [(time_s, self.positions_rad)]
        return min(reversed(readings), key=lambda reading: abs(reading[0] - time_s))[1]

    def unheard_since(self, time_s: float) -> tuple[str, ...]:
        """The joints with no reading after `time_s`."""
        pairs = zip(self.names, self._arrival_s, strict=True)
        return tuple(name for name, arrival_s in pairs if arrival_s <= time_s)

    def find_fault(self, now_s: float) -> Fault | None:
        """Why the readings that do come are not to be trusted."""
        if now_s - self._jumped_s < SETTLING_S:
            return Fault(
                "joint_jump",
                f"{self._jump} between two readings; look for a second publisher of the joint "
                "states, such as joint_state_publisher",
            )
        if min(self._arrival_s) <= now_s - JOINT_TIMEOUT_S < self._late_s:
            return Fault(
                "late_joints",
                f"joint states arrive {self._lateness} after their stamps (max_joint_age_s is "
                f"{self._max_age_s:g}); shorten their way, or synchronise the computers' clocks",
            )
        return None

    def is_still(self, now_s: float) -> bool:
        return now_s - self._moved_s >= SETTLING_S

    def _take(self, index: int, position_rad: float, now_s: float) -> None:
        gap_s, before_rad = now_s - self._arrival_s[index], self.positions_rad[index]
        possible_rad = _POSSIBLE_SLACK_RAD + _POSSIBLE_RAD_S * gap_s
        if abs(position_rad - before_rad) > possible_rad:
            step_rad = math.remainder(position_rad - before_rad, math.tau)
            if abs(step_rad) <= possible_rad:
                position_rad = before_rad + step_rad
            else:
                self._jumped_s = now_s
                self._jump = f"{self.names[index]} leapt by {abs(step_rad):.2f} rad"
        if gap_s > JOINT_TIMEOUT_S or abs(position_rad - self._rested_rad[index]) > _STILL_RAD:
            self._moved_s, self._rested_rad[index] = now_s, position_rad
        self.positions_rad[index], self._arrival_s[index] = position_rad, now_s
