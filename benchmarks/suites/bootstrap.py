"""What 1,000 resamples, 20 slices and `explain` cost on the `bbox` workload."""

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


def _slice(folder: Path) -> float:
    import cveval

    result = _evaluate(folder)
    ids = result.table("images")["image_id"]
    cveval.slices(result, {image: place % 20 for place, image in enumerate(ids)})
    return result.summary["AP"]


def _explain(folder: Path) -> float:
    import cveval

    return cveval.explain(folder / "gt.json", folder / "pred.json").summary["AP"]


BENCHMARKS = [
    Benchmark(
        "bootstrap",
        _BBOX.files,
        {
            "cveval": Entrant("cveval", _BBOX.entrants["cveval"].job),
            "cveval resampled": Entrant("cveval", _resample),
            "cveval 20 slices": Entrant("cveval", _slice),
            "cveval explain": Entrant("cveval", _explain),
        },
        files_of="bbox",
    )
]
