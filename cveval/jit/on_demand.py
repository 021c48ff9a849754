"""Compiles a kernel on first use, as a plain function in Numba's own cache.

That cache watches only the kernel's own file, and ignores bounds checks. So the function is given a
name that stands for all that decides its code. Processes that share a name write the same code.
"""

import contextlib
import logging
import threading
from collections.abc import Callable
from hashlib import blake2b
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import event

from cveval.jit.compiler import compiling, dispatcher_of, numba_type
from cveval.jit.registry import compile_listeners
from cveval.jit.shipped import UnusableError
from cveval.jit.signatures import Signature

# A dispatcher owns the memory that its code runs in.
_dispatchers: list[object] = []
_has_warned = threading.Event()


class _Passes(event.Listener):
    """Acts between the compiler's passes, none of which runs if the cache has the code."""

    def __init__(self, check_interrupt: Callable[[], None], why: Exception) -> None:
        self.check_interrupt, self.thread = check_interrupt, threading.get_ident()
        self.why = str(why)
        self.unaware = [] if _has_warned.is_set() else list(compile_listeners)

    def on_start(self, _: object) -> None:
        if threading.get_ident() == self.thread:
            while self.unaware:
                self.unaware.pop()(self.why)
            self.check_interrupt()

    def on_end(self, _: object) -> None:
        pass


def load(
    function: Callable[..., object],
    signature: Signature,
    digest: str | None,
    check_interrupt: Callable[[], None],
    why: Exception,
) -> Callable[..., object]:
    """Return the compiled form of `function`, which does not check its arguments.

    `why` is the reason that no shipped code serves. A library that cannot be used is worth one line
    in every process, and any other reason only when there is something to compile.
    """
    if isinstance(why, UnusableError) and not _has_warned.is_set():
        _has_warned.set()
        logging.getLogger("cveval").warning("cveval falls back to Numba, since %s.", why)
    argument_types = tuple(map(numba_type, signature))
    with compiling(), event.install_listener("numba:run_pass", _Passes(check_interrupt, why)):
        cached = _through_cache(function, argument_types, digest) if digest else None
        dispatcher = cached or dispatcher_of(function, nogil=True)
        _dispatchers.append(dispatcher)
        return dispatcher.compile(argument_types)


def _through_cache(
    function: Callable[..., object], argument_types: tuple[object, ...], digest: str
) -> Any:
    """Return a dispatcher that has the code, or None if the cache cannot be used."""
    settings = numba.config
    processor = settings.CPU_NAME or llvm.get_host_cpu_name()
    facts = digest, str(argument_types), bool(settings.BOUNDSCHECK), processor, numba.__version__
    name = f"{function.__name__}_{blake2b(repr(facts).encode(), digest_size=10).hexdigest()}"
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = name
    try:
        dispatcher = dispatcher_of(renamed, nogil=True, cache=True)
    except RuntimeError:
        return None
    # An OSError is a cache that cannot be written, perhaps after the code is compiled.
    with contextlib.suppress(OSError):
        try:
            dispatcher.compile(argument_types)
        except Exception:
            # A damaged file can raise anything. This empties the kernel's cache.
            dispatcher.recompile()
            dispatcher.compile(argument_types)
    return dispatcher if dispatcher.signatures else None
