"""The images and joint readings that a calibration is worked out from."""

from __future__ import annotations

import copy
from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.safety import JOINT_TIMEOUT_S

_KEPT_SIDE_PX, _MOST_SHOTS = 360, 200  # some 130 MB for each camera at the most
_APART_S, _APART_RAD = 0.29, 0.01  # images that are closer show the same error again


class Shot(NamedTuple):
    time_s: float  # when it was taken, by its stated age
    age_s: float
    rgb: np.ndarray
    joints_rad: np.ndarray  # the newest reading when it came


class Samples:
    """Keeps only images between which the arm has moved. A long recording is thinned evenly."""

    def __init__(self) -> None:
        self.shots: dict[str, list[Shot]] = defaultdict(list)  # by the policy's input
        self.lenses: dict[str, Lens] = {}  # of the cameras that have told theirs
        self._apart_s: dict[str, float] = defaultdict(lambda: _APART_S)
        self._times_s: list[float] = []
        self._joints_rad: list[np.ndarray] = []

    @property
    def is_continuous(self) -> bool:
        """Whether the joints are known between the images, as they are not between photographs."""
        return len(self._times_s) > 1 and bool(np.median(np.diff(self._times_s)) < JOINT_TIMEOUT_S)

    def add_joints(self, time_s: float, joints_rad: np.ndarray) -> None:
        if not self._times_s or time_s > self._times_s[-1]:
            self._times_s.append(time_s)
            self._joints_rad.append(joints_rad.copy())

    def wants_image(self, camera: str, time_s: float) -> bool:
        if not (self._joints_rad and self.shots[camera]):
            return bool(self._joints_rad)
        last = self.shots[camera][-1]
        has_moved = np.abs(self._joints_rad[-1] - last.joints_rad).max() > _APART_RAD
        return bool(has_moved) and time_s - last.time_s >= self._apart_s[camera]

    def add_image(
        self, camera: str, time_s: float, rgb: np.ndarray, lens: Lens | None, age_s: float = 0.0
    ) -> None:
        """One that `wants_image` has accepted."""
        if lens:
            self.lenses[camera] = lens
        scale = min(1.0, _KEPT_SIDE_PX / min(rgb.shape[:2]))
        size_px = (round(scale * rgb.shape[1]), round(scale * rgb.shape[0]))
        kept = cv2.resize(rgb, size_px, interpolation=cv2.INTER_AREA)
        self.shots[camera].append(Shot(time_s, age_s, kept, self._joints_rad[-1]))
        if len(self.shots[camera]) > _MOST_SHOTS:
            self.shots[camera] = self.shots[camera][::2]
            self._apart_s[camera] *= 2

    def joints_at(self, times_s: np.ndarray) -> np.ndarray:
        """[N, joints]."""
        known_s, columns_rad = np.array(self._times_s), np.transpose(self._joints_rad)
        return np.column_stack([np.interp(times_s, known_s, column) for column in columns_rad])

    def snapshot(self) -> Samples:
        """For another thread to read."""
        other = copy.copy(self)
        other.shots = defaultdict(list, {name: list(shots) for name, shots in self.shots.items()})
        other._times_s, other._joints_rad = list(self._times_s), list(self._joints_rad)
        return other


def spread(shots: list[Shot], most: int) -> list[Shot]:
    return [shots[int(index)] for index in np.linspace(0, len(shots) - 1, min(most, len(shots)))]
