"""Write datasets/masks: synthetic street scenes, and a flawed model's view of them.

Run `python datasets/make_masks.py [FOLDER]`. The output is the same on every run.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT, SCENES, VOID = 192, 128, 8, 255
COLOURS = {
    "road": (90, 90, 100),
    "sky": (130, 190, 240),
    "building": (170, 120, 90),
    "tree": (50, 150, 70),
    "car": (220, 60, 50),
    "person": (250, 210, 60),
}
ROAD, SKY, BUILDING, TREE, CAR, PERSON = range(len(COLOURS))


def blob(rng, x, y, width, height, corners):
    angle = np.linspace(0, 2 * np.pi, corners, endpoint=False) + np.pi / corners
    reach = rng.uniform(0.9, 1.1, corners) / 2
    return np.stack([x + width * reach * np.cos(angle), y + height * reach * np.sin(angle)], 1)


def scene(rng):
    """The (label, outline) of each thing, from back to front."""
    horizon = rng.uniform(65, 80)
    things = [(SKY, np.array([[-9, -9], [WIDTH + 9, -9], [WIDTH + 9, horizon], [-9, horizon]]))]
    for left in rng.uniform(-10, WIDTH - 20, 4):
        right, top = left + rng.uniform(25, 55), rng.uniform(8, 45)
        things.append(
            (BUILDING, np.array([[left, top], [right, top], [right, horizon], [left, horizon]]))
        )
    for label, count, drop, size, corners in (
        (TREE, rng.integers(1, 4), (-16, -10), (24, 34), 12),
        (CAR, rng.integers(1, 4), (8, 35), (40, 19), 8),
        (PERSON, rng.integers(0, 3), (2, 25), (8, 26), 8),
    ):
        for _ in range(count):
            x, y = rng.uniform(10, WIDTH - 10), horizon + rng.uniform(*drop)
            things.append((label, blob(rng, x, y, *size, corners)))
    return things


def paint(things):
    image = Image.new("L", (WIDTH, HEIGHT), ROAD)
    for label, outline in things:
        ImageDraw.Draw(image).polygon(outline.round().ravel().tolist(), fill=label)
    return np.array(image)


def predict(rng, things):
    """Outlines wobble, some people are missed, and some trees are taken for buildings."""
    return [
        (
            BUILDING if label == TREE and rng.random() < 0.2 else label,
            outline + rng.normal(0, 1.5, outline.shape),
        )
        for label, outline in things
        if label != PERSON or rng.random() < 0.7
    ]


def main(folder):
    rng = np.random.default_rng(3)
    table = np.zeros((256, 3), np.uint8)
    table[: len(COLOURS)] = list(COLOURS.values())
    for side in ("gt", "gt_colour", "pred"):
        (folder / side).mkdir(parents=True, exist_ok=True)
    names = [f"street_{number:02d}" for number in range(SCENES)]
    for name in names:
        things = scene(rng)
        gt = paint(things)
        gt[-6:] = VOID  # The bonnet of the camera's own car.
        indexed = Image.fromarray(gt)
        indexed.putpalette(table.tobytes())
        indexed.save(folder / "gt" / f"{name}.png")
        Image.fromarray(table[gt]).save(folder / "gt_colour" / f"{name}.png")
        Image.fromarray(paint(predict(rng, things))).save(folder / "pred" / f"{name}_pred.png")
    palette = [f"{r} {g} {b} {name}" for name, (r, g, b) in COLOURS.items()] + ["0 0 0 void"]
    for file, lines in (("classes.txt", COLOURS), ("palette.txt", palette), ("val.txt", names[4:])):
        (folder / file).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "masks")
