"""The plots that suit each kind of mask evaluation."""

from typing import TYPE_CHECKING

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.charts import BarChart, Chart, ConfusionChart, CurveChart, SpreadChart, thinned

if TYPE_CHECKING:
    from cveval.segmentation.instances import InstanceResult
    from cveval.segmentation.result import MaskResult
    from cveval.segmentation.soft.scores import SoftResult

_MOST_CLASSES = 20
_SPREAD = "A dot is an image, and a box spans the quartiles."


def mask_charts(result: "MaskResult") -> dict[str, Chart]:
    """The confusion, each class's spread over images, and Dice in place of IoU for medicine."""
    cells, labels = result.confusion.copy(), result.labels
    is_void = ~np.isin(cells[:, 1], labels)
    cells[:, :2] = np.searchsorted(labels, cells[:, :2])
    cells[is_void, 1] = len(labels)
    names = [*result._label_names(), "(void)"]
    charts: dict[str, Chart] = {}
    if not result._settings.multilabel:
        charts["confusion"] = ConfusionChart("Pixels.", names, cells)
    overlap = "Dice" if result._leads_with_dice() else "IoU"
    is_shown = result._class_keys() != 0
    is_shown |= bool(result._settings.regions) or not result._settings.exclude_background
    names = list(result.per_class)
    dice = {names[at]: result.per_class[names[at]]["Dice"] for at in np.flatnonzero(is_shown)}
    dice = {name: value for name, value in dice.items() if not np.isnan(value)}
    if overlap == "Dice" and result.intervals is None:
        note = "Pooled over images."
        if len(dice) > _MOST_CLASSES:
            note += f" The {_MOST_CLASSES} worst of {len(dice):,} classes."
            dice = dict(sorted(dice.items(), key=lambda row: -row[1])[-_MOST_CLASSES:])
        charts["classes"] = BarChart("Dice by class", note, "Dice", dice)
    columns, place = result._image_class_scores(), result.image_counts[:, 1]
    for metric in (overlap, "HD95") if len(result.images) > 1 else ():
        if metric not in columns:
            continue
        kept, note = is_shown[place] & ~np.isnan(columns[metric]), _SPREAD
        images = np.bincount(place[kept])
        commonest = np.argsort(-images, kind="stable")[: np.count_nonzero(images)]
        if len(commonest) > _MOST_CLASSES:
            note += f" Of {len(commonest):,} classes, the {_MOST_CLASSES} that most images have."
        shown = sorted(commonest[:_MOST_CLASSES])
        cases = {names[at]: columns[metric][kept & (place == at)] for at in shown}
        axis = result._caption(metric)
        charts[f"spread_{metric}"] = SpreadChart(f"{metric} over images", note, axis, cases)
    return charts


def instance_charts(result: "InstanceResult") -> dict[str, Chart]:
    """The scores by threshold, and their spread over images."""
    charts: dict[str, Chart] = {}
    if len(rows := sorted(result.per_threshold.items())) > 1:
        thresholds = np.array([threshold for threshold, _ in rows])
        curves = {
            metric: (thresholds, np.array([row[metric] for _, row in rows]))
            for metric in ("F1", "precision", "recall", "PQ")
        }
        axes = "IoU threshold", "score"
        charts["thresholds"] = CurveChart("Scores by IoU", "Pooled over images.", axes, curves)
    if len(images := list(result.per_image.values())) > 1:
        metrics = [key for key in ("F1", "PQ", "lesion_Dice", "AJI") if key in images[0]]
        cases: dict[str, Array] = {
            key: np.array([image[key] for image in images]) for key in metrics
        }
        charts["spread"] = SpreadChart("Scores over images", _SPREAD, "score", cases)
    return charts


def soft_charts(result: "SoftResult") -> dict[str, Chart]:
    """The curves over all thresholds."""
    if np.isnan(result.summary["auroc"]):
        return {}
    curve = {key: thinned(values) for key, values in result.curve.items()}
    scores = {key: (curve["threshold"], curve[key]) for key in ("Dice", "precision", "recall")}
    precision = {"pixels": (curve["recall"], curve["precision"])}
    roc = {"pixels": (np.r_[0, curve["false_positive_rate"]], np.r_[0, curve["recall"]])}
    note = "Over the pixels of all images."
    return {
        "thresholds": CurveChart("Dice by threshold", note, ("threshold", "score"), scores),
        "precision_recall": CurveChart(
            "Precision and recall", note, ("recall", "precision"), precision, steps=True
        ),
        "roc": CurveChart("ROC curve", note, ("false positive rate", "true positive rate"), roc),
    }
