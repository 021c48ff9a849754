"""Writes the synthetic street scenes in `datasets/kitti`: python -m datasets.make_kitti"""

import shutil
from pathlib import Path

import numpy as np

# The share of each type, and its mean height, width and length.
_TYPES = {
    "Car": (0.42, 1.53, 1.63, 3.88),
    "Pedestrian": (0.26, 1.76, 0.66, 0.84),
    "Cyclist": (0.26, 1.74, 0.6, 1.76),
    "Van": (0.06, 2.2, 1.9, 5.1),
}
_FOCAL, _CENTRE = 720.0, (620.0, 175.0)


def _kitti_line(name: str, truncation: float, occlusion: int, box: np.ndarray) -> str:
    height, width, length, x, y, z, turn = box.tolist()
    half = (abs(length * np.cos(turn)) + abs(width * np.sin(turn))) / 2
    corners = np.array([x - half, y - height, x + half, y]) * _FOCAL / z + _CENTRE * 2
    alpha = (turn - np.arctan2(x, z) + np.pi) % (2 * np.pi) - np.pi
    numbers = " ".join(f"{n:.2f}" for n in [alpha, *corners.clip(0).tolist(), *box.tolist()])
    return f"{name} {truncation:.2f} {occlusion} {numbers}"


def write_kitti(folder: Path, frames: int, objects: float, false: float, noise: float = 1) -> None:
    """Write label_2, pred and val.txt. `objects` and `false` are the means for a frame."""
    rng, names = np.random.default_rng(0), [f"{frame:06d}" for frame in range(frames)]
    shares = [row[0] for row in _TYPES.values()]
    for side in "label_2", "pred":
        (folder / side).mkdir(parents=True, exist_ok=True)
    for frame in names:
        labels, results, real = [], [], rng.poisson(objects)
        for at, name in enumerate(rng.choice([*_TYPES], real + rng.poisson(false), p=shares)):
            z = 6 + 46 * rng.random() ** 1.8
            place = [rng.uniform(-0.6, 0.6) * z, rng.normal(1.7, 0.1), z, rng.uniform(-3.1, 3.1)]
            box = np.append(_TYPES[name][1:] * rng.normal(1, 0.06, 3), place)
            if at < real:
                hidden = rng.choice(3, p=[0.8, 0.12, 0.08])
                labels.append(_kitti_line(name, 0.4 * (rng.random() < 0.04), hidden, box))
            if rng.random() > z / 200:
                box += rng.normal(0, noise * (0.6 + z / 30), 7) * [
                    0.03,
                    0.03,
                    0.06,
                    0.06,
                    0.03,
                    0.08,
                    0.04,
                ]
                score = rng.beta(6, 1 + z / 15) if at < real else rng.beta(2, 4)
                line = _kitti_line(name.replace("Van", "Car"), -1, -1, box)
                results.append(f"{line} {score:.4f}")
        if rng.random() < 0.3:
            labels.append("DontCare -1 -1 -10 500 160 640 230 -1 -1 -1 -1000 -1000 -1000 -10")
        for side, lines in ("label_2", labels), ("pred", results):
            (folder / side / f"{frame}.txt").write_text("".join(f"{line}\n" for line in lines))
    (folder / "val.txt").write_text("".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    here = Path(__file__).parent
    # The same objects, as a less exact model finds them.
    write_kitti(here / "kitti", 16, 24, 3, noise=1.4)
    shutil.rmtree(here / "kitti/pred_b", ignore_errors=True)
    (here / "kitti/pred").rename(here / "kitti/pred_b")
    write_kitti(here / "kitti", 16, 24, 3)
