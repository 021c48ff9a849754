"""VOC XML and devkit results of the size of the VOC2007 test set, from files to mAP."""

import os
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

_NUMBERS = ("difficult", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")


def _write(folder: Path) -> None:
    from datasets.make_voc import draw, write_voc

    names = [f"class{number:02}" for number in range(20)]
    write_voc(folder, draw(images=4952, detections=500_000, names=names, seed=2007))


def _cveval(folder: Path) -> float:
    import cveval

    return cveval.evaluate_detections(folder / "Annotations", folder / "results").summary["mAP"]


def _mmeval(folder: Path) -> float:
    """MMDetection's VOC metric as a package, with a process for each core. It reads no files."""
    from xml.etree import ElementTree

    import numpy as np
    from mmeval import VOCMeanAP

    results = sorted((folder / "results").iterdir())
    labels = {path.stem.rpartition("_")[2]: label for label, path in enumerate(results)}
    found = defaultdict(list)
    for label, path in enumerate(results):
        for image, *numbers in map(str.split, path.read_text().splitlines()):
            found[image].append([label, *map(float, numbers)])
    metric = VOCMeanAP(num_classes=len(labels), use_legacy_coordinate=True, nproc=os.cpu_count())
    for path in sorted((folder / "Annotations").iterdir()):
        objects = [
            [labels[one.findtext("name")], *(float(one.findtext(tag)) for tag in _NUMBERS)]
            for one in ElementTree.parse(path).findall("object")
        ]
        gt, pred = (np.reshape(rows, (-1, 6)) for rows in (objects, found[path.stem]))
        easy, hard = gt[gt[:, 1] == 0], gt[gt[:, 1] != 0]
        truth = {"labels": easy[:, 0], "bboxes": easy[:, 2:]}
        truth |= {"labels_ignore": hard[:, 0], "bboxes_ignore": hard[:, 2:]}
        metric.add([{"labels": pred[:, 0], "scores": pred[:, 1], "bboxes": pred[:, 2:]}], [truth])
    return metric.compute()["mAP"]


def _read_bytes(folder: Path) -> float:
    paths = [*folder.glob("Annotations/*"), *folder.glob("results/*")]
    return sum(len(path.read_bytes()) for path in paths)


BENCHMARKS = [
    Benchmark(
        "voc",
        _write,
        {
            "cveval": Entrant("cveval", _cveval),
            "mmeval": Entrant("mmeval", _mmeval, slow=True),
            "read-bytes": Entrant("pathlib", _read_bytes, comparable=False),
        },
        # MMEval computes IoU and AP in float32, and sorts equal scores in no fixed order.
        tolerance=1e-5,
    )
]
