"""Computes a digest of the files that decide a kernel's machine code."""

import os
import re
import zlib
from functools import cache

JIT_FOLDER = os.path.dirname(__file__)
KERNELS_FOLDER = os.path.join(os.path.dirname(JIT_FOLDER), "kernels")
KERNEL_IMPORT = re.compile(rb"\nfrom cveval\.kernels\.(\w+) import")
# These shape the code of every kernel.
_TOOLS = "compiler", "lowering", "portable_ir", "primitives", "signatures", "types"
_VECTORS = "vector_lowering", "vectors"
_LINKING = "linking", "shipped", "targets"


@cache
def source_digest(module_file: str) -> str | None:
    """Return the digest of a module, all kernel modules that it imports, and the compiler.

    It is None if there are no sources to read, as in a frozen program.
    """
    tools = _TOOLS + _VECTORS + _LINKING
    files = [module_file, *(os.path.join(JIT_FOLDER, f"{name}.py") for name in tools)]
    sources = b""
    for file in files:
        try:
            own, imported = _read(file)
        except OSError:
            return None
        sources += own
        files += [other for other in imported if other not in files]
    # Two checksums tell edits apart well enough, and importing hashlib would slow every start.
    return f"{zlib.crc32(sources):08x}{zlib.adler32(sources):08x}"


@cache
def _read(file: str) -> tuple[bytes, list[str]]:
    with open(file, "rb") as stream:
        # Git on Windows may change the line ends.
        source = stream.read().replace(b"\r\n", b"\n")
    names = dict.fromkeys(KERNEL_IMPORT.findall(source))
    imported = [os.path.join(KERNELS_FOLDER, f"{name.decode()}.py") for name in names]
    return source, imported
