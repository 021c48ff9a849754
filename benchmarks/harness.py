"""Times the entrants of one benchmark, each in fresh processes, in turn."""

import contextlib
import importlib
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
_CHILD = "import sys; sys.path.append(sys.argv.pop(1)); import benchmarks.harness as h; h.main()"


@dataclass(frozen=True)
class Entrant:
    """One way to do a benchmark's job."""

    package: str
    # Returns the value that entrants must agree on. It gets the folder, or what `prepare` made.
    job: Callable[[Any], float]
    # Untimed set-up, for a job that starts from arrays.
    prepare: Callable[[Path], Any] | None = None
    # False for a row that is there for scale and computes something else.
    comparable: bool = True


@dataclass(frozen=True)
class Benchmark:
    """A seeded synthetic workload and its entrants. The first entrant is the one compared."""

    name: str
    write: Callable[[Path], None]
    entrants: dict[str, Entrant] = field(default_factory=dict)
    tolerance: float = 1e-12
    # The benchmark whose files this one uses, if not its own.
    files_of: str | None = None
    # Seconds for each stage of cveval's run.
    stages: Callable[[Path], dict[str, float]] | None = None


def race(suite: str, name: str, entrants: list[str], folder: Path, rounds: int) -> dict[str, Any]:
    """Median figures for each entrant. Every process is a first run: its kernel cache is empty."""

    def run(entrant: str) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as cache:
            # The installed cveval is timed, so the checkout must not come before it on the path.
            words = [suite, name, entrant, str(folder.resolve()), str(time.time())]
            command = [sys.executable, "-c", _CHILD, str(ROOT), *words]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            output = subprocess.check_output(command, cwd=cache, env=environment, text=True)
        return json.loads(output.splitlines()[-1])

    runs = [{entrant: run(entrant) for entrant in entrants} for _ in range(rounds)]
    return {
        entrant: {key: statistics.median(run[entrant][key] for run in runs) for key in keys}
        for entrant, keys in runs[0].items()
    }


def _measure(entrant: Entrant, folder: Path, started: float) -> dict[str, float]:
    """Do the job twice. The second run reads its input again and reuses no result."""
    with contextlib.redirect_stdout(io.StringIO()):
        given = entrant.prepare(folder) if entrant.prepare else folder
        value = float(entrant.job(given))
        process = time.time() - started
        peak = _peak_megabytes()
        again = time.perf_counter()
        entrant.job(given)
        warm = time.perf_counter() - again
    compiled = "cveval.jit.on_demand" in sys.modules
    return {"warm": warm, "process": process, "peak": peak, "value": value, "compiled": compiled}


def _peak_megabytes() -> float:
    # Not ru_maxrss, which a child inherits from its parent.
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    """One timed process."""
    suite, name, entrant, folder, started = sys.argv[1:]
    benchmarks = importlib.import_module(f"benchmarks.suites.{suite}").BENCHMARKS
    benchmark = next(benchmark for benchmark in benchmarks if benchmark.name == name)
    print(json.dumps(_measure(benchmark.entrants[entrant], Path(folder), float(started))))
