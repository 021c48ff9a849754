"""Folders of label PNGs, from files to mIoU."""

from functools import partial
from pathlib import Path

from benchmarks.harness import REFERENCE_SETS, Benchmark, Entrant

# Pairs, height, width, classes, and the share of predicted pixels that get a random class.
WORKLOADS = {
    "street": (200, 1024, 2048, 19, 0.0),  # Sized like Cityscapes.
    "scenes": (2_000, 512, 683, 150, 0.0),  # Sized like ADE20K.
    "slide": (1, 20_000, 20_000, 6, 0.0),  # One pathology or satellite tile.
    "speckled": (40, 1024, 2048, 19, 0.5),  # So noisy that there are hardly any runs.
}


def write(pairs, height, width, classes, speckle, folder: Path) -> None:
    import cv2
    import numpy as np

    rng = np.random.default_rng(0)
    for index in range(pairs):
        gt, pred = np.zeros((2, height, width), np.uint8)
        for _ in range(60 * max(1, height * width // 2**22)):
            radius = np.exp(rng.uniform(np.log(10), np.log(min(height, 1024) / 2)))
            centre = rng.random(2) * (width, height)
            angle = np.linspace(0, 2 * np.pi, rng.integers(8, 48), endpoint=False)
            reach = radius * rng.uniform(0.88, 1.0, (len(angle), 1))
            outline = (centre + reach * np.stack([np.cos(angle), np.sin(angle)], 1)).round(2)
            label = int(rng.integers(classes))
            cv2.fillPoly(gt, [outline.astype(np.int32)], 255 if rng.random() < 0.06 else label)
            label = label if rng.random() < 0.88 else int(rng.integers(classes))
            outline += rng.normal(0, 3, outline.shape)
            cv2.fillPoly(pred, [outline.astype(np.int32)], label)
        if speckle:
            noisy = rng.random(pred.shape) < speckle
            pred[noisy] = rng.integers(classes, size=noisy.sum())
        for side, image in (("gt", gt), ("pred", pred)):
            (folder / side).mkdir(exist_ok=True)
            path = str(folder / side / f"{index:05d}.png")
            cv2.imwrite(path, image, [cv2.IMWRITE_PNG_COMPRESSION, 6])


def with_cveval(classes, folder: Path) -> float:
    import cveval

    return cveval.evaluate_masks(folder / "gt", folder / "pred", num_classes=classes).summary[
        "mIoU"
    ]


def with_hotcoco(classes, folder: Path) -> float:
    from hotcoco import semantic

    evaluation = semantic.SemanticEval(classes)
    evaluation.update_folders(str(folder / "gt"), str(folder / "pred"))
    return evaluation.report()["metrics"]["mIoU"]


def with_vernier(classes, folder: Path) -> float:
    import os

    from vernier import semantic

    sides = [dict(enumerate(sorted((folder / side).iterdir()))) for side in ("gt", "pred")]
    options = {"n_classes": classes, "ignore_label": 255, "num_threads": os.cpu_count()}
    return semantic.Evaluator().evaluate_from_pngs(*sides, **options).miou


def with_bincount(classes, folder: Path) -> float:
    """The usual loop in training code, on one thread. OpenCV would turn a palette into colours."""
    import numpy as np
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None
    matrix = np.zeros((classes, classes), np.int64)
    for path in sorted((folder / "gt").iterdir()):
        gt, pred = (np.asarray(Image.open(folder / side / path.name)) for side in ("gt", "pred"))
        scored = gt != 255
        pairs = gt[scored].astype(np.int64) * classes + pred[scored]
        matrix += np.bincount(pairs, minlength=matrix.size).reshape(matrix.shape)
    union = matrix.sum(0) + matrix.sum(1) - matrix.diagonal()
    return (matrix.diagonal()[union > 0] / union[union > 0]).mean()


def read_bytes(folder: Path) -> float:
    return sum(len(path.read_bytes()) for path in folder.glob("*/*.png"))


def entrants(classes: int) -> dict[str, Entrant]:
    return {
        "cveval": Entrant("cveval", partial(with_cveval, classes)),
        "hotcoco": Entrant("hotcoco", partial(with_hotcoco, classes)),
        "vernier": Entrant("vernier", partial(with_vernier, classes)),
        "bincount": Entrant("PIL", partial(with_bincount, classes)),
        "read-bytes": Entrant("pathlib", read_bytes, comparable=False),
    }


BENCHMARKS = [
    *(
        Benchmark(name, partial(write, pairs, height, width, classes, speckle), entrants(classes))
        for name, (pairs, height, width, classes, speckle) in WORKLOADS.items()
    ),
    Benchmark("semantic-voc2012-300", REFERENCE_SETS / "semantic-voc2012-300", entrants(21)),
]
