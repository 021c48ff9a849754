"""The share of a run that more cores cannot shorten: python -m benchmarks.serial NAME...

Processor time counts as parallel only if it is spent in a task of a thread pool, and there in a
call that releases the GIL: a kernel, a read of a file, or NumPy's `copyto` or `multiply`. All
else, the rest of NumPy included, counts as serial. The speed-up that this bounds also allows for
each pool lasting as long as its longest task. It does not allow for memory bandwidth.
"""

import argparse
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.__main__ import discover, workload
from benchmarks.harness import ROOT
from cveval.base import threads
from cveval.io.source import Source
from cveval.jit import shipped

# The parallel seconds of each task of each pool.
pools: list[list[float]] = []
spent = threading.local()


def timed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        start = time.thread_time()
        value = function(*arguments, **keywords)
        spent.seconds = getattr(spent, "seconds", 0.0) + time.thread_time() - start
        return value

    return call


def instrument(cores: int) -> None:
    """Time the calls that release the GIL, and have the work cut up as on so many cores."""
    load, run = shipped.load, threads._Stream.run

    def run_in_turn(stream: Any, _: int) -> None:
        task, tasks = stream.task, list[float]()

        def measured(item: object) -> object:
            spent.seconds = 0.0
            result = task(item)
            tasks.append(spent.seconds)
            spent.seconds = 0.0
            return result

        stream.task = measured
        pools.append(tasks)
        run(stream, 1)

    shipped.load = lambda *arguments: timed(load(*arguments))
    threads._Stream.run = run_in_turn
    threads.os.sched_getaffinity = lambda _: range(cores)
    Source.read_into = timed(Source.read_into)
    np.copyto, np.multiply = timed(np.copyto), timed(np.multiply)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--workloads", type=Path, default=ROOT / "build" / "workloads")
    args, known = parser.parse_args(), discover()
    instrument(args.cores)
    warnings.simplefilter("ignore")
    for name in args.names:
        benchmark = known[name][1]
        folder, rows = workload(benchmark, args.workloads), []
        for _ in range(8):
            pools.clear()
            start = time.thread_time()
            benchmark.entrants["cveval"].job(folder)
            total = time.thread_time() - start
            serial = total - sum(map(sum, pools))
            shortest = serial + sum(max(sum(tasks) / args.cores, *tasks) for tasks in pools)
            rows.append((serial / total, total, total / shortest))
        share, total, bound = sorted(rows[1:])[3]
        print(
            f"{name}: {share:.1%} of {total:.2f} s is serial, so at most {bound:.1f} times as fast "
            f"on {args.cores} cores as on one, and {1 / share:.1f} on any number"
        )


if __name__ == "__main__":
    main()
