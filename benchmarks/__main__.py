"""Time cveval beside its peers, and check that their values agree."""

import argparse
import importlib
import importlib.util
import json
import pkgutil
import sys
from pathlib import Path
from typing import Any

from benchmarks import suites
from benchmarks.harness import ROOT, Benchmark, race


def discover() -> dict[str, tuple[str, Benchmark]]:
    """Each benchmark by name, with the suite that holds it."""
    return {
        benchmark.name: (module.name, benchmark)
        for module in pkgutil.iter_modules(suites.__path__)
        for benchmark in importlib.import_module(f"{suites.__name__}.{module.name}").BENCHMARKS
    }


def workload(benchmark: Benchmark, parent: Path) -> Path:
    """The folder of a benchmark's files, written on first use."""
    folder = parent / (benchmark.files_of or benchmark.name)
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        benchmark.write(folder)
        (folder / "done").touch()
    return folder


def chosen_entrants(benchmark: Benchmark, skipped: list[str]) -> list[str]:
    names = []
    for name, entrant in benchmark.entrants.items():
        if importlib.util.find_spec(entrant.package) is None:
            print(f"{benchmark.name}: {name} is not installed", file=sys.stderr)
        elif name not in skipped:
            names.append(name)
    return names


def report(benchmark: Benchmark, figures: dict[str, Any]) -> bool:
    """Print one table. Returns whether every comparable value agrees with the first."""
    ours = next(iter(figures.values()))
    agreed = True
    columns = f"{'warm s':>9}{'ratio':>8}{'peak MB':>9}  value"
    print(f"\n{benchmark.name:18}{'first run s':>12}{'ratio':>8}{columns}")
    for name, row in figures.items():
        value = repr(row["value"]) if benchmark.entrants[name].comparable else ""
        if value and not abs(row["value"] - ours["value"]) <= benchmark.tolerance:
            value, agreed = value + "  DISAGREES", False
        first = f"{row['process']:12.3f}{row['process'] / ours['process']:8.2f}"
        warm = f"{row['warm']:9.3f}{row['warm'] / ours['warm']:8.2f}"
        print(f"{name:18}{first}{warm}{row['peak']:9.0f}  {value}")
    if ours["compiled"]:
        print("cveval compiled on first use; install it with pip install . to time shipped code")
    return agreed


def main() -> int:
    known = discover()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each median")
    parser.add_argument("--skip", default="", help="entrants to leave out, separated by commas")
    parser.add_argument("--workloads", type=Path, default=ROOT / "build" / "workloads")
    parser.add_argument("--json", type=Path, help="write the figures here too")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    results, agreed = {}, True
    for name in args.names or known:
        suite, benchmark = known[name]
        folder = workload(benchmark, args.workloads)
        entrants = chosen_entrants(benchmark, args.skip.split(","))
        results[name] = race(suite, name, entrants, folder, args.rounds)
        agreed &= report(benchmark, results[name])
        if benchmark.stages:
            benchmark.stages(folder)
            stages = benchmark.stages(folder).items()
            print("stages, warm: " + ", ".join(f"{key} {s * 1000:.0f} ms" for key, s in stages))
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
