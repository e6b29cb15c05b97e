"""How a command is stopped: by signals, and by the end of the process that started it."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# For the environment of a command whose stdin is a pipe that its parent keeps open.
STOP_WITH_PARENT = {"T2RD_STOP_WITH_STDIN": "1"}


@contextmanager
def handling(handler: Callable[..., Any], *numbers: signal.Signals) -> Iterator[None]:
    """Only the main thread gets signals, so in any other this does nothing."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def stop_with_parent() -> None:
    """The system closes the pipe however the parent ends, `kill -9` included."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if any(os.environ.pop(name, None) for name in STOP_WITH_PARENT):
        threading.Thread(target=watch, daemon=True).start()
