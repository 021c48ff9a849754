"""The `@kernel`, `@helper` and `@inline` decorators.

Importing Numba and loading its own cache take longer than scoring COCO does. So Numba is
imported only to compile: the machine code is kept, and later processes call it through ctypes.
That works because a kernel needs nothing from Numba's runtime, by these rules:

- It takes C-contiguous arrays, ints, floats, bools, and named tuples of those.
- It returns an int or nothing, and reports trouble in that int instead of raising.
- It allocates nothing: no `np.empty`, no array expression, no `a[:] = b`. Views are fine.
- It calls only `math`, built-ins, `cveval.kernels.primitives`, and `@helper` or `@inline`
  functions.
- It lives in `cveval.kernels`, and takes constants and callees only from its own module or by
  `from cveval.kernels.<module> import ...`. Those files are what the cache watches.
"""

import os
import struct
import sys
import threading
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# What an entry point returns when its kernel raised, as under NUMBA_BOUNDSCHECK=1.
RAISED = -(2**63)
_BOOLS, _FLOATS = (bool, np.bool_), (float, np.floating)

# Each is called before a kernel is compiled. The command line uses this to say so.
compile_listeners: list[Callable[[], None]] = []
# Functions that kernels may call and Numba has yet to hear of, each with whether to inline it.
pending_helpers: list[tuple[Callable[..., Any], bool]] = []

_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit locks that nobody releases.
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


def helper(function: F) -> F:
    """Let kernels call `function`."""
    pending_helpers.append((function, False))
    return function


def inline(function: F) -> F:
    """Like `helper`, for a small function in a hot loop: it is always inlined."""
    pending_helpers.append((function, True))
    return function


class Kernel(Generic[P, R]):
    """A function that is compiled, once for each set of argument types, on its first call."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function
        self.entries: dict[tuple[Any, ...], Callable[..., Any]] = {}
        update_wrapper(self, function)

    def __call__(self, *arguments: P.args, **_: P.kwargs) -> R:
        slots: list[Any] = []
        signature = _flatten(arguments, slots)
        entry = self.entries.get(signature) or self._load(signature, slots)
        return entry(arguments, slots)

    def _load(self, signature: tuple[Any, ...], slots: list[Any]) -> Callable[..., Any]:
        with _loading:
            if signature not in self.entries:
                self.entries[signature] = self._build(signature, slots)
            return self.entries[signature]

    def _build(self, signature: tuple[Any, ...], slots: list[Any]) -> Callable[..., Any]:
        if sys.platform != "linux" or os.environ.get("CVEVAL_JIT") == "numba":
            # Loading machine code ourselves is tested on Linux only.
            from cveval.jit.compiler import numba_dispatcher

            dispatcher = numba_dispatcher(self.function, signature)
            return lambda arguments, slots: dispatcher(*arguments)

        from cveval.jit.cache import entry_point

        native = entry_point(self.function, signature)
        pack = struct.Struct("".join("d" if type(s) is float else "q" for s in slots)).pack

        def entry(arguments: tuple[Any, ...], slots: list[Any]) -> int:
            status = native(pack(*slots))
            if status == RAISED:
                raise IndexError(f"kernel {self.function.__name__} left the bounds of an array")
            return status

        return entry


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Make `function` a kernel: compiled without fast math, and run without the GIL."""
    return Kernel(function)


def _flatten(values: tuple[Any, ...], slots: list[Any]) -> tuple[Any, ...]:
    """Append the 8-byte slots that stand for `values`, and return their types."""
    types: list[Any] = []
    for value in values:
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError("kernels take C-contiguous arrays only")
            # The entry point reads address and shape from the object, as a C extension would.
            slots.append(id(value))
            types.append((value.dtype, value.ndim))
        elif isinstance(value, tuple):
            types.append((type(value), _flatten(value, slots)))
        elif isinstance(value, _BOOLS):
            slots.append(int(value))
            types.append(bool)
        elif isinstance(value, _FLOATS):
            slots.append(float(value))
            types.append(float)
        else:
            slots.append(value.__index__())
            types.append(int)
    return tuple(types)
