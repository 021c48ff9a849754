"""Write datasets/video_masks: small synthetic sequences in the folders of DAVIS.

Run `python datasets/make_video_masks.py [FOLDER]`. The output is the same on every run.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

ANGLES = np.linspace(0, 2 * np.pi, 180, endpoint=False)
# The first colours of DAVIS. All 256 entries are written, so that a pixel takes a byte, as there.
PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128, 128, 0, 128] + [0] * 750


def waves(rng, count, strength):
    """A random, smooth change of an outline's radius, as a function of time."""
    order = np.arange(2, 2 + count)[:, None]
    sizes = strength * rng.normal(size=(count, 1)) / np.sqrt(order)
    phases, speeds = rng.uniform(-np.pi, np.pi, (2, count, 1))
    return lambda time: (sizes * np.sin(order * ANGLES + phases + speeds * time)).sum(axis=0)


def outlines(rng, frames, size):
    """One moving object in each frame: its outline, and a model's, which drifts away from it."""
    start, goal = rng.uniform(0.2, 0.8, (2, 2)) * size
    radii = size[1] * rng.uniform(0.07, 0.24) * rng.uniform(0.7, 1.3, 2)
    shape, error = waves(rng, 12, 0.14), waves(rng, 30, 0.04)
    drift, lost = rng.normal(0, 0.2, 2) * radii, rng.uniform(0.6, 2.5)
    circle = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) * radii
    for frame, time in enumerate(np.linspace(0, 1, frames)):
        centre, reach = start + time * (goal - start), np.exp(shape(time))[:, None]
        guess = reach * np.exp(error(frame / 3))[:, None] * (0.4 if time > lost else 1)
        yield centre + circle * reach, centre + time * drift + circle * guess


def write_sequence(folders, name, rng, frames, objects, size):
    """`folders` are for the ground truth and the predictions. `size` is (width, height)."""
    moving = [outlines(rng, frames, size) for _ in range(objects)]
    for frame, shapes in enumerate(zip(*moving, strict=True)):
        for side, folder in enumerate(folders):
            image = Image.new("P", size)
            image.putpalette(PALETTE)
            for number, pair in enumerate(shapes, 1):
                # A model is given the first frame.
                outline = pair[side if frame else 0]
                ImageDraw.Draw(image).polygon(outline.round().ravel().tolist(), fill=number)
            (folder / name).mkdir(parents=True, exist_ok=True)
            image.save(folder / name / f"{frame:05}.png")


def main(folder):
    rng = np.random.default_rng(3)
    sequences = {"boat": (12, 1), "dancers": (10, 3), "kite": (8, 2)}
    folders = folder / "gt/Annotations/480p", folder / "pred"
    for name, sizes in sequences.items():
        write_sequence(folders, name, rng, *sizes, size=(427, 240))
    (folder / "gt/ImageSets/2017").mkdir(parents=True, exist_ok=True)
    (folder / "gt/ImageSets/2017/val.txt").write_text("\n".join(sequences) + "\n", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "video_masks")
