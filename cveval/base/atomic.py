"""Writes a file whole or not at all."""

import contextlib
import os
import stat

from cveval.base.aliases import PathLike


def write_bytes(path: PathLike, data: bytes) -> None:
    """Replace `path` with `data`. A full disk or Ctrl-C leaves the old file as it was."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        # A pipe or a device is written to; replacing it would destroy it.
        with open(path, "wb") as stream:
            stream.write(data)
        return
    target = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(target), f".cveval-{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if mode is not None:
            os.chmod(partial, stat.S_IMODE(mode))
        os.replace(partial, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError):
            error.filename = os.fspath(path)
        raise
