"""Pairs the frames of a fixed camera and a wrist camera by when they arrive."""

from __future__ import annotations

import math
from typing import Generic, TypeVar

from t2rd_core.runtime.safety import IMAGE_TIMEOUT_S, Fault

_Frame = TypeVar("_Frame")
# Two cameras at 10 Hz are never more than 50 ms apart, whatever their phase; the rest is jitter.
MAX_SKEW_S = 0.06
_NAMES = ("first", "wrist")


class Pairer(Generic[_Frame]):
    """Stamps are not used, since two drivers need not share a clock. No frame is used twice."""

    def __init__(self) -> None:
        self._held: list[_Frame | None] = [None, None]
        self._arrivals_s = [-math.inf, -math.inf]
        self._paired_s = math.inf  # or when the second of the two was first heard

    def add(self, frame: _Frame, now_s: float, is_wrist: bool) -> tuple[_Frame, _Frame] | None:
        """The first camera's frame and the wrist's, as soon as the later of them has come."""
        if now_s - min(self._arrivals_s) > IMAGE_TIMEOUT_S:
            self._paired_s = now_s
        self._held[is_wrist], self._arrivals_s[is_wrist] = frame, now_s
        first, wrist = self._held
        if first is None or wrist is None or now_s - min(self._arrivals_s) > MAX_SKEW_S:
            return None
        self._held, self._paired_s = [None, None], now_s
        return first, wrist

    def find_fault(self, now_s: float) -> Fault | None:
        """Says which camera is lost. If both are, that is no matter of pairing."""
        is_lost = [now_s - arrival_s > IMAGE_TIMEOUT_S for arrival_s in self._arrivals_s]
        if all(is_lost):
            return None
        if any(is_lost):
            name = _NAMES[is_lost.index(True)]
            return Fault("no_image", f"no image for {IMAGE_TIMEOUT_S} s from the {name} camera")
        if now_s - self._paired_s > IMAGE_TIMEOUT_S:
            return Fault(
                "no_image",
                f"no frames of the two cameras have come within {MAX_SKEW_S} s of each other; "
                "raise their rates",
            )
        return None
