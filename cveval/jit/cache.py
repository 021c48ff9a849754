"""Keeps each kernel's machine code on disk, and loads it without importing Numba."""

import contextlib
import ctypes
import fcntl
import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from cveval.base.atomic import write_bytes

ENTRY_SYMBOL = "cveval_entry"
_PACKAGE = Path(__file__).parent.parent
_KERNEL_IMPORT = re.compile(rb"^from cveval\.kernels\.(\w+) import", re.MULTILINE)
_DIGEST_SIZE = 32
# An engine owns the memory that its code runs in.
_engines: list[Any] = []


def entry_point(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[[bytes], int]:
    """The compiled form of `function`, from the cache or else from Numba."""
    checked = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"
    platform = _processor(), llvmlite.__version__, object.__basicsize__
    variant = repr((function.__module__, signature, checked, platform))
    name = f"{function.__name__}.{blake2b(variant.encode(), digest_size=8).hexdigest()}.kernel"
    sources = _source_digest(Path(function.__code__.co_filename))
    code = _read(name, sources)
    if code is None:
        with _compile_lock(name) as folder:
            # Another process may have compiled it while this one waited for the lock.
            code = _read(name, sources)
            if code is None:
                from cveval.jit.compiler import machine_code

                code = machine_code(function, signature)
                if folder is not None:
                    with contextlib.suppress(OSError):
                        write_bytes(folder / name, _seal(code, sources) + code)
    return _link(code)


def cache_folders() -> list[Path]:
    """Where compiled kernels are looked for. New ones go to the first that can be written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "cveval")]
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [_PACKAGE / "kernels" / "__pycache__", Path(user, "cveval")]


def target_machine() -> Any:
    """A code generator for this processor, with the settings that Numba gives its own."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    name, features = _processor()
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(
        cpu=name, features=features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


@cache
def _processor() -> tuple[str, str]:
    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        return "generic", ""


@cache
def _source_digest(module: Path) -> bytes:
    """A digest of everything that decides the code of the kernels in `module`."""
    files = [module, *(_PACKAGE / "jit" / name for name in ("compiler.py", "lowering.py"))]
    digest = blake2b()
    for file in files:
        source = file.read_bytes()
        digest.update(source)
        for name in _KERNEL_IMPORT.findall(source):
            if (imported := _PACKAGE / "kernels" / f"{name.decode()}.py") not in files:
                files.append(imported)
    return digest.digest()


def _seal(code: bytes, sources: bytes) -> bytes:
    return blake2b(code, key=sources, digest_size=_DIGEST_SIZE).digest()


def _read(name: str, sources: bytes) -> bytes | None:
    """Stored code, unless it is absent, damaged, or was compiled from other sources."""
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            stored = (folder / name).read_bytes()
            if stored[:_DIGEST_SIZE] == _seal(stored[_DIGEST_SIZE:], sources):
                return stored[_DIGEST_SIZE:]
    return None


@contextlib.contextmanager
def _compile_lock(name: str) -> Iterator[Path | None]:
    """Let one process at a time compile `name`. Yields the folder to store it in, if any."""
    for folder in cache_folders():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = (folder / f"{name}.lock").open("ab")
        except OSError:
            continue
        with lock:
            # Some network file systems have no locks. The write is atomic regardless.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder
        return
    yield None


def _link(code: bytes) -> Callable[[bytes], int]:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
    return prototype(engine.get_function_address(ENTRY_SYMBOL))
