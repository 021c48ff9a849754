"""The second route: compiles a kernel on first use, as a plain function in Numba's own cache.

That cache watches only the kernel's own file, ignores bounds checks, and trusts what it reads. So
the function is given a name that stands for all that decides its code, and its files are sealed.
"""

import contextlib
import platform
import threading
from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import event

from cveval.jit.compiler import compiling, dispatcher_of, numba_type
from cveval.jit.kernel import compile_listeners
from cveval.jit.locks import locked
from cveval.jit.signatures import Signature

# A dispatcher owns the memory that its code runs in.
_dispatchers: list[object] = []


class _Passes(event.Listener):
    """Acts between the compiler's passes, none of which runs if the cache has the code."""

    def __init__(self, check_interrupt: Callable[[], None]) -> None:
        self.check_interrupt, self.thread = check_interrupt, threading.get_ident()
        self.unaware = list(compile_listeners)

    def on_start(self, _: object) -> None:
        if threading.get_ident() == self.thread:
            while self.unaware:
                self.unaware.pop()()
            self.check_interrupt()

    def on_end(self, _: object) -> None:
        pass


def load(
    function: Callable[..., object],
    signature: Signature,
    digest: str | None,
    check_interrupt: Callable[[], None],
) -> Callable[..., object]:
    """The compiled form of `function`, which does not check its arguments."""
    argument_types = tuple(map(numba_type, signature))
    with compiling(), event.install_listener("numba:run_pass", _Passes(check_interrupt)):
        dispatcher = None
        if digest is not None:
            dispatcher = _through_cache(function, argument_types, digest)
        if dispatcher is None:
            dispatcher = dispatcher_of(function, nogil=True)
        _dispatchers.append(dispatcher)
        return dispatcher.compile(argument_types)


def _through_cache(
    function: Callable[..., object], argument_types: tuple[object, ...], digest: str
) -> Any:
    """A dispatcher, or None if there is no folder to keep the code in."""
    processor = platform.machine(), numba.config.CPU_NAME or llvm.get_host_cpu_name()
    versions = numba.__version__, platform.python_version_tuple()[:2]
    facts = digest, str(argument_types), bool(numba.config.BOUNDSCHECK), processor, versions
    name = f"{function.__name__}_{blake2b(repr(facts).encode(), digest_size=10).hexdigest()}"
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = name
    try:
        dispatcher = dispatcher_of(renamed, nogil=True, cache=True)
    except RuntimeError:
        return None
    seal = Path(dispatcher.stats.cache_path, f"{name}.seal")
    # An OSError is a cache that cannot be cleared or written, perhaps after the code is compiled.
    with locked(seal.with_suffix(".lock")), contextlib.suppress(OSError):
        if not (seal.exists() and seal.read_bytes() == _contents(seal)):
            for file in _files(seal):
                file.unlink()
        dispatcher.compile(argument_types)
        if dispatcher.stats.cache_misses:
            seal.write_bytes(_contents(seal))
    return dispatcher if dispatcher.signatures else None


def _files(seal: Path) -> list[Path]:
    return sorted(seal.parent.glob(f"*{seal.stem}*.nb[ic]"))


def _contents(seal: Path) -> bytes:
    return blake2b(b"".join(file.read_bytes() for file in _files(seal))).digest()
