"""Making Python objects by the million."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Hold off the cycle collector, which would walk all live objects again and again.

    It also works as a decorator. Nothing is lost: cycles are found once it runs again.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
