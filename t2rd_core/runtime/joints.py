"""The arm's joint positions, pieced together from whatever arrives on `joint_states`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np


class JointTracker:
    """Keeps a position and an arrival time for each joint.

    Messages may list joints in any order, list only some, or hold NaN for a missing reading. A
    reading that cannot be used is passed over, and so its joint grows stale.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self.positions_rad = np.full(len(names), math.nan)
        self._index = {name: index for index, name in enumerate(names)}
        self._arrival_s = [-math.inf] * len(names)

    @property
    def has_all(self) -> bool:
        return not np.isnan(self.positions_rad).any()

    def update(self, names: Sequence[str], positions_rad: Sequence[float], now_s: float) -> None:
        if len(names) != len(positions_rad):
            return
        for name, position_rad in zip(names, positions_rad, strict=True):
            if name in self._index and math.isfinite(position_rad):
                self.positions_rad[self._index[name]] = position_rad
                self._arrival_s[self._index[name]] = now_s

    def unheard_since(self, time_s: float) -> tuple[str, ...]:
        """The joints with no reading after `time_s`."""
        pairs = zip(self.names, self._arrival_s, strict=True)
        return tuple(name for name, arrival_s in pairs if arrival_s <= time_s)
