"""How the tool backs off and comes to a stop, and whether it is still where we left it."""

from __future__ import annotations

import math

import numpy as np

from t2rd_core.motion.gate import Place
from t2rd_core.motion.tracking import TrackingMonitor

EASING_M_S, _LIFTING_M_S = 0.1, 0.05
_PRESSING_M = 0.0001  # about 3 N on a stiff arm
_UNLOADING_M = 0.001  # where only a force sensor shows that the tool presses
_SCRAPING_M = 0.002  # a tool that slides along a wall bends the arm, and still seems to follow
_MOVED_M, _LEVER_M = 0.002, 0.3  # the lever weighs a turn against a distance


class Retreat:
    """A short way back, and then straight up. It is planned once, so no reading can lead it."""

    def __init__(self, way_m: np.ndarray, lift_m: float = 0.0) -> None:
        # A tool that has to go down was stopped by something above it.
        is_overhead = way_m[2] < -math.hypot(*way_m[:2])
        up_m = np.array([0.0, 0.0, 0.0 if is_overhead else max(0.0, lift_m - way_m[2])])
        legs = [(way_m, EASING_M_S), (up_m if lift_m else np.zeros(3), _LIFTING_M_S)]
        self._legs = [(leg_m, speed_m_s) for leg_m, speed_m_s in legs if leg_m.any()]

    @property
    def is_over(self) -> bool:
        return not self._legs

    def velocity_m_s(self, dt_s: float) -> np.ndarray:
        if self.is_over or dt_s <= 0:
            return np.zeros(3)
        left_m, speed_m_s = self._legs[0]
        return left_m / max(dt_s, math.hypot(*left_m) / speed_m_s)

    def advance(self, step_m: np.ndarray) -> None:
        """By what was really sent, which the joints' speed limits may have shortened."""
        if self._legs:
            left_m, speed_m_s = self._legs.pop(0)
            if math.dist(left_m, step_m) > 1e-6:
                self._legs.insert(0, (left_m - step_m, speed_m_s))


class Hold:
    """Keeps the last command, which the arm is about to reach; the reading would be a step back.

    A tool that does not get there is pressing on something, and the command then eases back to it.
    """

    def __init__(self, tracking: TrackingMonitor, may_touch: bool) -> None:
        self.retreat: Retreat | None = None  # once the arm has had the time to catch up
        self._tracking, self._wait_s = tracking, min(0.8, 0.05 + 4 * tracking.delay_s)
        self._least_m = _PRESSING_M + tracking.uncertainty_m / 4
        self._may_touch, self._least_gap_m = may_touch, math.inf

    @property
    def is_settled(self) -> bool:
        return self.retreat is not None and self.retreat.is_over

    def velocity_m_s(self, gap_m: np.ndarray, is_loaded: bool, dt_s: float) -> np.ndarray:
        """`gap_m` leads from the tool to its command."""
        self._wait_s -= dt_s
        is_known = self._wait_s <= 0 or not self._tracking.is_catching_up
        if self.retreat is None and (is_known or self._tracking.is_held_back()):
            self.retreat = self._plan(gap_m, is_loaded)
        return self.retreat.velocity_m_s(dt_s) if self.retreat else np.zeros(3)

    def is_kept(self, sent: Place, reading: Place) -> bool:
        """Left alone, an arm only nears its command. If it draws away, another program has it."""
        gap_m = math.dist(sent.tool.position_m, reading.tool.position_m)
        gap_m = max(gap_m, _LEVER_M * sent.turn_to_rad(reading).max())
        self._least_gap_m = min(self._least_gap_m, gap_m)
        return gap_m < self._least_gap_m + _MOVED_M

    def _plan(self, gap_m: np.ndarray, is_loaded: bool) -> Retreat:
        tracking = self._tracking
        if is_loaded:
            return Retreat(tracking.way_back_m(_UNLOADING_M), _UNLOADING_M)
        if not tracking.is_held_back():
            # The gap is exact, but only the shortfall tells pressing from sag. A tool that is
            # a little below its command is taken to sag in any case.
            pressed_m = 2 * tracking.shortfall_m * (np.abs(tracking.shortfall_m) > self._least_m)
            scraping_m = _SCRAPING_M * self._may_touch * np.outer((-1, 1), np.ones(3))
            bounds_m = np.vstack([pressed_m, scraping_m])
            gap_m = gap_m.clip(bounds_m.min(axis=0), bounds_m.max(axis=0) * (1, 1, 0))
        return Retreat(-gap_m * (math.hypot(*gap_m) > _PRESSING_M))
