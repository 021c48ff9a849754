"""Write datasets/classification and datasets/regression: small synthetic tables and arrays.

Run `python datasets/make_tables.py [FOLDER]`. The output is the same on every run.
"""

import sys
from pathlib import Path

import numpy as np

CLASSES = ["bicycle", "bus", "car", "motorcycle", "tram", "truck", "van"]
SAMPLES = 140


def write_csv(path, header, ids, cells, order):
    rows = [",".join([ids[row], *cells[row]]) for row in order]
    path.write_text("\n".join([",".join(header), *rows]) + "\n", newline="\n")


def classification(rng, folder):
    labels = rng.integers(len(CLASSES), size=SAMPLES)
    logits = rng.normal(0, 1.3, (SAMPLES, len(CLASSES))) + 3 * np.eye(len(CLASSES))[labels]
    logits = logits.round(3)
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    ids = [f"photo_{row:03d}.jpg" for row in range(SAMPLES)]
    names = [[CLASSES[label]] for label in labels]
    write_csv(folder / "labels.csv", ["image", "label"], ids, names, range(SAMPLES))
    cells = [[f"{score:.6f}" for score in row] for row in scores]
    write_csv(folder / "scores.csv", ["image", *CLASSES], ids, cells, rng.permutation(SAMPLES))
    np.save(folder / "labels.npy", labels.astype(np.uint8))
    np.save(folder / "logits.npy", logits.astype(np.float32))
    (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n", newline="\n")


def regression(rng, folder):
    depth = np.linspace(30, 2, 24)[:, None] * rng.uniform(0.8, 1.2, (2, 1, 32))
    predicted = depth * rng.normal(1, 0.08, depth.shape)
    valid = rng.random(depth.shape) < 0.85
    np.save(folder / "depth.npy", np.where(valid, depth, 0).astype(np.float32))
    np.save(folder / "depth_pred.npy", predicted.astype(np.float32))
    np.save(folder / "valid.npy", valid)
    counts = rng.integers(5, 200, 40)
    ids = [f"crowd_{row:02d}.jpg" for row in range(len(counts))]
    write_csv(
        folder / "counts.csv", ["image", "count"], ids, counts.astype(str)[:, None], range(40)
    )
    cells = [[f"{count * rng.normal(1, 0.1):.2f}"] for count in counts]
    write_csv(folder / "counts_pred.csv", ["image", "count"], ids, cells, rng.permutation(40))


def main(parent):
    for seed, write in enumerate((classification, regression)):
        (parent / write.__name__).mkdir(parents=True, exist_ok=True)
        write(np.random.default_rng(seed), parent / write.__name__)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
