"""One pair of synthetic tiled GeoTIFF mosaics, from files to mIoU."""

from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

SIDE, TILE, CLASSES = 40_000, 512, 8


def write(folder: Path) -> None:
    """Land cover in patches some tens of pixels across, with deflate, as GDAL writes it."""
    import cv2
    import numpy as np
    import tifffile

    def tiles(error: float):
        for number in range((-(-SIDE // TILE)) ** 2):
            rng = np.random.default_rng(number)
            field = rng.random((12, 12), np.float32)
            field += error * rng.standard_normal(field.shape, np.float32)
            smooth = cv2.resize(field, (TILE, TILE), interpolation=cv2.INTER_LINEAR)
            yield (smooth * CLASSES).clip(0, CLASSES - 1).astype(np.uint8)

    layout = {"shape": (SIDE, SIDE), "dtype": "uint8", "tile": (TILE, TILE), "compression": "zlib"}
    for side, error in (("gt", 0.0), ("pred", 0.02)):
        tifffile.imwrite(folder / f"{side}.tif", tiles(error), **layout)


def with_cveval(folder: Path) -> float:
    import cveval

    return cveval.evaluate_masks(folder / "gt.tif", folder / "pred.tif").summary["mIoU"]


def with_rasterio(folder: Path) -> float:
    """The usual loop over a file's own windows, on one thread."""
    import warnings

    import numpy as np
    import rasterio

    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    counts = np.zeros(CLASSES**2, np.int64)
    with rasterio.open(folder / "gt.tif") as gt, rasterio.open(folder / "pred.tif") as pred:
        for _, window in gt.block_windows(1):
            pairs = gt.read(1, window=window).astype(np.int64) * CLASSES
            pairs += pred.read(1, window=window)
            counts += np.bincount(pairs.ravel(), minlength=counts.size)
    matrix = counts.reshape(CLASSES, CLASSES)
    return (matrix.diagonal() / (matrix.sum(0) + matrix.sum(1) - matrix.diagonal())).mean()


BENCHMARKS = [
    Benchmark(
        "mosaic",
        write,
        {
            "cveval": Entrant("cveval", with_cveval),
            "rasterio": Entrant("rasterio", with_rasterio, slow=True),
        },
    )
]
