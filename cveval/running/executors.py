"""Runs tasks on a caller's executor: a Dask client, or any from `concurrent.futures`."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from cveval.base.urls import protocol_of
from cveval.errors import InputError, brief, warn
from cveval.io.paths import HeldFile

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
R = TypeVar("R")

# Enough to occupy a large cluster, without holding every task's data at once.
_IN_FLIGHT = 2048


def check_executor(executor: object) -> None:
    """Refuse the value of an `executor=` option before any work is done."""
    if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor is {brief(executor)}, but must be a distributed.Client or a "
            "concurrent.futures.Executor. For a scheduler's address, give Client(address)."
        )
    if _is_dask(executor) and hasattr(executor, "run"):
        if not executor.nthreads():  # type: ignore[attr-defined]
            address = executor.scheduler.address  # type: ignore[attr-defined]
            warn([f"Waiting for a worker. Start one with `dask worker {address}`."])
        for outcome in executor.run(_guard(), None).values():
            _result(outcome)


def stream_remote(
    executor: Any, task: Callable[[T], R], items: Iterable[T], consume: Callable[[R], object]
) -> None:
    """`for item in items: consume(task(item))`, with the tasks on the executor, which stays open.

    A task may run twice, as when Dask loses a worker, but each result is consumed once and in
    order. After an error or Ctrl-C the tasks that have not started are cancelled.
    """
    is_dask = _is_dask(executor)
    if hasattr(executor, "get_executor"):
        # Dask would otherwise reuse the result of an equal call, though the files may have changed.
        executor = executor.get_executor(pure=False)
    pending: deque[Future[Any]] = deque()

    def submit(work: Callable[[], R]) -> "Future[Any]":
        if not is_dask:
            return executor.submit(work)
        import cloudpickle

        return executor.submit(_guard(), cloudpickle.dumps(work))

    def consume_oldest() -> None:
        outcome = pending.popleft().result()
        consume(_result(outcome) if is_dask else outcome)

    try:
        for item in items:
            pending.append(submit(partial(task, item)))
            if len(pending) >= _IN_FLIGHT:
                consume_oldest()
        while pending:
            consume_oldest()
    finally:
        for future in pending:
            future.cancel()


def _is_dask(executor: object) -> bool:
    return any(kind.__module__.startswith("distributed.") for kind in type(executor).__mro__)


def _version() -> str:
    # Not imported, since the package's root lies above this layer.
    return sys.modules["cveval"].__version__


def _guard() -> Callable[[bytes | None], tuple[str, object]]:
    """A function that unpickles work and does it, but only where this cveval is installed.

    A Dask worker that cannot unpickle a task shuts down, and the task waits for ever. An inner
    function travels as code, so that neither a worker nor the scheduler needs cveval to load it.
    """

    def sources(package: ModuleType) -> str:
        """A digest, since commits between two releases all have one version. Empty if unknown."""
        from hashlib import sha256
        from pathlib import Path

        if "_digest" not in vars(package):
            paths = Path(package.__path__[0]).rglob("*.py")
            texts = sorted(b"\n".join(path.read_bytes().splitlines()) for path in paths)
            vars(package)["_digest"] = sha256(b"".join(texts)).hexdigest() if texts else ""
        return vars(package)["_digest"]

    wanted, digest = _version(), sources(sys.modules["cveval"])

    def cveval_task(work: bytes | None) -> tuple[str, object]:
        import pickle
        import socket
        from importlib import import_module

        worker = f"A Dask worker on {socket.gethostname()}"
        try:
            package = import_module("cveval")
            found = package.__version__
        except (ImportError, AttributeError) as error:
            return f"{worker} cannot import cveval ({error})", None
        if found != wanted:
            return f"{worker} has cveval {found}", None
        if digest and sources(package) not in ("", digest):
            return (
                f"{worker} has cveval {found} from another commit, in {package.__path__[0]}",
                None,
            )
        return "", work and pickle.loads(work)()

    return cveval_task


def _result(outcome: tuple[str, R]) -> R:
    problem, result = outcome
    if problem:
        raise InputError(
            f"{problem}, but this is cveval {_version()}. Install the same cveval for every "
            "worker, and start them again."
        )
    return result


def for_workers(given: T) -> T | str:
    """A path made absolute, since workers have their own folders. Anything else is unchanged."""
    if not isinstance(given, str | os.PathLike):
        return given
    if isinstance(given, HeldFile):
        return given.for_workers()
    if protocol_of(str(given)):
        return given
    # Not `abspath`, which would read "link/.." as the folder that holds the link.
    return os.path.join(os.getcwd(), given)
