"""The first route: calls a kernel in the shared library that was built for its module.

A library's name holds the digest of its sources, so stale code is never found.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, TypeAlias

from cveval.jit.signatures import ArrayType, Signature, TupleType
from cveval.jit.sources import JIT_FOLDER

# Takes a call's arguments, and the same flattened: scalars, and the address of each array object.
Entry: TypeAlias = Callable[[tuple[object, ...], list[object]], object]

FOLDER = os.path.join(JIT_FOLDER, "compiled")
# What an entry point returns when its kernel raised.
RAISED = -(2**63)
_FORMATS: dict[object, str] = {int: "q", float: "d", bool: "?7x"}


class ProcessorLevel(NamedTuple):
    """What the libraries are compiled for: LLVM's name, and its features as Linux names them."""

    name: str
    features: frozenset[str] = frozenset()


_V2 = "cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3"
_V3 = "abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"
_LEVELS = {"x86_64": ProcessorLevel("x86-64-v3", frozenset(_V2 + _V3))}


def level() -> ProcessorLevel | None:
    """The processor level of libraries for this system, if it has any."""
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return None
    return _LEVELS.get(os.uname().machine)


def library_name(module: str, digest: str | None) -> str:
    return f"{module.rpartition('.')[2]}-{digest}.so"


def symbol_name(kernel: str, variant: int) -> str:
    return f"cveval_{kernel}_{variant}"


def is_wanted() -> bool:
    """Whether the environment and the processor allow shipped code."""
    if os.environ.get("CVEVAL_JIT") == "numba":
        return False
    return os.environ.get("NUMBA_BOUNDSCHECK", "0") in ("", "0") and _processor_fits()


def load(library: str, symbol: str, signature: Signature) -> Entry | None:
    """The entry point, or None if it was not built."""
    try:
        native = _open(library)[symbol]
    except (OSError, AttributeError):
        return None
    native.argtypes, native.restype = [ctypes.c_char_p], ctypes.c_int64
    # The first slot says where an array object's fields begin, so one library suits any Python.
    pack = partial(struct.Struct("=q" + _slot_formats(signature)).pack, object.__basicsize__)

    def entry(arguments: tuple[object, ...], slots: list[object]) -> int:
        status = native(pack(*slots))
        if status == RAISED:
            raise RuntimeError(f"{symbol} raised an exception; NUMBA_BOUNDSCHECK=1 shows which")
        return status

    return entry


@cache
def _open(library: str) -> ctypes.CDLL:
    return ctypes.CDLL(os.path.join(FOLDER, library))


@cache
def _processor_fits() -> bool:
    return (wanted := level()) is not None and wanted.features <= _processor_features()


def _processor_features() -> set[str]:
    try:
        with open("/proc/cpuinfo", "rb") as lines:
            flags = next((line for line in lines if line.startswith(b"flags")), b"")
    except OSError:
        return set()
    return set(flags.decode().split())


def _slot_formats(signature: Signature) -> str:
    formats = ""
    for kind in signature:
        if isinstance(kind, TupleType):
            formats += _slot_formats(kind.members)
        else:
            formats += "Q" if isinstance(kind, ArrayType) else _FORMATS[kind]
    return formats
