"""The `@kernel`, `@helper` and `@inline` decorators.

Importing Numba takes longer than scoring COCO does. So a wheel ships the kernels as shared
libraries (`build`, `shipped`), and Numba is imported only to compile one that no library fits
(`on_demand`). That works because a kernel needs nothing from Numba's runtime, by these rules:

- Its annotations declare what it takes: ints, floats, bools, C-contiguous arrays
  (`cveval.jit.types`), and named tuples of those. Anything else is a TypeError at the call.
- It returns an int or nothing, and reports trouble in that int instead of raising.
- It allocates nothing: no `np.empty`, no array expression, no `a[:] = b`. Views are fine.
- Numba lets the compiler assume that signed sums and products do not overflow, and constants that
  do are folded wrongly. Where those must wrap, as in a hash, use `primitives`.
- It calls only `math`, built-ins, `cveval.jit.primitives`, `cveval.jit.vectors`, and `@helper` or
  `@inline` functions, whose types are inferred.
- It lives in a module of `cveval.kernels`, and takes constants and callees only from that module
  or by `from cveval.kernels.<module> import ...`. Those are the files that its digest covers.
"""

import os
import threading
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from importlib import import_module
from typing import Any, Generic, ParamSpec, TypeVar

from numpy import ndarray

from cveval.jit import shipped
from cveval.jit.registry import pending_helpers
from cveval.jit.signatures import Signature, declared_signatures, mismatch
from cveval.jit.sources import KERNELS_FOLDER, source_digest

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# Gains an entry when Ctrl-C stops a load. Threads that are loading then give up too.
_interrupts: list[None] = []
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
    """A function that runs as machine code, for the argument types that it declares."""

    def __init__(self, function: Callable[P, R]) -> None:
        update_wrapper(self, function)
        self.function = function
        # Taken now, since the file may be edited between its import and the first call.
        self.digest = source_digest(function.__globals__.get("__file__") or "")
        self._arity = function.__code__.co_argcount
        self._variants: dict[int, shipped.Entry] = {}
        # By the types and flags of arguments that have passed the checks.
        self._checked: dict[tuple[object, ...], shipped.Entry] = {}

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        values: tuple[object, ...] = arguments
        if keywords or len(values) != self._arity:
            values = self._bound(values, keywords)
        slots: list[object] = []
        given = _flatten(values, slots)
        entry: Any = self._checked.get(given)
        if entry is None:
            entry = self._checked[given] = self.load(self._variant_for(values))
        return entry(values, slots)

    def bound(self, *arguments: object) -> Callable[[], R]:
        """Check the arguments once, for many calls that differ only in what their arrays hold."""
        slots: list[object] = []
        _flatten(arguments, slots)
        entry: Any = self.load(self._variant_for(arguments))
        return partial(entry, arguments, slots)

    @cached_property
    def signatures(self) -> list[Signature]:
        return declared_signatures(self.function)

    def load(self, variant: int) -> shipped.Entry:
        """Return the code for one of `signatures`: shipped if possible, and else compiled."""
        interrupts = len(_interrupts)
        try:
            with _loading:
                if variant not in self._variants:
                    try:
                        self._variants[variant] = self.load_shipped(variant)
                    except shipped.UnavailableError as why:
                        self._variants[variant] = self._compiled(variant, interrupts, why)
                return self._variants[variant]
        except KeyboardInterrupt:
            if threading.current_thread() is not threading.main_thread():
                raise InterruptedError("Ctrl-C stopped the compile of a kernel") from None
            _interrupts.append(None)
            raise

    def load_shipped(self, variant: int) -> shipped.Entry:
        """Return the shipped code for one of `signatures`, or raise `UnavailableError`."""
        stem = shipped.library_stem(self.function.__module__, self.digest)
        symbol = shipped.symbol_name(self.function.__name__, variant)
        return shipped.load(stem, symbol, self.signatures[variant])

    def _compiled(self, variant: int, interrupts: int, why: Exception) -> shipped.Entry:
        from cveval.jit.interrupts import deferred_interrupts

        with deferred_interrupts() as deliver:
            from cveval.jit.on_demand import load

            def check() -> None:
                deliver()
                if len(_interrupts) != interrupts:
                    raise KeyboardInterrupt

            compiled = load(self.function, self.signatures[variant], self.digest, check, why)
        return lambda arguments, slots: compiled(*arguments)

    def _bound(self, values: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        import inspect

        bound = inspect.signature(self.function).bind(*values, **keywords)
        bound.apply_defaults()
        return bound.args

    def _variant_for(self, values: tuple[object, ...]) -> int:
        names, reasons = self.function.__code__.co_varnames, []
        for variant, signature in enumerate(self.signatures):
            reason = next(filter(None, map(mismatch, values, signature, names)), None)
            if reason is None:
                return variant
            reasons.append(reason)
        raise TypeError(f"kernel {self.function.__name__}: {'; or '.join(dict.fromkeys(reasons))}")


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Make `function` a kernel: compiled without fast math, and run without the GIL."""
    return Kernel(function)


def kernels_of(module: str) -> list[Kernel[..., Any]]:
    """Return the kernels that a module defines."""
    found = (value for value in vars(import_module(module)).values() if isinstance(value, Kernel))
    return [one for one in dict.fromkeys(found) if one.function.__module__ == module]


def all_kernels() -> dict[str, list[Kernel[..., Any]]]:
    """Return every kernel of the package, by the full name of its module."""
    import pkgutil

    modules = (f"cveval.kernels.{found.name}" for found in pkgutil.iter_modules([KERNELS_FOLDER]))
    return {module: kernels for module in modules if (kernels := kernels_of(module))}


def _flatten(values: tuple[Any, ...], slots: list[object]) -> tuple[object, ...]:
    """Append what stands for each value in a call of shipped code, and return their types."""
    types: list[object] = []
    for value in values:
        if isinstance(value, ndarray):
            # The entry point reads address and shape from the object, as a C extension would.
            slots.append(id(value))
            types.append((value.dtype, value.ndim, value.flags.num))
        elif isinstance(value, tuple):
            types.append((type(value), _flatten(value, slots)))
        else:
            slots.append(value)
            types.append(type(value))
    return tuple(types)
