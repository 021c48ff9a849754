"""A progress bar on standard error, if that is a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

# A run that ends sooner shows no bar, and does not pay for importing one.
_DELAY_SECONDS = 0.5


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None] | None]:
    """Yield a function to call with the items done and their total, or None off a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    started = time.monotonic()
    bar: Any = None

    def advance(done: int, total: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, total=total)
        elif done < total and time.monotonic() - started >= _DELAY_SECONDS:
            bar = _new_bar()
            bar.add_task(description, completed=done, total=total)
            bar.start()

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()


def _new_bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
