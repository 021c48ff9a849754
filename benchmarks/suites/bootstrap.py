"""What 1,000 resamples of the `bbox` workload cost, in plain evaluations of it."""

from pathlib import Path

from benchmarks.harness import Benchmark, Entrant
from benchmarks.suites.coco import BENCHMARKS as COCO

_BBOX = next(benchmark for benchmark in COCO if benchmark.name == "bbox")


def _evaluate(folder: Path):
    import cveval

    return cveval.evaluate_detections(folder / "gt.json", folder / "pred.json")


def _resample(folder: Path) -> float:
    import cveval

    return cveval.bootstrap(_evaluate(folder), resamples=1000).summary["AP"]


def _explain(folder: Path) -> float:
    import cveval

    return cveval.explain(folder / "gt.json", folder / "pred.json").summary["AP"]


BENCHMARKS = [
    Benchmark(
        "bootstrap",
        _BBOX.write,
        {
            "cveval": Entrant("cveval", _BBOX.entrants["cveval"].job),
            "cveval resampled": Entrant("cveval", _resample),
            "cveval explain": Entrant("cveval", _explain),
        },
        files_of="bbox",
    )
]
