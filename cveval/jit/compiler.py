"""Tells Numba what both routes share: the options, the helpers, the primitives and the types."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numba
from numba import types
from numba.extending import register_jitable

from cveval.jit import lowering, vector_lowering
from cveval.jit.registry import pending_helpers
from cveval.jit.signatures import ArgumentType, ArrayType, TupleType

# Fast math could fuse or reorder operations, and one bit can decide a tie between two overlaps.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Without Numba's runtime there are no reference counts, and nothing to link against. The option
# is private, and compiling on first use can do without it.
with contextlib.suppress(AttributeError):
    if hasattr(numba.core.cpu.CPUTargetOptions, "_nrt"):
        _OPTIONS["_nrt"] = False
_SCALARS: dict[object, types.Type] = {bool: types.boolean, int: types.int64, float: types.float64}

lowering.register()
vector_lowering.register()


def dispatcher_of(function: Callable[..., object], **options: bool) -> Any:
    """Return `numba.njit(function)`, for use within `compiling()`."""
    return numba.njit(**_OPTIONS, **options)(function)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    while pending_helpers:
        function, always_inline = pending_helpers.pop()
        register_jitable(forceinline=always_inline, **_OPTIONS)(function)
    # Kernels rely on integers that wrap, so as plain Python they would give wrong numbers.
    disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = disabled


def numba_type(kind: ArgumentType) -> types.Type:
    """Numba refuses to compile a store into an array that is not declared as written."""
    if isinstance(kind, ArrayType):
        return types.Array(numba.from_dtype(kind.dtype), kind.rank, "C", readonly=not kind.written)
    if isinstance(kind, TupleType):
        return types.BaseTuple.from_types(list(map(numba_type, kind.members)), kind.kind)
    return _SCALARS[kind]
