"""Writes the synthetic aerial sample: oriented boxes as DOTA's text files, and as COCO JSON."""

import json
from pathlib import Path

import numpy as np

from cveval.annotations.quads import from_angles

# The usual length and width of each class, in pixels.
SIZES = {"plane": (90, 80), "ship": (120, 30), "vehicle": (28, 12)}
IMAGES, SIDE = 6, 1024


def draw(seed: int = 17) -> tuple[list[dict], list[dict]]:
    """Objects and predictions, whose boxes end in degrees that turn counter-clockwise."""
    rng, gt, pred = np.random.default_rng(seed), [], []
    for image in range(1, IMAGES + 1):
        for label, size in enumerate(SIZES.values(), 1):
            ids = {"image_id": image, "category_id": label}
            for _ in range(rng.integers(2, 6)):
                sides = np.multiply(size, rng.uniform(0.7, 1.3))
                box = np.r_[rng.uniform(100, SIDE - 100, 2), sides, rng.uniform(-90, 90)]
                gt.append(ids | {"id": len(gt) + 1, "bbox": box.round(1).tolist()})
                for error in rng.uniform(0.02, 0.2, rng.choice([0, 1, 2], p=[0.1, 0.7, 0.2])):
                    spread = [sides[1], sides[1], *sides, 40]
                    found = (box + rng.normal(0, error, 5) * spread).round(1).tolist()
                    score = round(float(np.clip(rng.normal(1 - 4 * error, 0.1), 0.01, 0.99)), 3)
                    pred.append(ids | {"bbox": found, "score": score})
    return gt, pred


def corners(entry: dict) -> str:
    quad = from_angles(np.array([entry["bbox"]]), "ccw-degrees")
    return " ".join(f"{value:.1f}" for value in quad.ravel())


def write(folder: Path) -> None:
    gt, pred = draw()
    names = dict(enumerate(SIZES, 1))
    dataset = {
        "images": [
            {"id": at, "file_name": f"P{at:04}.png", "width": SIDE, "height": SIDE}
            for at in range(1, IMAGES + 1)
        ],
        "categories": [{"id": at, "name": name} for at, name in names.items()],
        "annotations": gt,
    }
    files = {"gt.json": json.dumps(dataset) + "\n", "pred.json": json.dumps(pred) + "\n"}
    for one in gt:
        name, line = (
            f"labelTxt/P{one['image_id']:04}.txt",
            f"{corners(one)} {names[one['category_id']]} 0\n",
        )
        files[name] = files.get(name, "imagesource:synthetic\ngsd:0.5\n") + line
    for one in pred:
        name = f"results/Task1_{names[one['category_id']]}.txt"
        files[name] = files.get(name, "") + f"P{one['image_id']:04} {one['score']} {corners(one)}\n"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


if __name__ == "__main__":
    write(Path(__file__).parent / "aerial")
