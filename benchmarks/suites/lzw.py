"""Small synthetic label TIFFs with LZW, as Pillow writes them, from files to mIoU."""

from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

PAIRS, SIDE, CLASSES = 500, 512, 8


def write(folder: Path) -> None:
    import cv2
    import numpy as np
    from PIL import Image

    for side, error in (("gt", 0.0), ("pred", 0.02)):
        (folder / side).mkdir(exist_ok=True)
        for number in range(PAIRS):
            rng = np.random.default_rng(number)
            field = rng.random((8, 8)) + error * rng.standard_normal((8, 8))
            labels = (cv2.resize(field, (SIDE, SIDE)) * CLASSES).clip(0, CLASSES - 1)
            image = Image.fromarray(labels.astype(np.uint8))
            image.save(folder / side / f"{number:04d}.tif", compression="tiff_lzw")


def with_kernel(folder: Path) -> float:
    import cveval

    return cveval.evaluate_masks(folder / "gt", folder / "pred").summary["mIoU"]


def with_imagecodecs(folder: Path) -> float:
    """The same run, with every page left to tifffile and imagecodecs."""
    from cveval.images import tiff

    kernel, tiff.read_small_lzw = tiff.read_small_lzw, lambda page, path: None
    try:
        return with_kernel(folder)
    finally:
        tiff.read_small_lzw = kernel


BENCHMARKS = [
    Benchmark(
        "lzw",
        write,
        {
            "cveval": Entrant("cveval", with_kernel),
            "imagecodecs": Entrant("imagecodecs", with_imagecodecs),
        },
    )
]
