"""How well the tool follows its commands, by the joints alone.

An arm trails its commands by a dead time and a first-order lag, which are learned from its motion.
What the tool then still falls short by is pressed into something, and a stiff arm turns each
millimetre into some 30 N.
"""

from __future__ import annotations

import math
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np

_AGES_S = np.linspace(0.0, 1.2, 121)  # of the commands that still act on the arm
_DEAD_TIMES_S, _LAGS_S = np.linspace(0.0, 0.2, 41), (0.0, 0.02, 0.04, 0.06, 0.09, 0.13, 0.18, 0.25)
_ASSUMED_DELAY_S = 0.25  # until the arm has moved
_MOVING_M = 2e-5  # between two readings
_TIMING_S = 0.02  # by which a reading's time may be off
# Each fades with the way that the tool really travels, so a blocked tool is forgiven nothing.
_SHORTFALL_MEMORY_M, _SLACK_MEMORY_M, _DELAY_MEMORY_M = 0.005, 0.03, 0.5
_SLACK_FACTOR = 3.0
# The stiffest arms give only hundredths of a millimetre, but they also sink very evenly. So a
# shortfall is compared with the largest over this stretch of the same descent.
_EVEN_STRETCH_M, _EVEN_SINCE_M, _FINE_SHARE = (0.002, 0.012), 0.006, 1 / 20
_STIFF_LAG_M = 0.005
_STUCK_SHARE, _RECENT_READINGS = 0.25, 50  # of the way that was due
_DELAY_ERROR = 0.1  # as a share of the learned delay
_TRAIL_STEP_M, _TRAIL_POINTS = 0.0005, 200


def _response(dead_time_s: float, lag_s: float) -> np.ndarray:
    """The share that the command of each age has in the tool's place."""
    step_s = _AGES_S[1]
    at_dead_time = np.maximum(0.0, 1 - np.abs(_AGES_S - dead_time_s) / step_s)
    shares = np.convolve(at_dead_time, (lag_s / (lag_s + step_s)) ** np.arange(len(_AGES_S)))
    return shares[: len(_AGES_S)] / shares[: len(_AGES_S)].sum()


_RESPONSES = np.array([_response(dead_s, lag_s) for lag_s in _LAGS_S for dead_s in _DEAD_TIMES_S])
_DELAYS_S = _RESPONSES @ _AGES_S


class _Sinking(NamedTuple):
    height_m: float
    shortfall_m: float
    pending_m: float  # commanded within the last delay, and so in proportion to the speed


class TrackingMonitor:
    """Positions are in the base frame. What it has learned of the arm outlasts each motion."""

    def __init__(self, contact_lag_m: float) -> None:
        self._contact_lag_m = contact_lag_m
        self._misfits = 1e-15 * np.abs(_DELAYS_S - _ASSUMED_DELAY_S)
        self._slack_m = 0.0  # the usual shortfall in free motion, as of an arm with friction
        self.begin()

    def begin(self) -> None:
        self.carry_on()
        self.travel_m = 0.0  # of the tool itself
        self.uncertainty_m = 0.0  # of the shortfall, from speed and from changes of speed
        self._path: deque[tuple[float, ...]] = deque([(0.0, 0.0, 0.0, 0.0)])  # time, then place
        self._trail_m = deque([np.zeros(3)], maxlen=_TRAIL_POINTS)
        self._under_way_m, self._bend_m = np.zeros((2, 3))
        self._descent: deque[_Sinking] = deque()
        self._last: tuple[float, np.ndarray, np.ndarray] | None = None

    def carry_on(self) -> None:
        """From a place where the tool is free."""
        self.shortfall_m = np.zeros(3)  # travel that was commanded and is overdue
        self.is_learning = True  # a contact and the retreat from it say nothing of the arm's delay
        self._recent_m: deque[np.ndarray] = deque(maxlen=_RECENT_READINGS)  # steps: due, and made

    @property
    def delay_s(self) -> float:
        return float(_DELAYS_S[self._misfits.argmin()])

    @property
    def is_catching_up(self) -> bool:
        """Whether a tool that is free would still be moving towards the last command."""
        return math.hypot(*self._under_way_m) > _MOVING_M

    @property
    def _allowed_m(self) -> float:
        return self._contact_lag_m + self.uncertainty_m + _SLACK_FACTOR * self._slack_m

    def is_held_back(self, allowance_m: float = 0.0) -> bool:
        return math.hypot(*self.shortfall_m) > self._allowed_m + allowance_m

    def sinks_unevenly(self) -> bool:
        descent = self._descent
        if self._contact_lag_m > _STIFF_LAG_M:  # a hobby servo sinks in steps
            return False
        if not descent or descent[0].height_m - descent[-1].height_m < _EVEN_SINCE_M:
            return False
        nearest_m = descent[-1].height_m + _EVEN_STRETCH_M[0]
        usual_m = max(point.shortfall_m for point in descent if point.height_m > nearest_m)
        least_m = max(_FINE_SHARE * self._contact_lag_m, _SLACK_FACTOR * usual_m)
        # An arm that is a little quicker than its model seems to fall short as it slows down.
        slowed_m = max(point.pending_m for point in descent) - descent[-1].pending_m
        return bool(descent[-1].shortfall_m > least_m + self._bend_m[2] + _DELAY_ERROR * slowed_m)

    def note_command(self, velocity_m_s: np.ndarray, dt_s: float) -> None:
        time_s, *place = self._path[-1]
        place_m = place + velocity_m_s * dt_s
        self._path.append((time_s + dt_s, *place_m))
        while self._path[1][0] < time_s - _AGES_S[-1]:
            self._path.popleft()
        # A way that is retraced leaves the trail, or a later retreat would lead back into contact.
        trail_m, away_m = self._trail_m, partial(math.dist, place_m)
        while len(trail_m) > 1 and away_m(trail_m[-2]) < away_m(trail_m[-1]):
            trail_m.pop()
        if away_m(trail_m[-1]) >= _TRAIL_STEP_M:
            trail_m.append(place_m)

    def note_reading(self, tool_m: np.ndarray, age_s: float) -> None:
        """`age_s` counts back from the last command."""
        times_s, *axes_m = np.array(self._path).T
        time_s, best = times_s[-1] - age_s, int(self._misfits.argmin())
        delay_s = _DELAYS_S[best]
        # The newest reading may be later than the last command.
        asked_s = np.append(time_s - _AGES_S, min(time_s, times_s[-1]) - delay_s * np.arange(3))
        commanded_m = np.column_stack([np.interp(asked_s, times_s, axis) for axis in axes_m])
        due_m, recent_m = _RESPONSES @ commanded_m[:-3], commanded_m[-3:]
        last, self._last = self._last, (time_s, tool_m, due_m)
        if last is None:
            return
        dt_s, moved_m, steps_m = time_s - last[0], tool_m - last[1], due_m - last[2]
        distance_m, pending_m = math.hypot(*moved_m), recent_m[0] - recent_m[1]
        self._add_shortfall(steps_m[best], moved_m, pending_m)
        self._under_way_m = np.array(self._path[-1][1:]) - due_m[best]
        self.travel_m += distance_m

        # No response fits a real arm exactly, least of all where its speed changes.
        bend_m = np.abs(np.diff(recent_m, 2, axis=0)[0]) / 2
        jitter_m = _TIMING_S / max(delay_s, _TIMING_S) * math.hypot(*pending_m)
        fading = math.exp(-max(dt_s, 0.0) / (delay_s + _TIMING_S))
        self._bend_m = np.maximum(bend_m, fading * self._bend_m)
        self.uncertainty_m = max(math.hypot(*bend_m) + jitter_m, fading * self.uncertainty_m)
        self._note_descent(tool_m[2], -pending_m[2], is_sinking=steps_m[best, 2] < 0)
        self._note_progress(steps_m[best], moved_m)
        if distance_m > _MOVING_M and self.is_learning:
            self._misfits *= math.exp(-distance_m / _DELAY_MEMORY_M)
            self._misfits += np.square(steps_m - moved_m).sum(axis=1)
            excess_m = max(0.0, math.hypot(*self.shortfall_m) - self.uncertainty_m)
            self._slack_m += (excess_m - self._slack_m) * min(1.0, distance_m / _SLACK_MEMORY_M)

    def way_back_m(self, clearance_m: float) -> np.ndarray:
        """From the last command back along the path, to this far behind the tool itself."""
        place_m, needed_m = (
            np.array(self._path[-1][1:]),
            math.hypot(*self._under_way_m + self.shortfall_m) + clearance_m,
        )
        for earlier_m in reversed(self._trail_m):
            if math.dist(earlier_m, place_m) >= needed_m:
                break
        return earlier_m - place_m

    def _note_progress(self, due_m: np.ndarray, moved_m: np.ndarray) -> None:
        """A tool that chatters on a surface works off its shortfall, but gets nowhere."""
        self._recent_m.appendleft(np.array([due_m, moved_m]))
        dues_m, ways_m = np.cumsum(self._recent_m, axis=0).swapaxes(0, 1)
        lengths_m = np.linalg.norm(dues_m, axis=1)
        if lengths_m[since := np.argmax(lengths_m > 2 * self._allowed_m)] > 2 * self._allowed_m:
            share = dues_m[since] @ ways_m[since] / lengths_m[since] ** 2
            if share < _STUCK_SHARE and not self.is_held_back():
                self.shortfall_m = dues_m[since] * (1 - max(share, 0.0))

    def _note_descent(self, height_m: float, pending_m: float, is_sinking: bool) -> None:
        if not is_sinking:
            self._descent.clear()
        self._descent.append(_Sinking(height_m, -self.shortfall_m[2], pending_m))
        while self._descent[0].height_m > height_m + _EVEN_STRETCH_M[1]:
            self._descent.popleft()

    def _add_shortfall(self, due_m: np.ndarray, moved_m: np.ndarray, pending_m: np.ndarray) -> None:
        """Only commands add to it, so an arm that sags or is pushed has none."""
        before_m = self.shortfall_m * np.exp(-np.abs(moved_m) / _SHORTFALL_MEMORY_M)
        bounds_m = np.array([before_m, before_m + due_m, -pending_m, np.zeros(3)])
        self.shortfall_m = (before_m + due_m - moved_m).clip(bounds_m.min(0), bounds_m.max(0))
