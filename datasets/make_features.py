"""Writes the synthetic features of `features/`: python -m datasets.make_features"""

from pathlib import Path

import numpy as np


def main():
    folder, rng = Path(__file__).parent / "features", np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    # The generator has learnt only six of the eight kinds of image.
    centres = rng.normal(0, 0.5, (8, 16))
    for name, kinds in ("real", 8), ("fake", 6):
        rows = centres[rng.integers(0, kinds, 300)] + rng.normal(0, 0.25, (300, 16))
        np.save(folder / f"{name}.npy", rows.astype(np.float32))


if __name__ == "__main__":
    main()
