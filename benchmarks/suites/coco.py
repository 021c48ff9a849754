"""COCO files to the summary: boxes, masks and keypoints."""

import importlib
import os
import shutil
import time
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, Benchmark, Entrant


def write(name: str, folder: Path) -> None:
    from benchmarks import coco_workloads

    coco_workloads.write(folder, name)


def write_restyled(style: dict, folder: Path) -> None:
    from benchmarks import coco_workloads

    coco_workloads.write_restyled(folder, **style)


def copy_sample(folder: Path) -> None:
    shutil.copytree(ROOT / "datasets" / "coco", folder, dirs_exist_ok=True)


def ours(iou_type: str, folder: Path) -> float:
    import cveval

    files = folder / "gt.json", folder / "pred.json"
    return cveval.evaluate_detections(*files, iou_type=iou_type).summary["AP"]


def coco_api(truth_class: str, evaluator_class: str, iou_type: str, folder: Path) -> float:
    """The calls that every user of pycocotools makes."""
    truth = imported(truth_class)(str(folder / "gt.json"))
    found = truth.loadRes(str(folder / "pred.json"))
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
    files = (folder / "gt.json").read_bytes(), (folder / "pred.json").read_bytes()
    return evaluator.evaluate(*files, num_threads=os.cpu_count()).stats[0]


def read_only(folder: Path) -> float:
    """The floor: both files read in blocks on one thread, and nothing done with them."""
    block = bytearray(1 << 20)
    for name in ("gt.json", "pred.json"):
        with open(folder / name, "rb", buffering=0) as stream:
            while stream.readinto(block):
                pass
    return 0


def stages(iou_type: str, folder: Path) -> dict[str, float]:
    from cveval.base.threads import thread_count
    from cveval.detection.accumulation import accumulate
    from cveval.detection.matching import match_detections
    from cveval.detection.prepare import prepare
    from cveval.detection.protocols import build_protocol
    from cveval.detection.summaries import summarize
    from cveval.io.coco.reader import read_coco_gt, read_coco_pred

    seconds, threads, protocol = {}, thread_count(None), build_protocol("coco", iou_type)

    def timed(stage, function, *arguments, **options):
        start = time.perf_counter()
        value = function(*arguments, **options)
        seconds[stage] = time.perf_counter() - start
        return value

    gt = timed(
        "read ground truth", read_coco_gt, folder / "gt.json", protocol.geometry.column, threads
    )
    pred = timed(
        "read results", read_coco_pred, folder / "pred.json", protocol.geometry.column, threads
    )
    inputs = timed("join and check", prepare, gt, pred, protocol, threads=threads)
    table = timed("match", match_detections, inputs.gt, inputs.pred, protocol, threads)
    curves = timed("accumulate", accumulate, table, len(gt.classes), protocol, threads)
    timed("summarise", summarize, curves, gt.classes, protocol)
    return seconds


# The classes that stand for pycocotools' COCO and COCOeval in each package.
DROP_INS = {
    "cveval-compat": ("cveval.compat.COCO", "cveval.compat.COCOeval"),
    "hotcoco": ("hotcoco.COCO", "hotcoco.COCOeval"),
    "ultrafast": ("ultrafast_pycocotools.COCO", "ultrafast_pycocotools.COCOeval"),
    "faster-coco-eval": ("faster_coco_eval.COCO", "faster_coco_eval.COCOeval_faster"),
    "pycocotools": ("pycocotools.coco.COCO", "pycocotools.cocoeval.COCOeval"),
}


def benchmark(name: str, writer, iou_type: str = "bbox", slow_peers: bool = True) -> Benchmark:
    entrants = {"cveval": Entrant("cveval", partial(ours, iou_type))}
    for entrant, classes in list(DROP_INS.items())[: None if slow_peers else 3]:
        entrants[entrant] = Entrant(classes[0].split(".")[0], partial(coco_api, *classes, iou_type))
    entrants["vernier"] = Entrant("vernier", partial(vernier, iou_type))
    entrants["read-only"] = Entrant("io", read_only, comparable=False)
    return Benchmark(name, writer, entrants, stages=partial(stages, iou_type))


STYLES = {
    "bbox-minified": {"separators": (",", ":")},
    "bbox-indented": {"indent": 2},
    "bbox-3-decimals": {"decimals": 3},
}
BENCHMARKS = [
    benchmark("sample", copy_sample, slow_peers=False),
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
