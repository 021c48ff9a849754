"""COCO files to the summary: boxes, masks and keypoints."""

import importlib
import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness import REFERENCE_SETS, ROOT, Benchmark, Entrant

PREDICTIONS = {"coco-taco": "pred_bbox_synthetic.json"}


def write(name: str, folder: Path) -> None:
    from benchmarks import coco_workloads

    coco_workloads.write(folder, name)


def write_restyled(style: dict, folder: Path) -> None:
    from benchmarks import coco_workloads

    coco_workloads.write_restyled(folder, **style)


def sides(folder: Path) -> tuple[Path, Path]:
    """The ground truth and the predictions. A reference set has a name of its own for those."""
    return folder / "gt.json", folder / PREDICTIONS.get(folder.name, "pred.json")


def ours(iou_type: str, folder: Path) -> float:
    import cveval

    return cveval.evaluate_detections(*sides(folder), iou_type=iou_type).summary["AP"]


def coco_api(truth_class: str, evaluator_class: str, iou_type: str, folder: Path) -> float:
    """The calls that every user of pycocotools makes."""
    gt, pred = map(str, sides(folder))
    truth = imported(truth_class)(gt)
    found = truth.loadRes(pred)
    evaluation = imported(evaluator_class)(truth, found, iou_type)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def imported(name: str):
    module, _, member = name.rpartition(".")
    return getattr(importlib.import_module(module), member)


def vernier(iou_type: str, folder: Path) -> float:
    from vernier import instance

    evaluator = instance.Evaluator(iou=getattr(instance, iou_type.title())(), parity_mode="strict")
    files = [path.read_bytes() for path in sides(folder)]
    return evaluator.evaluate(*files, num_threads=os.cpu_count()).stats[0]


def read_only(folder: Path) -> float:
    """The floor: both files read in blocks on one thread, and nothing done with them."""
    block = bytearray(1 << 20)
    for path in sides(folder):
        with open(path, "rb", buffering=0) as stream:
            while stream.readinto(block):
                pass
    return 0


def stages(iou_type: str, folder: Path) -> dict[str, float]:
    from cveval.base.threads import thread_count
    from cveval.detection.accumulation import accumulate
    from cveval.detection.matching import match_detections
    from cveval.detection.prepare import prepare
    from cveval.detection.protocols import build_protocol
    from cveval.formats.coco.reader import read_coco_gt, read_coco_pred

    seconds, threads, protocol = {}, thread_count(None), build_protocol("coco", iou_type)

    def timed(stage, function, *arguments, **options):
        start = time.perf_counter()
        value = function(*arguments, **options)
        seconds[stage] = time.perf_counter() - start
        return value

    files, column = sides(folder), protocol.geometry.column
    gt = timed("read ground truth", read_coco_gt, files[0], column, threads)
    pred = timed("read results", read_coco_pred, files[1], column, threads)
    inputs = timed("join and check", prepare, gt, pred, protocol, threads=threads)
    table = timed("match", match_detections, inputs.gt, inputs.pred, protocol, threads)
    curves = timed("accumulate", accumulate, table, len(gt.classes), protocol, threads)
    timed("summarise", protocol.summarize, curves, gt.classes, len(gt.images))
    return seconds


# The classes that stand for pycocotools' COCO and COCOeval in each package.
DROP_INS = {
    "cveval-compat": ("cveval.compat.COCO", "cveval.compat.COCOeval"),
    "hotcoco": ("hotcoco.COCO", "hotcoco.COCOeval"),
    "ultrafast": ("ultrafast_pycocotools.COCO", "ultrafast_pycocotools.COCOeval"),
    "faster-coco-eval": ("faster_coco_eval.COCO", "faster_coco_eval.COCOeval_faster"),
    "pycocotools": ("pycocotools.coco.COCO", "pycocotools.cocoeval.COCOeval"),
}
# On all but the small sets that are read in place.
SLOW = ("faster-coco-eval", "pycocotools")


def benchmark(name: str, files, iou_type: str = "bbox", slow_peers: bool = True) -> Benchmark:
    entrants = {"cveval": Entrant("cveval", partial(ours, iou_type))}
    for entrant, classes in DROP_INS.items():
        if slow_peers or entrant not in SLOW:
            job, slow = partial(coco_api, *classes, iou_type), entrant in SLOW and callable(files)
            entrants[entrant] = Entrant(classes[0].split(".")[0], job, slow=slow)
    entrants["vernier"] = Entrant("vernier", partial(vernier, iou_type))
    entrants["read-only"] = Entrant("io", read_only, comparable=False)
    return Benchmark(name, files, entrants, stages=partial(stages, iou_type))


def taco() -> Benchmark:
    """Real ground truth, in which two annotation ids are repeated.

    pycocotools then scores the later annotation twice, and some drop-ins follow it. The other
    entrants score each annotation once, and their AP is higher by 0.00004.
    """
    real = benchmark("coco-taco", REFERENCE_SETS / "coco-taco")
    for name in ("pycocotools", "cveval-compat", "ultrafast"):
        real.entrants[name] = replace(real.entrants[name], rule="the last of repeated ids")
    return real


STYLES = {
    "bbox-minified": {"separators": (",", ":")},
    "bbox-indented": {"indent": 2},
    "bbox-3-decimals": {"decimals": 3},
}
BENCHMARKS = [
    benchmark("sample", ROOT / "datasets" / "coco", slow_peers=False),
    taco(),
    benchmark("bbox", partial(write, "bbox")),
    benchmark("dense", partial(write, "dense")),
    benchmark("bbox10x", partial(write, "bbox10x"), slow_peers=False),
    benchmark("segm", partial(write, "segm"), "segm"),
    benchmark("keypoints", partial(write, "keypoints"), "keypoints"),
    *(
        benchmark(name, partial(write_restyled, style), slow_peers=False)
        for name, style in STYLES.items()
    ),
]
