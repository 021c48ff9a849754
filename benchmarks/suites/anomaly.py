"""Synthetic anomaly maps of floats, to the sum of pixel AUROC and AP. cveval adds AUPRO."""

import os
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

# scikit-learn needs about 60 bytes a pixel, so a small machine may set fewer maps.
MAPS, SIDE = int(os.environ.get("ANOMALY_MAPS", "200")), 1024


def write(folder: Path) -> None:
    """Smooth distances, laid out as MVTec AD's. A quarter of the images are good."""
    import cv2
    import numpy as np
    import tifffile

    rng = np.random.default_rng(0)

    def field(cells: int):
        coarse = rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)

    for name in ("gt/defect", "maps/defect", "maps/good"):
        (folder / name).mkdir(parents=True)
    for index in range(MAPS):
        is_good = index % 4 == 0
        mask = (field(10) > 1.6) & (not is_good)
        scores = 12 + 5 * cv2.blur(mask.astype(np.float32), (41, 41)) + 2 * field(32)
        kind = "good" if is_good else "defect"
        tifffile.imwrite(folder / f"maps/{kind}/{index:03d}.tiff", scores)
        if not is_good:
            cv2.imwrite(str(folder / f"gt/defect/{index:03d}_mask.png"), mask * np.uint8(255))


def with_cveval(folder: Path) -> float:
    import cveval

    summary = cveval.evaluate_masks(folder / "gt", folder / "maps", soft=True).summary
    return summary["auroc"] + summary["average_precision"]


def with_scikit_learn(folder: Path) -> float:
    import cv2
    import numpy as np
    import tifffile
    from sklearn import metrics

    paths = sorted(folder.glob("maps/*/*.tiff"))
    gt, pred = (np.zeros((len(paths), SIDE, SIDE), dtype) for dtype in (bool, np.float32))
    for at, path in enumerate(paths):
        pred[at] = tifffile.imread(path)
        if path.parent.name != "good":
            gt[at] = cv2.imread(str(folder / f"gt/defect/{path.stem}_mask.png"), 0)
    pixels = gt.ravel(), pred.ravel()
    return metrics.roc_auc_score(*pixels) + metrics.average_precision_score(*pixels)


BENCHMARKS = [
    Benchmark(
        "anomaly",
        write,
        {
            "cveval": Entrant("cveval", with_cveval),
            "scikit-learn": Entrant("sklearn", with_scikit_learn, slow=True),
        },
    )
]
