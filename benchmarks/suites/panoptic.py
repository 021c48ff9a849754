"""Synthetic COCO panoptic files, from JSON and PNG to PQ."""

import json
import os
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

PAIRS, HEIGHT, WIDTH, THINGS, STUFF = 500, 480, 640, 80, 53


def write(folder: Path) -> None:
    """About a dozen segments an image, with void and crowds. Pillow saves them, as for COCO."""
    import numpy as np
    from PIL import Image, ImageDraw

    rng = np.random.default_rng(0)
    records = {"gt": [], "pred": []}
    for index in range(PAIRS):
        shapes = []
        stuff = THINGS + 1 + rng.choice(STUFF, 4, replace=False)
        for category in (*stuff, *rng.integers(1, THINGS + 1, rng.integers(2, 16))):
            least, most = (200, 420) if category > THINGS else (10, 160)
            angle = np.linspace(0, 2 * np.pi, rng.integers(12, 64), endpoint=False)
            reach = np.exp(rng.uniform(*np.log([least, most]))) * rng.uniform(0.8, 1, len(angle))
            outline = (reach * [np.cos(angle), np.sin(angle)]).T + rng.random(2) * (WIDTH, HEIGHT)
            shapes.append((int(category), outline))
        for side in records:
            image, segments = Image.new("I", (WIDTH, HEIGHT)), {}
            ids = (1 + rng.choice(2**24 - 1, len(shapes), replace=False)).tolist()
            for number, (category, outline) in zip(ids, shapes, strict=True):
                is_thing = category <= THINGS
                if side == "pred":
                    outline = outline + rng.normal(0, 3, outline.shape)
                    if is_thing and rng.random() < 0.12:
                        category = int(rng.integers(1, THINGS + 1))
                ImageDraw.Draw(image).polygon(outline.round().ravel().tolist(), fill=number)
                crowd = int(side == "gt" and is_thing and rng.random() < 0.02)
                segments[number] = {"id": number, "category_id": category, "iscrowd": crowd}
            pixels, name = np.asarray(image).astype("<u4"), f"{index:012d}.png"
            areas = zip(*(a.tolist() for a in np.unique(pixels, return_counts=True)), strict=True)
            shown = [segments[number] | {"area": area} for number, area in areas if number]
            records[side].append({"image_id": index, "file_name": name, "segments_info": shown})
            (folder / side).mkdir(exist_ok=True)
            rgb = pixels.view(np.uint8).reshape(HEIGHT, WIDTH, 4)[..., :3]
            Image.fromarray(rgb).save(folder / side / name)
    size = {"height": HEIGHT, "width": WIDTH}
    shared = {
        "images": [{"id": n, "file_name": f"{n:012d}.jpg", **size} for n in range(PAIRS)],
        "categories": [
            {"id": n, "name": f"class {n}", "isthing": int(n <= THINGS)}
            for n in range(1, THINGS + STUFF + 1)
        ],
    }
    for side, annotations in records.items():
        (folder / f"{side}.json").write_text(json.dumps(shared | {"annotations": annotations}))


def with_cveval(folder: Path) -> float:
    import cveval

    return cveval.evaluate_panoptic(folder / "gt.json", folder / "pred.json").summary["PQ"]


def with_hotcoco(folder: Path) -> float:
    from hotcoco import panoptic

    evaluation = panoptic.PanopticEval(str(folder / "gt.json"), str(folder / "pred.json"))
    evaluation.run()
    return evaluation.results()["All"]["pq"]


def with_vernier(folder: Path) -> float:
    """Its streaming evaluator, which decodes the PNG files itself on a pool of threads."""
    from vernier import panoptic

    gt, pred = (json.loads((folder / f"{side}.json").read_bytes()) for side in ("gt", "pred"))
    categories = json.dumps(gt["categories"]).encode()
    with panoptic.Evaluator().background(categories, num_threads=os.cpu_count()) as evaluator:
        for records in zip(gt["annotations"], pred["annotations"], strict=True):
            parts = []
            for side, record in zip(("gt", "pred"), records, strict=True):
                parts.append((folder / side / record["file_name"]).read_bytes())
                parts.append(json.dumps(record["segments_info"]).encode())
            evaluator.submit_png(records[0]["image_id"], *parts)
        return evaluator.finalize().pq


BENCHMARKS = [
    Benchmark(
        "panoptic",
        write,
        {
            "cveval": Entrant("cveval", with_cveval),
            "hotcoco": Entrant("hotcoco", with_hotcoco),
            "vernier": Entrant("vernier", with_vernier),
        },
    )
]
