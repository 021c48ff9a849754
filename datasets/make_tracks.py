"""Write datasets/tracks: two small synthetic sequences in MOTChallenge's files.

Run `python datasets/make_tracks.py [FOLDER]`. The output is the same on every run.
"""

import sys
from pathlib import Path

import numpy as np

WIDTH, HEIGHT = 1920, 1080
PEDESTRIAN, STATIC_PERSON, OCCLUDER = 1, 7, 9


def walk(rng, frames, life, speed):
    """The frames in which one object is seen, and its xywh boxes."""
    life = int(np.clip(life, 2, frames))
    times = rng.integers(frames - life + 1) + 1 + np.arange(life)
    start, goal = rng.random((2, 2)) * [WIDTH - 100, HEIGHT - 200]
    along = np.linspace(0, speed * min(1, life / 300), life)[:, None]
    corner = start + along * (goal - start) + speed * rng.normal(0, 0.5, (life, 2)).cumsum(0)
    tall = (70 + 0.1 * np.abs(corner[:, 1])) * rng.uniform(0.8, 1.2)
    return times, np.column_stack([corner, 0.4 * tall, tall]).round()


def follow(rng, times, boxes, first_id, life):
    """A tracker's rows for one object. It loses it now and then, and may return with a new id."""
    count = len(times)
    is_hidden = np.convolve(rng.random(count) < 0.02, np.ones(6))[:count] > 0
    ids = first_id + (is_hidden & (rng.random(count) < 10 / life)).cumsum()
    error = rng.normal(0, 0.05, 4) + rng.normal(0, 0.025, (count, 4))
    noisy = boxes + error * boxes[:, [2, 3, 2, 3]]
    return np.column_stack([times, ids, noisy, rng.uniform(0.4, 1, count)])[~is_hidden], ids[-1] + 1


def write_sequence(folder, name, rng, frames, people, life):
    """`life` is the mean number of frames for which a person is seen."""
    gt, pred, next_id = [], [], 1
    fixtures = max(2, people * life // frames // 8)
    kinds = [PEDESTRIAN] * people + [STATIC_PERSON, OCCLUDER] * (fixtures // 2)
    # None is a track of the tracker's own imagining.
    for track, kind in enumerate(kinds + [None] * (people // 3), 1):
        span = {PEDESTRIAN: rng.gamma(4, life / 4), None: life / 8}.get(kind, frames)
        times, boxes = walk(rng, frames, span, speed=kind == PEDESTRIAN)
        if kind is not None:
            marks = np.tile([track, kind == PEDESTRIAN, kind], (len(times), 1))
            visibility = rng.random(len(times))
            gt.append(np.column_stack([times, marks[:, 0], boxes, marks[:, 1:], visibility]))
        if kind != OCCLUDER:
            rows, next_id = follow(rng, times, boxes, next_id, life)
            pred.append(rows)
    (folder / "gt" / name / "gt").mkdir(parents=True, exist_ok=True)
    (folder / "pred").mkdir(exist_ok=True)
    info = f"[Sequence]\nname={name}\nseqLength={frames}\nimWidth={WIDTH}\nimHeight={HEIGHT}\n"
    (folder / "gt" / name / "seqinfo.ini").write_text(info, newline="\n")
    np.savetxt(folder / "gt" / name / "gt" / "gt.txt", np.vstack(gt), "%d," * 8 + "%.2f")
    pred = np.vstack(pred)
    by_frame = pred[np.argsort(pred[:, 0], kind="stable")]
    np.savetxt(folder / "pred" / f"{name}.txt", by_frame, "%d,%d," + "%.2f," * 5 + "-1,-1,-1")


def main(folder):
    rng = np.random.default_rng(21)
    write_sequence(folder, "square", rng, frames=60, people=9, life=35)
    write_sequence(folder, "station", rng, frames=40, people=6, life=25)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "tracks")
