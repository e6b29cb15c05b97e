"""Notice another program that commands the same arm."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Hashable

from t2rd_core.runtime.safety import Fault

_QUIET_S = 0.25
_LONGEST_STOP = 25  # commands
_REMEMBERED = 200  # commands, which covers any queue between us and ourselves


class Competitors:
    """Told of each command that we send or hear, by any value that tells commands apart.

    Another publisher that is merely there is no rival, so two nodes may take turns at one arm.
    """

    def __init__(self) -> None:
        self._sent: deque[Hashable] = deque(maxlen=_REMEMBERED)
        self._last: Hashable = None
        self._repeats, self._heard_s = 0, -math.inf

    def note_sent(self, command: Hashable) -> None:
        self._sent.appendleft(command)

    def note_heard(self, command: Hashable, now_s: float, is_moving: bool) -> None:
        """`command` is None for a zero twist. `is_moving` is whether we command the arm too."""
        if command is not None and command in self._sent:
            return
        self._repeats = self._repeats + 1 if command == self._last else 0
        self._last = command
        # A stop repeats one command and falls silent, and the arm is then free at once.
        is_stop = command is None or 0 < self._repeats <= _LONGEST_STOP
        if not is_stop:
            self._heard_s = now_s
        elif not is_moving:
            self._heard_s = -math.inf

    def find_fault(self, now_s: float) -> Fault | None:
        if now_s - self._heard_s > _QUIET_S:
            return None
        return Fault("other_commander", "another program is commanding the arm; stop one of them")
