"""Keeps pick from letting go of one object on top of another.

The next one would be carried into such a pile, which gives way too softly for the joints to show.
"""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from t2rd_core.runtime.robot import RobotSpec

_REMEMBERED = 3
_TOO_CLOSE, _RING = 0.8, 0.45  # of the object's width, and of the goal's radius
_THERE_M, _GAIN_PER_S = 0.004, 6.0
_TURNS_RAD = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_WAYS = np.column_stack([np.cos(_TURNS_RAD), np.sin(_TURNS_RAD)])


class ReleasePlaces:
    """It goes by the joints of earlier runs, since the held object hides the bowl's floor."""

    def __init__(self, robot: RobotSpec) -> None:
        assert robot.carried and robot.goal
        self._least_m = _TOO_CLOSE * 2 * min(robot.carried.half_size_m)
        self._ring_m = _RING * robot.goal.radius_m * _WAYS
        self._workspace_m = robot.workspace_min_m[:2], robot.workspace_max_m[:2]
        self._earlier_m: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
        self._chosen_m: np.ndarray | None = None

    def detour_m_s(self, tool_m: np.ndarray, goal_m: np.ndarray, opens: bool) -> np.ndarray | None:
        """For a hand that holds. With a velocity it is to stay shut, and with zero to open.

        None leaves it to the policy, which `opens` or not.
        """
        if self._chosen_m is None and opens:
            self._earlier_m.append(free_m := self._free_m(tool_m[:2], goal_m))
            self._chosen_m = free_m if math.dist(free_m, tool_m[:2]) > _THERE_M else None
        if self._chosen_m is None:
            return None
        way_m = np.append(self._chosen_m - tool_m[:2], 0)
        return _GAIN_PER_S * way_m * (math.hypot(*way_m) > _THERE_M)

    def forget_choice(self) -> None:
        """The hand is empty, or the run is over."""
        self._chosen_m = None

    def _free_m(self, here_m: np.ndarray, goal_m: np.ndarray) -> np.ndarray:
        if all(math.dist(here_m, other_m) > self._least_m for other_m in self._earlier_m):
            return here_m
        places_m = np.vstack([here_m, (goal_m + self._ring_m).clip(*self._workspace_m)])
        rooms_m = np.linalg.norm(places_m[:, None] - self._earlier_m, axis=2).min(1)
        return np.asarray(places_m[rooms_m.argmax()])
