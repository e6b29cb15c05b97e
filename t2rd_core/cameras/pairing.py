"""Matches the frames of a cell's cameras by when they arrive."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Generic, TypeVar

from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.runtime.safety import IMAGE_TIMEOUT_S, Fault

_Frame = TypeVar("_Frame")
# Two cameras at 10 Hz are never more than 50 ms apart, whatever their phase; the rest is jitter.
MAX_SKEW_S = 0.06


class Pairer(Generic[_Frame]):
    """Stamps are not used, since two drivers need not share a clock. No frame is used twice."""

    def __init__(self, cameras: Sequence[CameraSpec]) -> None:
        self._cameras = cameras
        self._held: dict[str, _Frame] = {}
        self._arrivals_s = {camera.name: -math.inf for camera in cameras}
        self._paired_s = math.inf  # or when the last of the cameras was first heard

    def add(self, frame: _Frame, now_s: float, camera: str) -> dict[str, _Frame] | None:
        """A frame of each camera, by its name, as soon as the latest of them has come."""
        if now_s - min(self._arrivals_s.values()) > IMAGE_TIMEOUT_S:
            self._paired_s = now_s
        self._held[camera], self._arrivals_s[camera] = frame, now_s
        is_complete = len(self._held) == len(self._cameras)
        if not is_complete or now_s - min(self._arrivals_s.values()) > MAX_SKEW_S:
            return None
        self._paired_s = now_s
        return {name: self._held.pop(name) for name in self._arrivals_s}

    def find_fault(self, now_s: float) -> Fault | None:
        """Says which camera is lost. If all are, that is no matter of pairing."""
        lost = [c for c in self._cameras if now_s - self._arrivals_s[c.name] > IMAGE_TIMEOUT_S]
        if len(lost) == len(self._cameras):
            return None
        if lost:
            name = lost[0].label or "first"
            return Fault("no_image", f"no image for {IMAGE_TIMEOUT_S} s from the {name} camera")
        if now_s - self._paired_s > IMAGE_TIMEOUT_S:
            return Fault(
                "no_image",
                f"no frames of the cameras have come within {MAX_SKEW_S} s of each other; "
                "raise their rates",
            )
        return None
