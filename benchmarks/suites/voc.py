"""VOC XML and devkit results of the size of the VOC2007 test set, from files to mAP."""

from pathlib import Path

from benchmarks.harness import Benchmark, Entrant


def _write(folder: Path) -> None:
    from datasets.make_voc import draw, write_voc

    names = [f"class{number:02}" for number in range(20)]
    write_voc(folder, draw(images=4952, detections=500_000, names=names, seed=2007))


def _cveval(folder: Path) -> float:
    import cveval

    return cveval.evaluate_detections(folder / "Annotations", folder / "results").summary["mAP"]


def _reference(folder: Path) -> float:
    from cveval.reference.voc import evaluate

    scores = evaluate(folder / "Annotations", folder / "results").values()
    return sum(scores) / len(scores)


def _read_bytes(folder: Path) -> float:
    paths = [*folder.glob("Annotations/*"), *folder.glob("results/*")]
    return sum(len(path.read_bytes()) for path in paths)


BENCHMARKS = [
    Benchmark(
        "voc",
        _write,
        {
            "cveval": Entrant("cveval", _cveval),
            "numpy reference": Entrant("numpy", _reference),
            "reading the bytes": Entrant("pathlib", _read_bytes, comparable=False),
        },
    )
]
