"""PSNR and SSIM of 2K colour images: from arrays, and from two folders of PNG files."""

from pathlib import Path
from typing import Any

from benchmarks.harness import Benchmark, Entrant

_PAIRS, _WIDTH, _HEIGHT = 4, 2040, 1356


def _write(folder: Path) -> None:
    import numpy as np
    from PIL import Image

    from datasets.make_restoration import scene, upscaled

    rng = np.random.default_rng(33)
    for number in range(_PAIRS):
        # With grain, so that the files take as long to decode as a camera's do.
        grain = rng.normal(0, 4, (_HEIGHT, _WIDTH, 3))
        pixels = np.clip(np.asarray(scene(rng, _WIDTH, _HEIGHT)) + grain, 0, 255)
        gt = Image.fromarray(pixels.astype(np.uint8))
        for side, image in ("gt", gt), ("pred", upscaled(gt, 4)):
            (folder / side).mkdir(exist_ok=True)
            image.save(folder / side / f"{number}.png", compress_level=3)


def _arrays(folder: Path) -> list[list[Any]]:
    import numpy as np
    from PIL import Image

    sides = (sorted((folder / side).iterdir()) for side in ("gt", "pred"))
    return [[np.array(Image.open(path)) for path in paths] for paths in sides]


def _cveval(sides: Any) -> float:
    import cveval

    return cveval.evaluate_restoration(*sides).summary["SSIM"]


def _skimage(sides: list[list[Any]]) -> float:
    """Only SSIM, while cveval gives the errors too."""
    from skimage.metrics import structural_similarity

    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    return (
        sum(structural_similarity(*pair, **options) for pair in zip(*sides, strict=True)) / _PAIRS
    )


def _torchmetrics(folder: Path) -> float:
    import torch
    from torchmetrics.functional.image import structural_similarity_index_measure

    total = 0.0
    for pair in zip(*_arrays(folder), strict=True):
        gt, pred = (torch.from_numpy(side).permute(2, 0, 1)[None] / 255 for side in pair)
        total += float(structural_similarity_index_measure(pred, gt, data_range=1.0))
    return total / _PAIRS


BENCHMARKS = [
    Benchmark(
        "ssim-arrays",
        _write,
        {
            "cveval": Entrant("cveval", _cveval, _arrays),
            "scikit-image": Entrant("skimage", _skimage, _arrays),
        },
        tolerance=1e-9,
    ),
    Benchmark(
        "ssim-folders",
        _write,
        {
            "cveval": Entrant("cveval", lambda folder: _cveval((folder / "gt", folder / "pred"))),
            "scikit-image": Entrant("skimage", lambda folder: _skimage(_arrays(folder)), slow=True),
            "torchmetrics": Entrant(
                "torchmetrics", _torchmetrics, rule="mirrored edges", slow=True
            ),
        },
        tolerance=1e-9,
        files_of="ssim-arrays",
    ),
]
