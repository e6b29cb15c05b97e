"""The force on the tool, from whatever a force-torque sensor or an arm's own estimate reports."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from t2rd_core.runtime.safety import JOINT_TIMEOUT_S, JOINTS_OVERDUE_S, Fault

_HOMING_SLACK_N, _LOADED_N = 5.0, 3.0  # above a sensor's noise
_CHANGE_N = 1e-4  # less is rounding
_NOISY_AFTER = 10  # readings in a row that differ, with the tool at rest
_FROZEN_S = 0.5


class ForceGuard:
    """Judges the size of the force's change from a zero, so its frame and sign do not matter.

    The zero takes out the sensor's bias and the tool's weight. It follows the readings until the
    first motion, and again from the end of a homing to the next one. A zero at every start would
    let each new try press harder than the last.

    A sensor that is not `is_required` counts from its first reading on, and must then keep up.
    """

    def __init__(
        self, max_force_n: float, is_required: bool, max_age_s: float = JOINT_TIMEOUT_S
    ) -> None:
        self.peak_n = self.load_n = 0.0  # the peak is since the motion began
        self.is_required, self._is_expected = is_required, is_required
        self._max_force_n = self._allowed_n = max_force_n
        self._max_age_s = max_age_s
        # ros2_control gives NaN for an axis that a sensor lacks.
        self._zero_n, self._last_n = np.full((2, 3), math.nan)
        self._is_zeroing, self._has_noise, self._changes = True, False, 0
        self._changed_s = np.full(3, -math.inf)
        self._unjudged_n, self._arrival_s = 0.0, -math.inf
        self._trouble = ""

    @property
    def is_heard(self) -> bool:
        return self._arrival_s > -math.inf

    @property
    def is_loaded(self) -> bool:
        return self.load_n > _LOADED_N

    def update(self, force_n: Sequence[float] | np.ndarray, now_s: float, age_s: float) -> None:
        """A reading that cannot be used is passed over, and so the force grows stale."""
        force_n = np.array(force_n, float)
        has_axis, had_axis = np.isfinite(force_n), np.isfinite(self._zero_n)
        self._is_expected |= bool(has_axis.any())
        if (lost := had_axis & ~has_axis).any():
            names = " and ".join(np.array(list("xyz"))[lost])
            self._trouble = f": the sensor gives no number for {names}"
        elif age_s > self._max_age_s:
            self._trouble = f": it arrives {age_s:.2f} s after its stamps"
        elif has_axis.any():
            self._take(np.where(has_axis, force_n, math.nan), now_s)

    def begin(self, is_homing: bool) -> None:
        self._is_zeroing, self.peak_n, self._unjudged_n = False, self.load_n, self.load_n
        self._allowed_n = self._limit_n(is_homing)

    def take_new_zero(self) -> None:
        """Call it where the tool is known to touch nothing."""
        self._is_zeroing, self.load_n = True, 0.0

    def take_excess_n(self) -> float | None:
        """The highest force since the last call, if that was above the limit."""
        force_n, self._unjudged_n = self._unjudged_n, 0.0
        return force_n if force_n > self._allowed_n else None

    def is_responding(self, now_s: float) -> bool:
        """Whether every axis has changed lately. One that has not may be missing or stuck."""
        return bool(self._changed_s.min() > now_s - _FROZEN_S)

    def is_frozen(self, now_s: float) -> bool:
        return self.is_heard and bool(self._changed_s.max() <= now_s - _FROZEN_S)

    def is_overdue(self, now_s: float) -> bool:
        return self._is_expected and now_s - self._arrival_s > JOINTS_OVERDUE_S

    def find_fault(self, now_s: float) -> Fault | None:
        if self._is_expected and now_s - self._arrival_s > JOINT_TIMEOUT_S:
            return Fault("stale_wrench", f"no usable force for {JOINT_TIMEOUT_S} s{self._trouble}")
        # A simulated sensor has no noise, and so may rightly repeat itself.
        if self._has_noise and self.is_frozen(now_s):
            return Fault("stale_wrench", "the force sensor is stuck: it repeats one reading")
        return None

    def find_start_fault(self, is_homing: bool) -> Fault | None:
        if self.load_n <= self._limit_n(is_homing):
            return None
        return Fault(
            "force",
            f"the tool meets {self.load_n:.0f} N (max_force_n is {self._max_force_n:g}); ~/home "
            "lifts it, and takes a new zero",
        )

    def _take(self, force_n: np.ndarray, now_s: float) -> None:
        has_changed = np.abs(force_n - self._last_n) > _CHANGE_N
        self._changed_s[has_changed] = now_s
        self._changes = (self._changes + 1) * bool(self._is_zeroing and has_changed.any())
        self._has_noise |= self._changes >= _NOISY_AFTER
        # An axis that comes late gets its zero when it does.
        self._zero_n = np.where(self._is_zeroing | np.isnan(self._zero_n), force_n, self._zero_n)
        self.load_n = math.sqrt(np.nansum(np.square(force_n - self._zero_n)))
        self._last_n, self._arrival_s, self._trouble = force_n, now_s, ""
        self.peak_n = max(self.peak_n, self.load_n)
        self._unjudged_n = max(self._unjudged_n, self.load_n)

    def _limit_n(self, is_homing: bool) -> float:
        """A tool that is pressed on something must still be able to leave."""
        if is_homing:
            return max(self._max_force_n, self.load_n + _HOMING_SLACK_N)
        return self._max_force_n
