"""Time cveval beside its peers, and check that their values agree."""

import argparse
import importlib
import importlib.util
import json
import pkgutil
import sys
import warnings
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
    if isinstance(benchmark.files, Path):
        return benchmark.files
    folder = parent / (benchmark.files_of or benchmark.name)
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        benchmark.files(folder)
        (folder / "done").touch()
    return folder


def rounds_of(benchmark: Benchmark, args: argparse.Namespace) -> dict[str, int]:
    """The entrants that run, and how often. The first one always does."""
    rounds: dict[str, int] = {}
    for name, entrant in benchmark.entrants.items():
        words = {name, "slow" if entrant.slow else name}
        if rounds and (words & args.skip or (args.only and not words & args.only)):
            continue
        if importlib.util.find_spec(entrant.package) is None:
            print(f"{benchmark.name}: {name} is not installed", file=sys.stderr)
        else:
            rounds[name] = 1 if entrant.slow else args.rounds
    return rounds


def listed(text: str) -> set[str]:
    return set(filter(None, text.split(",")))


def report(benchmark: Benchmark, figures: dict[str, Any]) -> bool:
    """Print one table. Returns whether every comparable value agrees with the first."""
    ours, agreed = next(iter(figures.values())), True
    firsts: dict[str, float] = {}
    columns = f"{'warm s':>9}{'ratio':>8}{'peak MB':>9}  value"
    print(f"\n{benchmark.name:18}{'first run s':>12}{'ratio':>8}{columns}")
    for name, row in figures.items():
        entrant, value = benchmark.entrants[name], ""
        if entrant.comparable:
            value = f"{row['value']!r}  {entrant.rule}".rstrip()
            gap = abs(row["value"] - firsts.setdefault(entrant.rule, row["value"]))
            if not gap <= benchmark.tolerance:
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
    choice = 'separated by commas; "slow" stands for all that take tens of seconds'
    parser.add_argument("--skip", type=listed, default="", help=f"entrants to leave out, {choice}")
    parser.add_argument("--only", type=listed, default="", help="likewise, the peers to keep")
    parser.add_argument("--workloads", type=Path, default=ROOT / "build" / "workloads")
    parser.add_argument("--json", type=Path, help="write the figures here too")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    entrants = {name for _, benchmark in known.values() for name in benchmark.entrants}
    if unknown := (args.skip | args.only) - entrants - {"slow"}:
        parser.error(f"no entrant is named {', '.join(unknown)}")
    results, agreed = {}, True
    for name in args.names or known:
        suite, benchmark = known[name]
        folder = workload(benchmark, args.workloads)
        if not folder.is_dir():
            print(f"{name}: left out, since its public data is not in {folder}", file=sys.stderr)
            continue
        rounds = rounds_of(benchmark, args)
        results[name] = race(suite, name, rounds, folder)
        if any(
            benchmark.entrants[one].package == "cveval" for one in rounds.keys() - results[name]
        ):
            return 1
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))
        agreed &= report(benchmark, results[name])
        if benchmark.stages:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                benchmark.stages(folder)
                stages = benchmark.stages(folder).items()
            print("stages, warm: " + ", ".join(f"{key} {s * 1000:.0f} ms" for key, s in stages))
    return 0 if agreed and results else 1


if __name__ == "__main__":
    sys.exit(main())
