"""The arm's gripper: how far it is open, what it has been told, and whether it holds a thing."""

from __future__ import annotations

import math
from collections.abc import Mapping

from t2rd_core.runtime.robot import Jaws
from t2rd_core.runtime.safety import Fault

# Longer than the arm's time-outs, since franka_gripper reports at only 15 Hz.
GRIPPER_TIMEOUT_S, STUCK_S = 0.5, 3.0
_HOLDING_SLACK, _MOVED = 0.25, 0.2  # of an opening, which spans 2
_STILL, _HELD_S = 0.03, 0.2  # fingers that miss pass the object's width too, but do not stay there


class Gripper:
    def __init__(self, jaws: Jaws, joint: str) -> None:
        self._jaws, self.joint = jaws, joint
        self.opening: float | None = None
        self._read_s = self._told_s = self._moved_s = -math.inf
        self._rested = math.inf
        self.begin()

    def begin(self) -> None:
        self.grasps, self.has_held = 0, False
        self.resume()

    def resume(self) -> None:
        """After any stop it is told afresh: a goal may not have left, or someone else moved it."""
        self._opens: bool | None = None
        self._is_awaited = False

    @property
    def position(self) -> float | None:
        """What the joint is to go to. Closing aims past the object, which makes the squeeze."""
        if self._opens is None:
            return None
        return self._jaws.open if self._opens else self._jaws.closed

    @property
    def holds(self) -> bool:
        """It is told to close, and stands at about the object's width."""
        return self._opens is False and abs(self._beyond_holding) < _HOLDING_SLACK

    @property
    def has_let_go(self) -> bool:
        return self._opens is not False and self._beyond_holding > _HOLDING_SLACK / 2

    @property
    def _beyond_holding(self) -> float:
        return (self.opening or 0.0) - self._jaws.opening(self._jaws.holding)

    def read(self, positions: Mapping[str, float], now_s: float) -> None:
        if not math.isfinite(position := positions.get(self.joint, math.nan)):
            return
        self.opening, self._read_s = self._jaws.opening(position), now_s
        if self._is_awaited:
            self._is_awaited = (
                self.opening < 1 - _MOVED if self._opens else self.opening > 1 - _MOVED
            )
        if abs(self.opening - self._rested) > _STILL:
            self._rested, self._moved_s = self.opening, now_s
        self.has_held |= self.holds and now_s - self._moved_s >= _HELD_S

    def tell(self, opens: bool | None, now_s: float) -> None:
        """None leaves it as it is."""
        if opens is not None and opens != self._opens:
            self._opens, self._told_s, self._is_awaited = opens, now_s, True
            self.grasps += not opens

    def find_fault(self, now_s: float, is_running: bool) -> Fault | None:
        if now_s - self._read_s > GRIPPER_TIMEOUT_S:
            return Fault(
                "stale_gripper",
                f"no position for {GRIPPER_TIMEOUT_S} s from {self.joint}; check gripper_joint and "
                "gripper_states_topic",
            )
        if is_running and self._is_awaited and now_s - self._told_s > STUCK_S:
            return Fault(
                "gripper_stuck",
                f"the gripper has not {'opened' if self._opens else 'closed'} within {STUCK_S:g} "
                "s; check that its controller is active, and gripper_topic",
            )
        return None
