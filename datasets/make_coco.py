"""Write datasets/coco: synthetic street scenes with boxes and masks, and two models' results.

python datasets/make_coco.py [FOLDER]
"""

import json
import sys
from pathlib import Path

import numpy as np

WIDTH, HEIGHT, IMAGES = 640, 480, 40
# Name: share of the objects, usual height, width over height, and the class it is mistaken for.
CLASSES = {
    "person": (0.40, 95, 0.4, "bicycle"),
    "car": (0.30, 60, 1.9, "bus"),
    "bicycle": (0.12, 55, 1.3, "person"),
    "bus": (0.08, 120, 1.8, "car"),
    "dog": (0.10, 30, 1.3, "person"),
}
NAMES = list(CLASSES)


def random_object(rng: np.random.Generator) -> tuple[str, np.ndarray]:
    """A class and an outline. Nearer objects are larger, and lower in the image."""
    name = str(rng.choice(NAMES, p=[share for share, *_ in CLASSES.values()]))
    _, usual, aspect, _ = CLASSES[name]
    nearness = rng.uniform(0.3, 1.7)
    size = np.array([aspect * rng.uniform(0.85, 1.15), 1]) * usual * nearness
    corner = [rng.uniform(0, WIDTH - size[0]), 170 + 175 * nearness - size[1]]
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False) + np.pi / 8
    around = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.46, 0.54, (8, 1))
    return name, corner + (around + 0.5) * size


def entry(image_id: int, name: str, outline: np.ndarray) -> dict:
    outline = np.clip(outline, 0, [WIDTH, HEIGHT]).round(1)
    box = np.r_[outline.min(axis=0), np.ptp(outline, axis=0)].round(1)
    ids = {"image_id": image_id, "category_id": NAMES.index(name) + 1}
    return ids | {"bbox": box.tolist(), "segmentation": [outline.ravel().tolist()]}


def detect(rng: np.random.Generator, objects: list, sloppiness: float) -> list[dict]:
    """A model that misses, misplaces, mislabels, repeats and imagines things."""
    results = []
    for image_id, name, outline in objects:
        size, centre = np.ptp(outline, axis=0), outline.mean(axis=0)
        missed = rng.random() < sloppiness * (0.25 if size.min() < 25 else 0.06)
        for repeat in range(0 if missed else 1 + (rng.random() < 0.2)):
            error = abs(rng.normal(0, 0.05 + 0.07 * repeat)) * sloppiness + 0.02
            moved = (outline - centre) * rng.normal(1, error, 2) + rng.normal(centre, error * size)
            label = CLASSES[name][3] if rng.random() < 0.06 * sloppiness else name
            logit = 2.4 - 10 * error - 2 * repeat - (label != name) + rng.normal(0, 0.8)
            results.append(entry(image_id, label, moved) | {"score": logit})
    for image_id in rng.integers(1, IMAGES + 1, int(60 * sloppiness)).tolist():
        results.append(entry(image_id, *random_object(rng)) | {"score": rng.normal(-1.2, 1.2)})
    for result in results:
        result["score"] = round(float(1 / (1 + np.exp(-result["score"]))), 3)
    return sorted(results, key=lambda result: (result["image_id"], -result["score"]))


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    ids = range(1, IMAGES + 1)
    objects = [(i, *random_object(rng)) for i in ids for _ in range(rng.integers(2, 9))]
    annotations = []
    for number, (image_id, name, outline) in enumerate(objects, 1):
        x, y = outline.T
        area = round(abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2, 1)
        annotation = entry(image_id, name, outline)
        annotations.append({"id": number, **annotation, "area": area, "iscrowd": 0})
    size = {"width": WIDTH, "height": HEIGHT}
    dataset = {
        "info": {"description": "Synthetic street scenes"},
        "images": [{"id": i, "file_name": f"street_{i:03}.jpg"} | size for i in ids],
        "annotations": annotations,
        "categories": [{"id": i, "name": name} for i, name in enumerate(NAMES, 1)],
    }
    folder.mkdir(parents=True, exist_ok=True)
    files = {"gt": dataset, "pred": detect(rng, objects, 1.0), "pred_b": detect(rng, objects, 0.6)}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "coco")
