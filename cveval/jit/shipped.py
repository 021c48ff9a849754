"""Calls a kernel in the shared library that was built for its module.

A library's name holds the digest of its sources, so stale code is never found. It also holds a
checksum of the file, since loading a damaged library can crash the process.
"""

import ctypes
import os
import struct
import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import TypeAlias

from cveval.jit.signatures import ArrayType, Signature, TupleType
from cveval.jit.sources import JIT_FOLDER
from cveval.jit.targets import Target, host

# Takes a call's arguments, and the same flattened: scalars, and the address of each array object.
Entry: TypeAlias = Callable[[tuple[object, ...], list[object]], object]

FOLDER = os.path.join(JIT_FOLDER, "compiled")
# The wheel's build leaves its reason in this file when it gives up.
_NOT_BUILT = "not-built.txt"
# What an entry point returns when its kernel raised.
RAISED = -(2**63)
_FORMATS: dict[object, str] = {int: "q", float: "d", bool: "?7x"}
# What the level x86-64-v3 adds, by NumPy's names. An old NumPy reports only the first four.
_X86_FEATURES = "AVX", "AVX2", "F16C", "FMA3", "BMI", "BMI2", "LZCNT", "MOVBE"


class UnavailableError(Exception):
    """There is no shipped code for a kernel. The message is a clause that says why."""


class UnusableError(UnavailableError):
    """There is a library for a kernel, but it cannot be used."""


def library_stem(module: str, digest: str | None) -> str:
    return f"{module.rpartition('.')[2]}-{digest}"


def library_name(stem: str, code: bytes, target: Target) -> str:
    return f"{stem}.{zlib.crc32(code):08x}.{target.name}.{target.extension}"


def symbol_name(kernel: str, variant: int) -> str:
    return f"cveval_{kernel}_{variant}"


def missing_features() -> list[str]:
    """Return the instruction sets that the libraries need and this processor lacks."""
    if (target := host()) is None or target.processor != "x86-64-v3":
        return []
    # NumPy has asked the processor itself, which no system does in a portable way.
    names = "numpy._core._multiarray_umath", "numpy.core._multiarray_umath"
    core = sys.modules.get(names[0]) or sys.modules.get(names[1])
    features = getattr(core, "__cpu_features__", {"AVX2": False})
    return [name for name in _X86_FEATURES if not features.get(name, True)]


def load(stem: str, symbol: str, signature: Signature) -> Entry:
    """Return the entry point of a kernel, or raise `UnavailableError`."""
    if os.environ.get("CVEVAL_JIT") == "numba":
        raise UnavailableError("CVEVAL_JIT is numba")
    if os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0"):
        raise UnavailableError("NUMBA_BOUNDSCHECK is set")
    try:
        native = _open(stem)[symbol]
    except (OSError, AttributeError) as error:
        raise UnusableError(f"a library does not load ({error}); install cveval again") from None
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
def _open(stem: str) -> ctypes.CDLL:
    if (target := host()) is None:
        raise UnavailableError("cveval has no libraries for this system")
    names = os.listdir(FOLDER) if os.path.isdir(FOLDER) else []
    ending = f".{target.name}.{target.extension}"
    name = next((one for one in names if one.startswith(stem) and one.endswith(ending)), None)
    if name is None and _NOT_BUILT in names:
        reason = _read(_NOT_BUILT).decode()
        raise UnavailableError(f"the install built no libraries ({reason})")
    if name is None:
        raise UnavailableError("no library is up to date (python -m cveval.jit.build makes one)")
    if missing := missing_features():
        raise UnusableError(
            f"this processor lacks {', '.join(missing)}; CVEVAL_JIT=numba hides this line"
        )
    if name != library_name(stem, _read(name), target):
        raise OSError(f"{os.path.join(FOLDER, name)} is damaged")
    return ctypes.CDLL(os.path.join(FOLDER, name))


def _read(name: str) -> bytes:
    with open(os.path.join(FOLDER, name), "rb") as stream:
        return stream.read()


def _slot_formats(signature: Signature) -> str:
    formats = ""
    for kind in signature:
        if isinstance(kind, TupleType):
            formats += _slot_formats(kind.members)
        else:
            formats += "Q" if isinstance(kind, ArrayType) else _FORMATS[kind]
    return formats
