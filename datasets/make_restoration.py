"""Writes the synthetic images of `restoration/`: python -m datasets.make_restoration"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def scene(rng, width, height):
    """Discs and stripes on a gradient, drawn large and shrunk, so that their edges are soft."""
    ends = rng.integers(30, 226, (2, 2, 3), np.uint8)
    image = Image.fromarray(ends).resize((2 * width, 2 * height), Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(image)
    for _ in range(rng.integers(4, 14)):
        x, y, radius = rng.random(3) * (2 * width, 2 * height, height / 3)
        colour = tuple(rng.integers(0, 256, 3).tolist())
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        draw.line((x, y, *rng.random(2) * (2 * width, 2 * height)), colour[::-1], 2)
    return image.reduce(2)


def upscaled(image, scale):
    """What bicubic interpolation restores of a smaller copy."""
    return image.reduce(scale).resize(image.size, Image.Resampling.BICUBIC)


def main():
    folder, rng = Path(__file__).parent / "restoration", np.random.default_rng(0)
    for number in range(1, 9):
        gt = scene(rng, 64, 48)
        pred = upscaled(gt, 2)
        sharpened = pred.filter(ImageFilter.UnsharpMask(1, 80, 0))
        for side, image in ("gt", gt), ("pred", pred), ("pred_b", sharpened):
            (folder / side).mkdir(parents=True, exist_ok=True)
            image.save(folder / side / f"scene_{number}.png", optimize=True)


if __name__ == "__main__":
    main()
