"""Holds Ctrl-C back while LLVM works."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Deliver Ctrl-C only at the end of the block, or where it calls the function that it is given.

    A KeyboardInterrupt inside one of llvmlite's callbacks or finalisers is swallowed, and one
    between two of its calls can free an object twice.
    """
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield lambda: None
        return
    waiting: list[FrameType | None] = []

    def deliver() -> None:
        if waiting:
            frame = waiting[-1]
            waiting.clear()
            previous(signal.SIGINT, frame)

    signal.signal(signal.SIGINT, lambda _, frame: waiting.append(frame))
    try:
        yield deliver
    finally:
        signal.signal(signal.SIGINT, previous)
        deliver()
