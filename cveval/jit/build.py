"""Builds the shipped libraries, one for each module of kernels: `python -m cveval.jit.build`.

In a checkout this builds them in place, so that no process has to import Numba. Only modules whose
digest has changed are compiled, and checkouts share what they have built through a cache.
CVEVAL_TARGET names another system to build for.
"""

import argparse
import atexit
import contextlib
import gc
import gzip
import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path

from cveval.base.threads import thread_count
from cveval.jit import shipped, targets
from cveval.jit.kernel import all_kernels, kernels_of
from cveval.jit.linking import link, linker_for
from cveval.jit.targets import Target

# Each worker takes about 300 MB, and more would finish no sooner than the longest module.
_MOST_WORKERS = 12


class BuildError(Exception):
    """A library cannot be built here."""


def build(target: Target, folder: Path, cache: Path) -> dict[str, str]:
    """Make `folder` hold the library of each module. Return why, for each that failed."""
    linker_for(target)
    for needed in (folder, cache):
        needed.mkdir(parents=True, exist_ok=True)
    cached = {
        module: cache / f"{shipped.library_stem(module, own[0].digest)}.{target.name}"
        for module, own in all_kernels().items()
    }
    unbuilt = [module for module, library in cached.items() if not library.exists()]
    # The longest first, as far as can be told, so that the cores finish together.
    unbuilt.sort(key=lambda module: -os.path.getsize(sys.modules[module].__file__ or ""))

    failures: dict[str, str] = {}
    workers = max(1, min(len(unbuilt), thread_count(None), _MOST_WORKERS))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker) as pool:
        jobs = {pool.submit(_compile, name, target, cached[name]): name for name in unbuilt}
        try:
            for job in as_completed(jobs):
                if error := job.exception():
                    failures[jobs[job]] = str(error) or repr(error)
                else:
                    print(f"{jobs[job]}: {job.result():.1f} s", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)
    _install([file for name, file in cached.items() if name not in failures], target, folder)
    return failures


def _start_worker() -> None:
    """Set Numba up before it is imported, so that no setting of the user's reaches shipped code."""
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]
    # Optimised IR would be shaped for this machine.
    os.environ.update(NUMBA_OPT="0", NUMBA_DISABLE_INTEL_SVML="1")
    # A worker is short-lived. Collecting its cycles would take a sixth of its time, and freeing
    # its objects at the end some seconds.
    gc.disable()
    atexit.register(os._exit, 0)


def _compile(module: str, target: Target, library: Path) -> float:
    """Write the library of one module, and return the seconds that it took."""
    start = time.perf_counter()
    if shipped.library_stem(module, kernels_of(module)[0].digest) != library.stem:
        raise BuildError("its source changed during the build")
    # Numba's part takes longest, and is the same for every target.
    ir = library.with_suffix(".ir")
    if not ir.exists():
        _write(ir, gzip.compress(json.dumps(_portable_ir(module)).encode(), compresslevel=1))
    kernels = json.loads(gzip.decompress(ir.read_bytes()))
    with tempfile.TemporaryDirectory() as folder:
        _write(library, link(kernels, target, Path(folder), f"{library.stem}.{target.extension}"))
    return time.perf_counter() - start


def _portable_ir(module: str) -> dict[str, str]:
    from cveval.jit.portable_ir import portable_ir

    symbols = {}
    for kernel in kernels_of(module):
        for variant, signature in enumerate(kernel.signatures):
            symbol = shipped.symbol_name(kernel.function.__name__, variant)
            try:
                symbols[symbol] = portable_ir(kernel.function, signature, symbol)
            except Exception as error:
                # Not all of Numba's exceptions survive the trip to the parent.
                raise BuildError(f"{kernel.function.__name__}: {error}") from None
    return symbols


def _install(libraries: list[Path], target: Target, folder: Path) -> None:
    """Copy libraries from the cache, and remove all others of their target."""
    stale = set(folder.glob(f"*.{target.name}.*"))
    for library in libraries:
        code = library.read_bytes()
        copy = folder / shipped.library_name(library.stem, code, target)
        if not (copy in stale and copy.read_bytes() == code):
            _write(copy, code)
        stale.discard(copy)
    for file in stale:
        # Windows keeps a library that a process has loaded.
        with contextlib.suppress(PermissionError):
            file.unlink()


def _write(file: Path, data: bytes) -> None:
    """Write a file whole or not at all, since another build may be reading it."""
    partial = file.with_name(f"{os.getpid()}.partial")
    partial.write_bytes(data)
    partial.replace(file)


def _cache_folder() -> Path:
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user, "cveval", f"numba-{version('numba')}")


def main() -> None:
    """Build the libraries. After a failure, the last line on standard error gives the reason."""
    parser = argparse.ArgumentParser(prog="python -m cveval.jit.build", description=__doc__)
    parser.add_argument("--into", type=Path, default=Path(shipped.FOLDER), metavar="FOLDER")
    parser.add_argument("--cache", type=Path, default=_cache_folder(), metavar="FOLDER")
    options = parser.parse_args()
    try:
        if (target := targets.chosen()) is None:
            raise BuildError(f"libraries are built only for {', '.join(targets.TARGETS)}")
        failures = build(target, options.into, options.cache)
    except (BuildError, OSError, ValueError) as error:
        sys.exit(str(error))
    if failures:
        for module, why in failures.items():
            print(f"{module} was not built: {why}", file=sys.stderr)
        sys.exit(f"not every library was built: {why.splitlines()[0]}")


if __name__ == "__main__":
    main()
