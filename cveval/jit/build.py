"""Builds the shipped libraries, one for each module of kernels: `python -m cveval.jit.build`.

In a checkout this builds them in place, so that no process has to import Numba. Only modules whose
digest has changed are compiled, and checkouts share what they have built through a cache.
"""

import argparse
import ctypes
import gc
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path

from cveval.jit import shipped
from cveval.jit.kernel import all_kernels, kernels_of


class BuildError(Exception):
    """A library cannot be built here."""


def build(target: Path, cache: Path) -> dict[str, str]:
    """Make `target` hold the library of each module. Returns why, for each that failed."""
    level = shipped.level()
    if level is None:
        raise BuildError("libraries are built only for Linux on x86-64")
    linker = shutil.which(os.environ.get("LD", "ld"))
    if linker is None:
        raise BuildError("there is no linker; install binutils, or name one in LD")
    kernels = all_kernels()
    names = {module: shipped.library_name(module, own[0].digest) for module, own in kernels.items()}
    for folder in (target, cache):
        folder.mkdir(parents=True, exist_ok=True)
    for stale in {path.name for path in target.glob("*.so")} - set(names.values()):
        (target / stale).unlink()
    missing = [module for module, name in names.items() if not (target / name).exists()]
    unbuilt = [module for module in missing if not (cache / names[module]).exists()]
    # The longest first, as far as can be told, so that the cores finish together.
    unbuilt.sort(key=lambda module: -os.path.getsize(sys.modules[module].__file__ or ""))

    failures: dict[str, str] = {}
    workers = max(1, min(len(unbuilt), len(os.sched_getaffinity(0))))
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, context, _aim_numba, (level.name,)) as pool:
        jobs = {pool.submit(_link, name, cache / names[name], linker): name for name in unbuilt}
        try:
            for job in as_completed(jobs):
                if error := job.exception():
                    failures[jobs[job]] = f"{type(error).__name__}: {error}"
                else:
                    print(f"{jobs[job]}: {job.result():.1f} s", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)
    for module in missing:
        if module not in failures:
            _place(cache / names[module], target / names[module])
    return failures


def _aim_numba(processor: str) -> None:
    """Before Numba is imported, so that no setting of the user's ends up in shipped code."""
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]
    os.environ.update(NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES="", NUMBA_OPT="0")
    # A worker is short-lived, and collecting its cycles would take a sixth of its time.
    gc.disable()


def _link(module: str, library: Path, linker: str) -> float:
    """Compile and link one module, and return the seconds that it took."""
    from cveval.jit.objects import object_file

    start, kernels = time.perf_counter(), kernels_of(module)
    if shipped.library_name(module, kernels[0].digest) != library.name:
        raise BuildError("its source changed during the build")
    with tempfile.TemporaryDirectory() as folder:
        objects = []
        for kernel in kernels:
            for variant, signature in enumerate(kernel.signatures):
                symbol = shipped.symbol_name(kernel.function.__name__, variant)
                objects.append(Path(folder, f"{symbol}.o"))
                try:
                    objects[-1].write_bytes(object_file(kernel.function, signature, symbol))
                except Exception as error:
                    # Not all of Numba's exceptions survive the trip to the parent.
                    raise BuildError(f"{kernel.function.__name__}: {error}") from None
        linked = Path(folder, library.name)
        command = [linker, "-shared", "-s", "-z", "noexecstack", "-o", str(linked)]
        done = subprocess.run([*command, *objects], capture_output=True, text=True)
        if done.returncode:
            raise BuildError(f"{linker} failed: {done.stderr.strip()}")
        _place(linked, library, check=True)
    return time.perf_counter() - start


def _place(source: Path, target: Path, check: bool = False) -> None:
    """Copy a library whole or not at all, and with `check` only if all of its symbols resolve."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = shutil.copy(source, folder)
        if check:
            ctypes.CDLL(os.path.abspath(partial))
        os.replace(partial, target)


def _cache_folder() -> Path:
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user, "cveval", f"numba-{version('numba')}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cveval.jit.build", description=__doc__)
    parser.add_argument("--into", type=Path, default=Path(shipped.FOLDER), metavar="FOLDER")
    parser.add_argument("--cache", type=Path, default=_cache_folder(), metavar="FOLDER")
    options = parser.parse_args()
    try:
        failures = build(options.into, options.cache)
    except (BuildError, OSError) as error:
        sys.exit(f"No kernels were built: {error}.")
    if failures:
        sys.exit("\n".join(f"{module} was not built. {why}" for module, why in failures.items()))


if __name__ == "__main__":
    main()
