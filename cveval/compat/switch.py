"""Makes the names of pycocotools and its relatives stand for the drop-ins, and undoes that."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Without links, so that a process which reached cveval by another path knows the same shim.
_FOLDER = os.path.dirname(os.path.realpath(__file__))
# On the path, this folder switches spawned processes too, and answers version checks.
SHIM = os.path.join(_FOLDER, "shim")
PACKAGES = ("pycocotools", "faster_coco_eval", "lvis", "xtcocotools")
# The real packages' modules, while their names are taken.
_displaced: dict[str, ModuleType] = {}
# The packages whose real modules are being imported, by the thread that holds the lock.
_bypassed: set[str] = set()
_LOCK = threading.RLock()


class _Finder:
    """Gives a drop-in where there is one, and else the real package's module."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (package := name.partition(".")[0]) not in PACKAGES:
            return None
        if package not in _bypassed and _drop_in(name) is not None:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        if (spec := _real_spec(name)) is None:
            # Or else the search would go on among cveval's own files.
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(str(_drop_in(module.__name__)))


_FINDER = _Finder()


def install() -> None:
    """Let pycocotools, faster_coco_eval, lvis and xtcocotools give the drop-ins when imported.

    They need not be installed. Call it before importing the framework: a module that already holds
    their classes keeps them. `uninstall` undoes it.
    """
    if _FINDER in sys.meta_path:
        return
    for name, module in _remove_modules(PACKAGES).items():
        file = getattr(module, "__file__", None)
        if not file or not os.path.realpath(file).startswith(_FOLDER + os.sep):
            _displaced[name] = module
    sys.meta_path.insert(0, _FINDER)
    if SHIM not in sys.path:
        sys.path.insert(0, SHIM)
    # `cveval run` made this file, to learn at exit whether any of its processes came here.
    marker = os.environ.get("CVEVAL_RUN", "").partition(":")[2]
    if os.path.basename(marker).startswith("cveval-run-"):
        with contextlib.suppress(OSError):
            os.remove(marker)


def uninstall() -> None:
    """Undo `install`: each name gives what it gave before."""
    if _FINDER not in sys.meta_path:
        return
    sys.meta_path.remove(_FINDER)
    _remove_modules(PACKAGES)
    sys.modules.update(_displaced)
    _displaced.clear()
    sys.path[:] = [folder for folder in sys.path if folder != SHIM]


def stand_in(name: str) -> None:
    """Finish the import of a file in the shim folder."""
    install()
    sys.modules[name] = import_module(str(_drop_in(name)))


def real_member(module: str, *names: str) -> Any:
    """What a drop-in lacks, from the real package: an `AttributeError` if that lacks it too."""
    package, dotted = module.partition(".")[0], ".".join((module, *names))
    if names[-1].startswith("_") or (_real_spec(package) is None and package not in _displaced):
        raise AttributeError(f"cveval's drop-in has no {dotted}. The real {package} may have it.")
    try:
        with _real_names(package):
            member = import_module(module)
    except (ImportError, ValueError) as error:
        raise AttributeError(
            f"cveval's drop-in has no {dotted}, and the real {package} fails to import: {error}"
        ) from None
    for name in names:
        member = getattr(member, name)
    return member


@contextlib.contextmanager
def _real_names(package: str) -> Iterator[None]:
    """For a moment, a package's names mean its real modules, which import each other by them."""
    with _LOCK:
        if _FINDER not in sys.meta_path or package in _bypassed:
            yield
            return
        own = _remove_modules([package])
        sys.modules.update({n: m for n, m in _displaced.items() if n.split(".")[0] == package})
        # A compiled module can be loaded only once.
        sys.modules.update({name: m for name, m in own.items() if _is_compiled(m)})
        _bypassed.add(package)
        try:
            yield
        finally:
            _bypassed.remove(package)
            _displaced.update(real := _remove_modules([package]))
            sys.modules.update({name: m for name, m in real.items() if _is_compiled(m)} | own)


def _is_compiled(module: ModuleType) -> bool:
    return isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)


def _drop_in(name: str) -> str | None:
    """The name of the module that stands for this one."""
    path = os.path.join(_FOLDER, *name.split("."))
    return f"cveval.compat.{name}" if os.path.isdir(path) or os.path.isfile(f"{path}.py") else None


def _real_spec(name: str) -> ModuleSpec | None:
    parent = name.rpartition(".")[0]
    if not parent:
        spec = PathFinder.find_spec(name, [folder for folder in sys.path if folder != SHIM])
        # A folder of data called "lvis" is no package.
        return spec if spec is not None and spec.origin is not None else None
    above = _real_spec(parent)
    return above and PathFinder.find_spec(name, list(above.submodule_search_locations or ()))


def _remove_modules(packages: Sequence[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}
