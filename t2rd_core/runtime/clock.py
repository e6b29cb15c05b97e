"""The controller's own time, which never goes back."""

from __future__ import annotations

import math
from collections.abc import Callable

# Threads hand in times slightly out of order. A leap is longer than any time-out or window.
_DISORDER_S, _LEAP_S = 0.2, 60.0


class ForwardClock:
    """Where the caller's clock goes back, this one leaps ahead, so all that was known is stale."""

    def __init__(self, on_leap: Callable[[], None]) -> None:
        self._offset_s, self.latest_s, self._on_leap = 0.0, -math.inf, on_leap

    def read(self, now_s: float) -> float:
        if self.of(now_s) < self.latest_s - _DISORDER_S:
            self._offset_s = self.latest_s + _LEAP_S - now_s
            self._on_leap()
        self.latest_s = max(self.latest_s, self.of(now_s))
        return self.of(now_s)

    def of(self, past_s: float) -> float:
        """For a time that may rightly lie in the past."""
        return past_s + self._offset_s
