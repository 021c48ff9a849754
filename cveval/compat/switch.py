"""Makes the name `pycocotools` stand for `cveval.compat`, and undoes that."""

import os
import sys
from types import ModuleType

# On the path, this folder switches spawned processes too, and answers version checks.
SHIM = os.path.join(os.path.dirname(__file__), "shim")
_MODULES = ("", ".coco", ".cocoeval", ".mask")
_displaced: dict[str, ModuleType] = {}


def install() -> None:
    """Let `import pycocotools` give `cveval.compat`, whether or not pycocotools is installed.

    Call it before importing the framework: a module that already holds pycocotools' classes keeps
    them. `uninstall` undoes it.
    """
    if sys.modules.get("pycocotools") is sys.modules["cveval.compat"]:
        return
    removed = _remove_modules()
    if os.path.dirname(getattr(removed.get("pycocotools"), "__file__", None) or "") != SHIM:
        _displaced.update(removed)
    sys.modules.update(
        {f"pycocotools{name}": sys.modules[f"cveval.compat{name}"] for name in _MODULES}
    )
    if SHIM not in sys.path:
        sys.path.insert(0, SHIM)


def uninstall() -> None:
    """Undo `install`: `import pycocotools` gives what it gave before."""
    if sys.modules.get("pycocotools") is not sys.modules["cveval.compat"]:
        return
    _remove_modules()
    sys.modules.update(_displaced)
    _displaced.clear()
    sys.path[:] = [folder for folder in sys.path if folder != SHIM]


def _remove_modules() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] == "pycocotools"]
    return {name: sys.modules.pop(name) for name in names}
