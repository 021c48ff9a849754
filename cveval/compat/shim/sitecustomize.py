"""Python imports this as it starts. Under `cveval run`, it says at exit if nothing used cveval.

It imports none of cveval, so that it costs the program nothing.
"""

import atexit
import contextlib
import os
import sys
from importlib import import_module


def _report(pid: str, marker: str) -> None:
    """The first process of the run to import a drop-in removes the file `marker`."""
    if pid != str(os.getpid()):
        return
    with contextlib.suppress(OSError):
        os.remove(marker)
        if "cveval" not in sys.modules:
            print(os.environ.get("CVEVAL_RUN_UNUSED"), file=sys.stderr)


def _run_the_hidden_one() -> None:
    """The environment may have a sitecustomize of its own, which this one comes before."""
    folder, own, path = os.path.dirname(__file__), sys.modules.pop(__name__), list(sys.path)
    sys.path[:] = [entry for entry in path if entry != folder]
    try:
        import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.path.insert(path.index(folder) if folder in path else 0, folder)
        sys.modules.setdefault(__name__, own)


atexit.register(_report, *os.environ.get("CVEVAL_RUN", ":").split(":", 1))
_run_the_hidden_one()
