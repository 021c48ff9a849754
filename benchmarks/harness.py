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
REFERENCE_SETS = ROOT.parent / "shared" / "data"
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
    # Where entrants are known to score the files differently, only those of one rule must agree.
    rule: str = ""
    # True for a job of tens of seconds. It is done once in all, after its package is imported.
    slow: bool = False


@dataclass(frozen=True)
class Benchmark:
    """A workload and its entrants. The first entrant is the one compared."""

    name: str
    # What writes seeded synthetic files, or the folder of real ones, which are read in place.
    files: Callable[[Path], None] | Path
    entrants: dict[str, Entrant] = field(default_factory=dict)
    tolerance: float = 1e-12
    # The benchmark whose files this one uses, if not its own.
    files_of: str | None = None
    # Seconds for each stage of cveval's run.
    stages: Callable[[Path], dict[str, float]] | None = None


def race(suite: str, name: str, rounds: dict[str, int], folder: Path) -> dict[str, Any]:
    """Median figures for each entrant. Every process is a first run: its kernel cache is empty.

    An entrant that fails, as some peers do on real files, is reported and left out.
    """

    def run(entrant: str) -> dict[str, float] | None:
        with tempfile.TemporaryDirectory() as cache:
            # The installed cveval is timed, so the checkout must not come before it on the path.
            words = [suite, name, entrant, str(folder.resolve()), str(time.time())]
            command = [sys.executable, "-c", _CHILD, str(ROOT), *words]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            done = subprocess.run(
                command, cwd=cache, env=environment, text=True, capture_output=True
            )
        if done.returncode:
            last = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
            print(f"{name}: {entrant} FAILS: {last}", file=sys.stderr)
            return None
        return json.loads(done.stdout.splitlines()[-1])

    runs: dict[str, list[dict[str, float]]] = {entrant: [] for entrant in rounds}
    for turn in range(max(rounds.values())):
        for entrant in [entrant for entrant in runs if turn < rounds[entrant]]:
            if (figures := run(entrant)) is None:
                del runs[entrant]
            else:
                runs[entrant].append(figures)
    return {
        entrant: {key: statistics.median(run[key] for run in own) for key in own[0]}
        for entrant, own in runs.items()
    }


def _measure(entrant: Entrant, folder: Path, started: float) -> dict[str, float]:
    """Do the job twice. The second run reads its input again and reuses no result."""
    with contextlib.redirect_stdout(io.StringIO()):
        given = entrant.prepare(folder) if entrant.prepare else folder
        if entrant.slow:
            importlib.import_module(entrant.package)
        value, warm = _timed(entrant, given)
        process = time.time() - started
        peak = _peak_megabytes()
        if not entrant.slow:
            warm = _timed(entrant, given)[1]
    compiled = "cveval.jit.on_demand" in sys.modules
    return {"warm": warm, "process": process, "peak": peak, "value": value, "compiled": compiled}


def _timed(entrant: Entrant, given: Any) -> tuple[float, float]:
    start = time.perf_counter()
    return float(entrant.job(given)), time.perf_counter() - start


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
