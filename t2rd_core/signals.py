"""Signal handlers that last for a block."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def handling(handler: Callable[..., Any], *numbers: signal.Signals) -> Iterator[None]:
    """Only the main thread gets signals, so in any other this does nothing."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
