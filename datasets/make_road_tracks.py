"""Write datasets/road_tracks: synthetic tracks in the files of KITTI and of BDD100K.

Run `python -m datasets.make_road_tracks [FOLDER]`. The output is the same on every run.
"""

import json
import sys
from itertools import cycle
from pathlib import Path

import numpy as np

from datasets.make_tracks import follow, walk

# The class of each object in turn, and what a tracker calls it.
KITTI = [
    *[("Car", "Car"), ("Pedestrian", "Pedestrian")] * 2,
    *[("Van", "Car"), ("DontCare", "Car"), ("Car", "Car"), ("Cyclist", "Cyclist")],
]
NO_3D_BOX = "-1 -1 -1 -1000 -1000 -1000 -10"
_SCORED = ["car", "pedestrian", "truck", "rider", "bus", "bicycle", "motorcycle", "train"]
BDD100K = [*zip(_SCORED, _SCORED, strict=True), ("other vehicle", "car"), *[("car", "car")] * 11]


def scene(rng, classes, frames, objects, life):
    """Both sides as rows of frame, id, class and corners, by frame. The frames count from 0."""
    gt, pred, next_id = [], [], 0
    for track, (name, called) in zip(range(objects), cycle(classes)):
        times, boxes = walk(rng, frames, rng.gamma(4, life / 4), speed=1)
        rows, next_id = follow(rng, times, boxes, next_id, life)
        truths = np.column_stack([times, np.full(len(times), track), boxes])
        for side, label, own in (gt, name, truths), (pred, called, rows):
            for time, number, x, y, width, height in own[:, :6].tolist():
                corners = [round(0.6 * value, 2) for value in (x, y, x + width, y + height)]
                side.append((int(time) - 1, int(number), label, corners))
    return sorted(gt), sorted(pred)


def write_kitti(folder, name, rng, frames, objects, life):
    """Write one sequence, and give its line of the seqmap."""
    for side, rows in zip(
        ("label_02", "pred"), scene(rng, KITTI, frames, objects, life), strict=True
    ):
        lines = []
        for frame, track, label, box in rows:
            levels = f"{int(rng.random() < 0.1)} {rng.choice(4, p=[0.6, 0.2, 0.15, 0.05])}"
            track, levels = (-1, "-1 -1") if label == "DontCare" else (track, levels)
            levels, score = ("-1 -1", " 0.9") if side == "pred" else (levels, "")
            corners = " ".join(f"{value:f}" for value in box)
            lines.append(f"{frame} {track} {label} {levels} -10 {corners} {NO_3D_BOX}{score}\n")
        (folder / side).mkdir(parents=True, exist_ok=True)
        (folder / side / f"{name}.txt").write_text("".join(lines), newline="\n")
    return f"{name} empty 000000 {frames:06}\n"


def bdd100k_frames(name, rng, frames, objects, life):
    """The frames of one video, for the ground truth and for the predictions."""
    sides = []
    for rows in scene(rng, BDD100K, frames, objects, life):
        side = [
            {"name": f"{name}-{at + 1:07}.jpg", "labels": [], "videoName": name, "frameIndex": at}
            for at in range(frames)
        ]
        for frame, track, label, box in rows:
            marks = {"occluded": False, "truncated": False, "crowd": track % 20 == 9}
            side[frame]["labels"].append(
                {"id": f"{track:08}", "category": label}
                | ({"score": 0.9} if sides else {"attributes": marks})
                | {"box2d": dict(zip(("x1", "y1", "x2", "y2"), box, strict=True))}
            )
        sides.append(side)
    return sides


def main(folder):
    rng = np.random.default_rng(34)
    lines = [write_kitti(folder / "kitti", name, rng, 20, 8, 12) for name in ("0000", "0001")]
    (folder / "kitti/evaluate_tracking.seqmap.training").write_text("".join(lines), newline="\n")
    (folder / "bdd100k/gt").mkdir(parents=True, exist_ok=True)
    results = []
    for name in ("day", "night"):
        gt, pred = bdd100k_frames(name, rng, 12, 12, 8)
        (folder / f"bdd100k/gt/{name}.json").write_text(json.dumps(gt) + "\n", newline="\n")
        results += pred
    (folder / "bdd100k/pred.json").write_text(json.dumps(results) + "\n", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "road_tracks")
