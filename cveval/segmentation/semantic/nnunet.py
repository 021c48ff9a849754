"""The content of nnU-Net's summary.json."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import mean_of_defined, region_metrics
from cveval.running.task import UnitInfo


def nnunet_summary(
    images: Sequence[UnitInfo], pixels: Array, rows: Array, classes: Mapping[int, str]
) -> dict[str, Any]:
    """Describe the `rows` of `image_counts`. `classes` has the key of each index to be listed."""
    rows = rows[np.isin(rows[:, 1], list(classes))]
    hits, gt, pred = counts = np.zeros((3, len(classes), len(images)), np.int64)
    counts[:, np.searchsorted(list(classes), rows[:, 1]), rows[:, 0]] = rows[:, 2:].T
    scores = region_metrics(hits, gt, pred)
    tables = {"Dice": scores["Dice"], "FN": gt - hits, "FP": pred - hits, "IoU": scores["IoU"]}
    tables |= {"TN": pixels - gt - pred + hits, "TP": hits, "n_pred": pred, "n_ref": gt}
    keys = list(enumerate(classes.values()))
    means = {
        key: {name: mean_of_defined(of[at]) for name, of in tables.items()} for at, key in keys
    }
    return {
        # As in nnU-Net, a class that no case has makes the mean Dice and IoU NaN.
        "foreground_mean": {
            name: float(np.mean([row[name] for row in means.values()] or np.nan)) for name in tables
        },
        "mean": means,
        "metric_per_case": [
            {
                "metrics": {
                    key: {name: of.item(at, case) for name, of in tables.items()}
                    for at, key in keys
                },
                "prediction_file": image.pred_path or image.name,
                "reference_file": image.gt_path or image.name,
            }
            for case, image in enumerate(images)
        ],
    }
