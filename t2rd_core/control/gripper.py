"""The arm's gripper: how far it is open, what it has been told, and whether it holds an object."""

from __future__ import annotations

import math
from collections.abc import Mapping

from t2rd_core.runtime.parts import Jaws
from t2rd_core.runtime.safety import Fault

# Longer than the arm's time-outs, since franka_gripper reports at only 15 Hz.
GRIPPER_TIMEOUT_S, STUCK_S = 0.5, 3.0
_MOVED, _STILL = 0.2, 0.03  # of an opening, which spans 2
_HELD_S = 0.15  # fingers that miss pass the object's width too, but do not stay there
# A reading that leaps further than fingers can move counts only once it has lasted.
_LEAP, _POSSIBLE_PER_S, _CONFIRMED_S = 0.1, 4.0, 0.1
_NARROWEST, _WIDEST = 0.5, 1.5  # of the trained width, for what is in the hand to be the object
_ODD_SHARE = 0.1
_ON_NOTHING = -0.9  # an opening, where objects may have any width
# A reading beyond these is in another unit. A jaw that turns may open far wider than trained.
_MOST_BEYOND, _LONGEST_SLIDE_M = 0.8, 0.2
_NEARLY_CLOSED = 0.12  # above the trained opening: the policy then waits for the fingers


def opening_while_closing(opening: float, trained: float) -> float:
    """What a policy reads until the fingers stand, so that it does not take them to hold yet."""
    is_on_object = _NARROWEST < (opening + 1) / max(trained + 1, _STILL) < _WIDEST
    return max(opening, trained + _NEARLY_CLOSED) if is_on_object else opening


class Gripper:
    """An opening goes from -1 (closed) to 1 (open)."""

    def __init__(self, jaws: Jaws, joint: str, reports_at_rest: bool = True) -> None:
        self.joint, self._reports_at_rest = joint, reports_at_rest
        self.suit(jaws, takes_any_width=False)
        self.holds = False  # it was told to close, and has stopped at about the object's width
        self._opening = 1.0
        self._read_s = self._told_s = self._moved_s = -math.inf
        self._doubted_s: float | None = None
        self._rested = math.inf
        self._lateness = ""
        self._impossible: float | None = None  # the last reading, if the joint cannot be there
        self._is_closing = False  # by the last goal, which may be of an earlier run
        self.begin()

    def suit(self, jaws: Jaws, takes_any_width: bool) -> None:
        """For another policy, which may go on with what this one holds."""
        self._jaws, self._takes_any_width = jaws, takes_any_width
        self._trained = jaws.opening(jaws.holding)

    def begin(self) -> None:
        self.grasps, self.has_held = 0, self.holds
        self._stopped_share: float | None = None  # share of the trained width, at the last grasp
        self.resume()

    def forget(self) -> None:
        """A grasp has to be shown anew by the readings."""
        self.holds, self._rested, self._moved_s = False, math.inf, math.inf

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
    def is_on_object(self) -> bool:
        """It was last told to close, and the fingers are about the object's width apart."""
        is_open = self._opening > 1 - _STILL
        fits = _NARROWEST < self._width_share < _WIDEST
        fits = self._opening > _ON_NOTHING if self._takes_any_width else fits
        return self._is_closing and not is_open and fits

    @property
    def opening(self) -> float:
        return self._opening

    @property
    def is_empty(self) -> bool:
        """It has closed on nothing."""
        return self._is_closing and self._opening <= _ON_NOTHING

    @property
    def is_grasping(self) -> bool:
        """The fingers are closing, and may be touching the object."""
        return self.is_on_object and not self.holds

    @property
    def least_rise_m_s(self) -> float:
        """Fingers that sank while they closed would press the object on the table."""
        return 0.0 if self.is_grasping else -math.inf

    @property
    def opening_for_policy(self) -> float:
        """A policy knows a grasp by one exact width, which no real object and gripper give."""
        if self.holds:
            return self._trained
        if self.is_grasping:
            return opening_while_closing(self._opening, self._trained)
        return self._opening

    @property
    def has_let_go(self) -> bool:
        held = (self._trained + 1) * (self._stopped_share or 1.0) - 1
        return not self._is_closing and self._opening > min(held + _MOVED / 2, 1 - _MOVED)

    @property
    def oddity(self) -> str | None:
        """What may explain a run that failed."""
        if self._stopped_share is None or abs(self._stopped_share - 1) < _ODD_SHARE:
            return None
        if self._takes_any_width:
            return None
        return (
            f"the fingers last stopped at {self._stopped_share:.0%} of the object's trained width"
        )

    @property
    def _width_share(self) -> float:
        return (self._opening + 1) / max(self._trained + 1, _STILL)

    def read(self, positions: Mapping[str, float], now_s: float, age_s: float = 0.0) -> None:
        if not math.isfinite(position := positions.get(self.joint, math.nan)):
            return
        self._lateness, self._impossible = "", None
        if not self._is_possible(position):
            self._impossible = position
        elif age_s > GRIPPER_TIMEOUT_S:
            self._lateness = f"; its readings arrive {age_s:.2f} s after their stamps"
        elif self._is_credible(opening := self._jaws.opening(position), now_s):
            self._opening, self._read_s = opening, now_s
            if self._is_awaited:
                closing_from = 1 - (_STILL if self._takes_any_width else _MOVED)
                self._is_awaited = opening < 1 - _MOVED if self._opens else opening > closing_from
                self._moved_s = now_s  # to have stood before they set off is no grasp
            if abs(opening - self._rested) > _STILL:
                self._rested, self._moved_s = opening, now_s
            self._review(now_s)

    def tell(self, opens: bool | None, now_s: float) -> None:
        """None leaves it as it is."""
        if opens is not None and opens != self._opens:
            self._opens, self._told_s, self._is_awaited = opens, now_s, not self.holds or opens
            self.grasps += not (opens or self.holds)
            self._is_closing = not opens
        self._review(now_s)

    def find_fault(self, now_s: float, is_running: bool) -> Fault | None:
        if self._impossible is not None and now_s - self._read_s > 2 * _CONFIRMED_S:
            return Fault(
                "stale_gripper",
                f"{self.joint} reads {self._impossible:g}, far outside its trained range of "
                f"{self._jaws.closed:g} to {self._jaws.open:g}; give it in the URDF's unit",
            )
        if self._reports_at_rest and now_s - self._read_s > GRIPPER_TIMEOUT_S:
            return Fault(
                "stale_gripper",
                f"no position for {GRIPPER_TIMEOUT_S} s from {self.joint}"
                + (self._lateness or "; check gripper_joint and gripper_states_topic"),
            )
        if is_running and self._is_awaited and now_s - self._told_s > STUCK_S:
            return Fault(
                "gripper_stuck",
                f"the gripper has not {'opened' if self._opens else 'closed'} within {STUCK_S:g} "
                "s; check that its controller is active, and gripper_topic",
            )
        return None

    def _is_possible(self, position: float) -> bool:
        low, high = sorted((self._jaws.closed, self._jaws.open))
        slack = _MOST_BEYOND * (high - low) if high - low < _LONGEST_SLIDE_M else math.pi / 2
        return low - slack <= position <= high + slack

    def _is_credible(self, opening: float, now_s: float) -> bool:
        gap_s = now_s - self._read_s
        # Fingers that hold stand still, so no time that has passed explains a change.
        possible = _LEAP if self.holds else _LEAP + _POSSIBLE_PER_S * gap_s
        if abs(opening - self._opening) > possible:
            self._doubted_s = now_s if self._doubted_s is None else self._doubted_s
            if now_s - self._doubted_s < _CONFIRMED_S:
                return False
        self._doubted_s = None
        return True

    def _review(self, now_s: float) -> None:
        # Only a later reading shows that the fingers stand, unless the driver then sends none.
        still_s = (self._read_s if self._reports_at_rest else now_s - _HELD_S) - self._moved_s
        has_stopped = self._is_closing and not self._is_awaited and still_s >= _HELD_S
        # An object settles in the fingers, and that is no new grasp.
        self.holds = (self.holds or has_stopped) and self.is_on_object
        self.has_held |= self.holds
        if has_stopped:
            self._stopped_share = self._width_share
