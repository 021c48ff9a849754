"""Synthetic saliency maps of 8 bits, to the sum of max F and MAE: from arrays, and from PNGs."""

from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

MAPS, SIDE = 1_000, 512


def write(folder: Path) -> None:
    """The sigmoid of a smooth field, which saturates away from the outline as a network's does."""
    import cv2
    import numpy as np

    rng = np.random.default_rng(0)

    def field(cells: int):
        coarse = rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)

    for index in range(MAPS):
        shape = field(4) - 0.6
        logits = 12 * shape + 2 * field(16) + 0.3 * field(128)
        maps = {"gt": 255 * (shape > 0), "pred": np.rint(255 / (1 + np.exp(-logits.clip(-30, 30))))}
        for side, image in maps.items():
            (folder / side).mkdir(exist_ok=True)
            cv2.imwrite(str(folder / side / f"{index:04d}.png"), image.astype(np.uint8))


def each_pair(folder: Path):
    import cv2

    for path in sorted((folder / "gt").iterdir()):
        yield [cv2.imread(str(folder / side / path.name), 0) for side in ("gt", "pred")]


def loaded(folder: Path):
    return list(each_pair(folder))


def with_cveval(given) -> float:
    import cveval

    sides = (given / "gt", given / "pred") if isinstance(given, Path) else zip(*given, strict=True)
    summary = cveval.evaluate_masks(*sides, soft=True).summary
    return summary["max_F"] + summary["MAE"]


def with_pysodmetrics(given) -> float:
    import warnings

    import py_sod_metrics

    warnings.simplefilter("ignore")
    f_measure, error = py_sod_metrics.Fmeasure(), py_sod_metrics.MAE()
    for gt, pred in each_pair(given) if isinstance(given, Path) else given:
        f_measure.step(pred=pred, gt=gt)
        error.step(pred=pred, gt=gt)
    return f_measure.get_results()["fm"]["curve"].max() + error.get_results()["mae"]


BENCHMARKS = [
    Benchmark(
        name,
        write,
        {
            "cveval": Entrant("cveval", with_cveval, prepare),
            "pysodmetrics": Entrant("py_sod_metrics", with_pysodmetrics, prepare, slow=True),
        },
        files_of="soft",
    )
    for name, prepare in (("soft", None), ("soft-arrays", loaded))
]
