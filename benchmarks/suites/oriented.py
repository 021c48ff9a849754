"""Oriented boxes on a synthetic set the size of DOTA's validation set, from files to AP."""

from functools import partial
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

IMAGES, OBJECTS, PREDICTIONS = 458, 29_000, 300_000
CLASSES = [f"class-{number:02}" for number in range(15)]


def _draw():
    """Each side's image, class and (centre, size, clockwise radians), and the scores."""
    import numpy as np

    rng = np.random.default_rng(458)
    # As in aerial images, a few hold thousands of objects, and most of those are of one class.
    crowding = rng.lognormal(0, 1.4, IMAGES)
    image = np.sort(rng.choice(IMAGES, OBJECTS, p=crowding / crowding.sum()))
    usual = rng.integers(len(CLASSES), size=IMAGES)

    def objects(image):
        count = len(image)
        label = np.where(rng.random(count) < 0.8, usual[image], rng.integers(15, size=count))
        length = rng.lognormal(3.6, 0.6, count)
        size = np.c_[length, length * rng.uniform(0.25, 0.9, count)]
        return label, np.c_[rng.uniform(0, 4000, (count, 2)), size, rng.uniform(-1.57, 1.57, count)]

    label, boxes = objects(image)
    near = rng.integers(OBJECTS, size=PREDICTIONS // 2)
    error = rng.uniform(0.01, 0.25, (len(near), 1))
    scale = np.c_[boxes[near][:, [3, 3, 2, 3]], np.ones(len(near))]
    found = boxes[near] + rng.normal(size=scale.shape) * error * scale
    found[:, 2:4] = np.abs(found[:, 2:4]) + 1
    stray = rng.choice(image, PREDICTIONS - len(near))
    stray_label, stray_boxes = objects(stray)
    merit = np.r_[1 - 3 * error[:, 0], np.zeros(len(stray))] + rng.normal(0, 0.2, PREDICTIONS)
    # Distinct, since the devkit's sort is not stable.
    score = (merit.argsort().argsort() + 1) / 10**6 * 3
    pred = np.r_[image[near], stray], np.r_[label[near], stray_label], np.r_[found, stray_boxes]
    order = np.argsort(pred[0], kind="stable")
    return (image, label, boxes), tuple(column[order] for column in pred), score[order].round(6)


def _write(folder: Path) -> None:
    import json

    from cveval.annotations.quads import extents, from_angles

    gt, pred, score = _draw()
    rows = {}
    for name, (image, label, boxes) in ("gt", gt), ("pred", pred):
        boxes = boxes.round(3)
        quads = from_angles(boxes, "cw-radians")
        upright = extents(quads)
        upright[:, 2:] -= upright[:, :2]
        columns = image, label, boxes, upright.round(2), quads.reshape(-1, 8).round(2)
        rows[name] = list(zip(*(column.tolist() for column in columns), strict=True))

    # hotcoco needs the upright "bbox" beside its "obb".
    def entry(image, label, box, upright, _):
        return {"image_id": image, "category_id": label, "bbox": upright, "obb": box}

    annotations = [
        entry(*row) | {"id": at, "area": row[2][2] * row[2][3], "iscrowd": 0}
        for at, row in enumerate(rows["gt"], 1)
    ]
    dataset = {
        "images": [{"id": at, "width": 4400, "height": 4400} for at in range(IMAGES)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(CLASSES)],
        "annotations": annotations,
    }
    scored = list(zip(rows["pred"], score.tolist(), strict=True))
    (folder / "gt.json").write_text(json.dumps(dataset))
    (folder / "pred.json").write_text(json.dumps([entry(*r) | {"score": s} for r, s in scored]))

    files = {f"labelTxt/P{at:04}.txt": ["imagesource:synthetic\n"] for at in range(IMAGES)}
    files |= {f"results/Task1_{name}.txt": [] for name in CLASSES}
    for at, (image, label, *_, quad) in enumerate(rows["gt"]):
        line = f"{' '.join(map(str, quad))} {CLASSES[label]} {int(at % 20 == 0)}\n"
        files[f"labelTxt/P{image:04}.txt"].append(line)
    for (image, label, *_, quad), value in scored:
        line = f"P{image:04} {value:.6f} {' '.join(map(str, quad))}\n"
        files[f"results/Task1_{CLASSES[label]}.txt"].append(line)
    files["images.txt"] = [f"P{at:04}\n" for at in range(IMAGES)]
    for name, lines in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("".join(lines))


def _ours(gt: str, pred: str, folder: Path, **options) -> float:
    import cveval

    result = cveval.evaluate_detections(folder / gt, folder / pred, **options)
    return next(iter(result.summary.values()))


def _hotcoco(folder: Path) -> float:
    from benchmarks.suites.coco import coco_api

    return coco_api("hotcoco.COCO", "hotcoco.COCOeval", "obb", folder)


def _devkit(folder: Path) -> float:
    from dotadevkit.evaluate.task1 import voc_eval

    patterns = [
        f"{folder}/{name}" for name in ("results/Task1_{}.txt", "labelTxt/{}.txt", "images.txt")
    ]
    return sum(voc_eval(*patterns, name, 0.5, True)[2] for name in CLASSES) / len(CLASSES)


def _write_upright(folder: Path) -> None:
    from benchmarks.suites.coco import write

    write("bbox", folder)


_FROM_JSON = partial(_ours, "gt.json", "pred.json")
BENCHMARKS = [
    Benchmark(
        "obb",
        _write,
        {
            "cveval": Entrant("cveval", partial(_FROM_JSON, iou_type="obb")),
            "hotcoco": Entrant("hotcoco", _hotcoco, slow=True),
        },
        tolerance=1e-9,
    ),
    Benchmark(
        "dota",
        _write,
        {
            "cveval": Entrant("cveval", partial(_ours, "labelTxt", "results")),
            "dotadevkit": Entrant("dotadevkit", _devkit, slow=True),
        },
        tolerance=1e-9,
        files_of="obb",
    ),
    # What Ultralytics' rules cost, beside COCO's on the same files.
    Benchmark(
        "ultralytics",
        _write_upright,
        {
            "coco": Entrant("cveval", _FROM_JSON),
            "ultralytics": Entrant(
                "cveval", partial(_FROM_JSON, protocol="ultralytics"), comparable=False
            ),
        },
        files_of="bbox",
    ),
]
