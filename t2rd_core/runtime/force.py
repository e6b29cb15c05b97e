"""The force on the tool, from whatever a force-torque sensor or an arm's own estimate reports."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from t2rd_core.runtime.safety import JOINT_TIMEOUT_S, JOINTS_OVERDUE_S, Fault

TOO_HIGH = "force"
_HOMING_SLACK_N = 5.0  # above a sensor's noise


class ForceGuard:
    """Judges the size of the force's change from a zero, so its frame and sign do not matter.

    The zero takes out the sensor's bias and the tool's weight. It follows the readings until the
    first motion, and again from the end of a homing to the next one. A zero at every start would
    let each new try press harder than the last.
    """

    def __init__(self, max_force_n: float, max_age_s: float = JOINT_TIMEOUT_S) -> None:
        self.peak_n = 0.0  # since the last motion began
        self._max_force_n = self._allowed_n = max_force_n
        self._max_age_s = max_age_s
        self._zero_n, self._is_zeroing = np.zeros(3), True
        self._load_n, self._arrival_s = 0.0, -math.inf

    def update(self, force_n: Sequence[float] | np.ndarray, now_s: float, age_s: float) -> None:
        """A reading that cannot be used is passed over, and so the force grows stale."""
        zero_n = np.array(force_n, float) if self._is_zeroing else self._zero_n
        has_axis = np.isfinite(zero_n)  # ros2_control gives NaN for an axis that a sensor lacks
        load_n = math.dist(np.asarray(force_n)[has_axis], zero_n[has_axis])
        if has_axis.any() and math.isfinite(load_n) and age_s <= self._max_age_s:
            self._zero_n, self._load_n, self._arrival_s = zero_n, load_n, now_s
            self.peak_n = max(self.peak_n, load_n)

    def begin(self, is_homing: bool) -> None:
        self._is_zeroing, self.peak_n = False, self._load_n
        self._allowed_n = self._limit_n(is_homing)

    def take_new_zero(self) -> None:
        """Call it where the tool is known to touch nothing."""
        self._is_zeroing, self._load_n = True, 0.0

    def is_overdue(self, now_s: float) -> bool:
        return now_s - self._arrival_s > JOINTS_OVERDUE_S

    def find_fault(self, now_s: float, is_homing: bool, has_begun: bool) -> Fault | None:
        """Of the motion under way, or of one that would begin now."""
        load_n = self.peak_n if has_begun else self._load_n
        if load_n > (self._allowed_n if has_begun else self._limit_n(is_homing)):
            return Fault(
                TOO_HIGH,
                f"the tool meets {load_n:.0f} N (max_force_n is {self._max_force_n:g}); ~/home "
                "lifts it, and takes a new zero",
            )
        if now_s - self._arrival_s > JOINT_TIMEOUT_S:
            return Fault("stale_wrench", f"no usable force for {JOINT_TIMEOUT_S} s")
        return None

    def _limit_n(self, is_homing: bool) -> float:
        """A tool that is pressed on something must still be able to leave."""
        if is_homing:
            return max(self._max_force_n, self._load_n + _HOMING_SLACK_N)
        return self._max_force_n
