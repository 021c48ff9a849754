"""Seeded sequences, and their folders."""

import numpy as np
from PIL import Image


def blocks(rng, shape, ids):
    """A frame of rectangles that touch each other and the edges. It may be empty, full or noise."""
    frame, kind = np.zeros(shape, np.uint8), rng.random()
    for label in rng.choice([0, *ids], rng.integers(7)):
        rows, columns = (np.sort(rng.integers(-2, size + 3, 2)).clip(0) for size in shape)
        frame[slice(*rows), slice(*columns)] = label
    if kind < 0.1:
        frame[:] = rng.choice([0, *ids])
    if kind > 0.8:
        specks = rng.random(shape) < min(0.3, 150 / frame.size)
        frame[specks] = rng.choice([0, *ids], specks.sum())
    return frame


def sequence(seed, frames=6, shape=(48, 70), objects=2):
    """Ground truth whose first frame has every object, and predictions near it."""
    rng, ids = np.random.default_rng(seed), range(1, objects + 1)
    gt = np.array([blocks(rng, shape, ids) for _ in range(frames)])
    gt[:2, 0, :objects] = ids
    pred = [
        np.roll(one, rng.integers(-3, 4, 2), (0, 1)) if at % 3 else blocks(rng, shape, ids)
        for at, one in enumerate(gt)
    ]
    return gt, np.array(pred)


def write(folder, frames, name="{:05}.png", first=0, mode="P"):
    folder.mkdir(parents=True, exist_ok=True)
    for at, frame in enumerate(frames, first):
        image = Image.fromarray(frame)
        if mode == "P":
            image.putpalette(list(range(256)) * 3)
        image.convert(mode).save(folder / name.format(at))
    return folder
