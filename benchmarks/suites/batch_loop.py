"""The torchvision-style loop: one `evaluate` for each batch, and the entries joined at the end."""

import copy
import json
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant
from benchmarks.suites.coco import imported, write

BATCH = 16


def results_by_image(folder: Path) -> tuple[Path, dict]:
    by_image = defaultdict(list)
    for result in json.loads((folder / "pred.json").read_text()):
        by_image[result["image_id"]].append(result)
    return folder, by_image


def loop(package: str, given: tuple[Path, dict]) -> float:
    import numpy as np

    folder, by_image = given
    gt = copy.deepcopy(imported(f"{package}.coco.COCO")(str(folder / "gt.json")))
    evaluator = imported(f"{package}.cocoeval.COCOeval")(gt, iouType="bbox")
    images, seen, blocks = list(by_image), [], []
    for start in range(0, len(images), BATCH):
        batch = images[start : start + BATCH]
        evaluator.cocoDt = gt.loadRes([dict(pred) for i in batch for pred in by_image[i]])
        evaluator.params.imgIds = batch
        evaluator.evaluate()
        blocks.append(np.asarray(evaluator.evalImgs).reshape(-1, 4, len(batch)))
        seen += evaluator.params.imgIds
    ids, first = np.unique(seen, return_index=True)
    evaluator.evalImgs = list(np.concatenate(blocks, 2)[..., first].flatten())
    evaluator.params.imgIds = list(ids)
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.stats[0]


# The other drop-ins fail in this loop, or score its last batch only.
ENTRANTS = {
    "cveval-compat": Entrant("cveval", partial(loop, "cveval.compat"), results_by_image),
    "pycocotools": Entrant(
        "pycocotools", partial(loop, "pycocotools"), results_by_image, slow=True
    ),
}
BENCHMARKS = [Benchmark("batch-loop", partial(write, "bbox"), ENTRANTS, files_of="bbox")]
