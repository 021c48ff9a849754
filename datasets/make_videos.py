"""Writes the synthetic video sample: ovals that move, as OVIS JSON with two models' results."""

import json
from pathlib import Path

import numpy as np

from cveval.annotations.rle import encode

# The usual half width and half height of each class, in pixels.
SIZES = {"bird": (24, 14), "horse": (95, 70), "bus": (190, 125)}
VIDEOS, WIDTH, HEIGHT = 6, 480, 320
WORDS = ("no_occlusion", "slight_occlusion", "severe_occlusion")


def masks(ovals: np.ndarray) -> tuple[list[dict | None], list[int | None]]:
    """Give the RLE and the area in each frame, from rows of a centre and two half axes."""
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    bitmaps = [((x - a) / w) ** 2 + ((y - b) / h) ** 2 <= 1 for a, b, w, h in ovals]
    rles = [{"size": [HEIGHT, WIDTH], "counts": encode(one).decode()} for one in bitmaps]
    areas = [int(one.sum()) or None for one in bitmaps]
    return [rle if area else None for rle, area in zip(rles, areas, strict=True)], areas


def draw(seed: int = 4) -> tuple[dict, list[dict], list[dict]]:
    """Give the ground truth, and the results of a model and of a worse one."""
    rng, videos, tracks, models = np.random.default_rng(seed), [], [], ([], [])
    for video in range(1, VIDEOS + 1):
        length = int(rng.integers(3, 6))
        names = [f"clip_{video}/{frame:05}.jpg" for frame in range(length)]
        sizes = {"width": WIDTH, "height": HEIGHT, "length": length}
        videos.append({"id": video, **sizes, "file_names": names})
        for label in rng.choice(3, 3, p=[0.55, 0.3, 0.15]).tolist():
            size = np.multiply(list(SIZES.values())[label], rng.uniform(0.9, 1.1))
            start = rng.uniform(0.3, 0.7, 2) * (WIDTH, HEIGHT)
            path = start + np.arange(length)[:, None] * rng.normal(0, 12, 2)
            ovals = np.c_[path, np.tile(size, (length, 1))]
            hidden = rng.integers(rng.integers(1, 4), size=length)
            ids = {"video_id": video, "category_id": label + 1}
            frames, areas = masks(ovals)
            words = [area and WORDS[level] for area, level in zip(areas, hidden, strict=True)]
            own = {"iscrowd": 0, "areas": areas, "occlusion": words, "segmentations": frames}
            tracks.append({"id": len(tracks) + 1} | ids | own)
            for results, skill in zip(models, (0.08, 0.12), strict=True):
                error = skill * rng.uniform(0.4, 1.6) * (1 + 1.5 * hidden.mean())
                found = ovals + rng.normal(0, error, ovals.shape) * np.tile(size, 2)
                score = round(float(np.clip(rng.normal(1 - 2.5 * error, 0.1), 0.01, 0.99)), 3)
                results.append(ids | {"score": score, "segmentations": masks(found)[0]})
    categories = [{"id": label, "name": name} for label, name in enumerate(SIZES, 1)]
    return {"videos": videos, "categories": categories, "annotations": tracks}, *models


if __name__ == "__main__":
    folder = Path(__file__).parent / "videos"
    folder.mkdir(exist_ok=True)
    for name, content in zip(("gt", "results", "results_b"), draw(), strict=True):
        (folder / f"{name}.json").write_text(json.dumps(content, separators=(",", ":")) + "\n")
