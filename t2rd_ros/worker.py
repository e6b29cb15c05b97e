"""A thread for inference, so that the control loop can still stop the arm if inference hangs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class NewestOnlyWorker(Generic[_Item]):
    """Handles one item at a time. An item that has to wait is replaced by a newer one."""

    def __init__(self, handle: Callable[[_Item], None]) -> None:
        self._handle = handle
        self._waiting: _Item | None = None
        self._closed = False
        self._changed = threading.Condition()
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._work, name="inference", daemon=True)
        self._thread.start()

    def submit(self, item: _Item, patience_s: float) -> None:
        """Waits a little for the work, which is slow while this thread competes for the GIL."""
        self._finished.clear()
        with self._changed:
            self._waiting = item
            self._changed.notify()
        self._finished.wait(patience_s)

    def close(self, timeout_s: float) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(timeout_s)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._waiting is not None)
                item, self._waiting = self._waiting, None
            if self._closed or item is None:
                return
            self._handle(item)
            self._finished.set()
