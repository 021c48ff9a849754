"""Runs tasks on a caller's executor: a Dask client, or any from `concurrent.futures`."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from cveval.errors import InputError, brief

T = TypeVar("T")
R = TypeVar("R")

# Enough to occupy a large cluster, without holding every task's data at once.
_IN_FLIGHT = 2048


def check_executor(executor: Any) -> None:
    """Refuse the value of an `executor=` option before any work is done."""
    if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor is {brief(executor)}, but must be a distributed.Client or a "
            "concurrent.futures.Executor. For a scheduler's address, give Client(address)."
        )


def stream_remote(
    executor: Any, task: Callable[[T], R], items: Iterable[T], consume: Callable[[R], object]
) -> None:
    """`for item in items: consume(task(item))`, with the tasks on the executor, which stays open.

    A task may run twice, as when Dask loses a worker, but each result is consumed once and in
    order. After an error or Ctrl-C the tasks that have not started are cancelled.
    """
    if hasattr(executor, "get_executor"):
        # Dask would otherwise reuse the result of an equal call, though the files may have changed.
        executor = executor.get_executor(pure=False)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            # As one callable, since Dask looks inside arguments and rebuilds their containers.
            pending.append(executor.submit(partial(task, item)))
            if len(pending) >= _IN_FLIGHT:
                consume(pending.popleft().result())
        while pending:
            consume(pending.popleft().result())
    finally:
        for future in pending:
            future.cancel()


def for_workers(given: T) -> T | str:
    """A path made absolute, since workers have their own folders. Anything else is unchanged."""
    if not isinstance(given, str | os.PathLike):
        return given
    # Not `abspath`, which would read "link/.." as the folder that holds the link.
    return os.path.join(os.getcwd(), given)
