"""Putting off Ctrl-C, or a scheduler's SIGTERM, until work can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import ranks


@contextmanager
def deferred() -> Iterator[threading.Event]:
    """Give an event that the first signal sets. A second one interrupts at once.

    Under torchrun signals act as usual, since processes would not stop at the same step.
    """
    asked = threading.Event()

    def handle(*_: Any) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    is_ours = threading.current_thread() is threading.main_thread() and ranks.count() == 1
    heeded = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in heeded if is_ours}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
