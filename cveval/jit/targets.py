"""The systems that libraries are built for. The wheel's build reads this file on its own."""

import os
import sys
from typing import NamedTuple


class Target(NamedTuple):
    """A system, with LLVM's names for it and its processor, and the platform tag of its wheel."""

    name: str
    triple: str
    processor: str
    tag: str
    extension: str


TARGETS = {
    name: Target(name, *facts)
    for name, *facts in (
        ("linux-x86_64", "x86_64-unknown-linux-gnu", "x86-64-v3", "manylinux_2_17_x86_64", "so"),
        ("linux-aarch64", "aarch64-unknown-linux-gnu", "generic", "manylinux_2_17_aarch64", "so"),
        ("windows-x86_64", "x86_64-pc-windows-msvc", "x86-64-v3", "win_amd64", "dll"),
        ("macos-arm64", "arm64-apple-macos11", "apple-m1", "macosx_11_0_arm64", "dylib"),
    )
}


def host() -> Target | None:
    """Return the target whose libraries this Python can load, if there is one."""
    # The modules `platform` and `sysconfig` would slow every start.
    if sys.platform == "win32":
        name = "windows-x86_64" if "AMD64" in sys.version else ""
    else:
        name = f"{sys.platform.replace('darwin', 'macos')}-{os.uname().machine}"
    return TARGETS.get(name) if sys.maxsize > 2**32 else None


def chosen() -> Target | None:
    """Return the target to build for: the one that CVEVAL_TARGET names, or else the host."""
    name = os.environ.get("CVEVAL_TARGET")
    if name and name not in TARGETS:
        raise ValueError(f"CVEVAL_TARGET is {name!r}, but must be one of {', '.join(TARGETS)}")
    return TARGETS[name] if name else host()


def system_linker(target: Target) -> str | None:
    """Return the path of this system's linker, if it serves. That spares a download of 100 MB."""
    import shutil

    is_native_linux = sys.platform == "linux" and target == host()
    return shutil.which(os.environ.get("LD", "ld")) if is_native_linux else None
