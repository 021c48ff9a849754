"""The `bbox` workload as a training loop has it: arrays, in batches of 16 images."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant
from benchmarks.suites.coco import ours, write

BATCH = 16


def records(folder: Path) -> tuple[dict, list]:
    """The dataset, and batches of (image, truths, results) in the shuffled order of the results."""
    dataset = json.loads((folder / "gt.json").read_text())
    gts, results = defaultdict(list), defaultdict(list)
    for gt in dataset.pop("annotations"):
        del gt["segmentation"]
        gts[gt["image_id"]].append(gt)
    for result in json.loads((folder / "pred.json").read_text()):
        results[result["image_id"]].append(result)
    by_id = {image["id"]: image for image in dataset["images"]}
    images = [(by_id[i], gts[i], preds) for i, preds in results.items()]
    return dataset, [images[start : start + BATCH] for start in range(0, len(images), BATCH)]


def array_batches(folder: Path) -> tuple[Path, list]:
    import numpy as np

    def arrays(image: dict, objects: list, **keys: str) -> dict:
        keys |= {"boxes": "bbox", "labels": "category_id"}
        entry = {name: np.array([one[key] for one in objects]) for name, key in keys.items()}
        # A model gives corners. In float64 they stand for the very boxes of the files.
        entry["boxes"][:, 2:] += entry["boxes"][:, :2]
        return entry | {"image_id": image["id"]}

    return folder, [
        (
            [arrays(image, preds, scores="score") for image, _, preds in batch],
            [arrays(image, gts, area="area", iscrowd="iscrowd") for image, gts, _ in batch],
        )
        for batch in records(folder)[1]
    ]


def streamed(given: tuple[Path, list]) -> float:
    import cveval

    evaluator = cveval.DetectionEvaluator()
    for pred, gt in given[1]:
        evaluator.update(pred=pred, gt=gt)
    return evaluator.compute().summary["AP"]


def streamed_on_file(given: tuple[Path, list]) -> float:
    """Reading the ground truth is timed too, though a run of many epochs does it once."""
    import cveval

    evaluator = cveval.DetectionEvaluator(given[0] / "gt.json")
    for pred, _ in given[1]:
        evaluator.update(pred=pred)
    return evaluator.compute().summary["AP"]


def hotcoco_batches(folder: Path) -> tuple[list, list]:
    """Detections as the one (n, 7) array a batch that is hotcoco's fastest input."""
    import numpy as np

    dataset, batches = records(folder)
    return dataset["categories"], [
        (
            [image for image, _, _ in batch],
            [gt for _, gts, _ in batch for gt in gts],
            np.array(
                [
                    [one["image_id"], *one["bbox"], one["score"], one["category_id"]]
                    for _, _, preds in batch
                    for one in preds
                ]
            ),
        )
        for batch in batches
    ]


def hotcoco(given: tuple[list, list]) -> float:
    from hotcoco import StreamingEval

    stream = StreamingEval(given[0])
    for batch in given[1]:
        stream.update(*batch)
    evaluation = stream.finalize()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


ENTRANTS = {
    "cveval": Entrant("cveval", streamed, array_batches),
    "cveval-gt-file": Entrant("cveval", streamed_on_file, array_batches),
    "cveval-files": Entrant("cveval", partial(ours, "bbox")),
    "hotcoco": Entrant("hotcoco", hotcoco, hotcoco_batches),
}
BENCHMARKS = [Benchmark("streaming", partial(write, "bbox"), ENTRANTS, files_of="bbox")]
