"""CI cancels a job with SIGTERM. It ends a command as Ctrl-C does: with a report, and without litter."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """Unless the signal has a handler already."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def ending() -> None:
    """From here on the signal is ignored, so that it cannot cut the report off."""
    if signal.getsignal(signal.SIGTERM) is _interrupt:
        signal.signal(signal.SIGTERM, lambda *_: None)


def _interrupt(*_: object) -> None:
    ending()
    raise KeyboardInterrupt
