"""Reads a kernel's annotations, and checks a call's arguments against them."""

from collections.abc import Callable
from itertools import product
from typing import (
    Annotated,
    ForwardRef,
    NamedTuple,
    TypeAlias,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from cveval.jit.types import Writes


class ArrayType(NamedTuple):
    dtype: np.dtype
    rank: int
    written: bool


class TupleType(NamedTuple):
    kind: type
    members: "Signature"


# A scalar is `int`, `float` or `bool`.
ArgumentType: TypeAlias = ArrayType | TupleType | type
Signature: TypeAlias = tuple[ArgumentType, ...]

_SCALARS: dict[object, tuple[type, ...]] = {
    bool: (int, np.bool_, np.integer),
    int: (int, np.integer),
    float: (float, int, np.floating, np.integer),
}


def declared_signatures(function: Callable[..., object]) -> list[Signature]:
    """Return each set of argument types that `function` is compiled for."""
    hints, code = _annotations(function), function.__code__
    if hints.get("return", ...) not in (int, bool, None, type(None)):
        raise TypeError(f"kernel {function.__name__} must be declared to return an int or None")
    names = code.co_varnames[: code.co_argcount]
    label = f"kernel {function.__name__}"
    return list(product(*(_choices(hints.get(name), False, f"{label}: {name}") for name in names)))


def _annotations(owner: Callable[..., object]) -> dict[str, object]:
    """`get_type_hints` is too slow for start-up, and is needed only for quoted annotations."""
    hints = owner.__annotations__
    is_quoted = any(isinstance(hint, (str, ForwardRef)) for hint in hints.values())
    return get_type_hints(owner, include_extras=True) if is_quoted else hints


def _choices(hint: object, written: bool, label: str) -> list[ArgumentType]:
    notes: list[object] = []
    if get_origin(hint) is Annotated:
        hint, *notes = get_args(hint)
    written = written or Writes() in notes
    if get_origin(hint) is Union:
        return [kind for member in get_args(hint) for kind in _choices(member, written, label)]
    if notes and isinstance(notes[0], int):
        (element,) = get_args(get_args(hint)[1])
        return [ArrayType(np.dtype(element), notes[0], written)]
    if isinstance(hint, type) and hint in _SCALARS:
        return [hint]
    if isinstance(hint, type) and hasattr(hint, "_fields"):
        fields = (
            _choices(field, written or Writes(name) in notes, f"{label}.{name}")
            for name, field in _annotations(hint).items()
        )
        return [TupleType(hint, members) for members in product(*fields)]
    raise TypeError(
        f"{label} must be annotated as int, float, bool, an array of cveval.jit.types, or a named "
        "tuple of those"
    )


def mismatch(value: object, kind: ArgumentType, label: str) -> str | None:
    """Say why `value` cannot be passed as `kind`, if it cannot."""
    if isinstance(kind, TupleType):
        if not isinstance(value, kind.kind):
            return f"{label} must be a {kind.kind.__name__}, not {type(value).__name__}"
        for name, member in zip(kind.kind.__annotations__, kind.members, strict=True):
            if reason := mismatch(getattr(value, name), member, f"{label}.{name}"):
                return reason
    elif isinstance(kind, ArrayType):
        if not isinstance(value, np.ndarray):
            return f"{label} must be an array, not {type(value).__name__}"
        if value.dtype != kind.dtype or value.ndim != kind.rank:
            return f"{label} must be {kind.rank}-D {kind.dtype}, not {value.ndim}-D {value.dtype}"
        if not value.flags.c_contiguous:
            return f"{label} must be C-contiguous"
        if kind.written and not value.flags.writeable:
            return f"{label} is written to, and must not be read-only"
    elif not isinstance(value, _SCALARS[kind]):
        return f"{label} must be {kind.__name__}, not {type(value).__name__}"
    return None
