"""The tables of a detection result: its objects, its images, and its metrics by threshold."""

import math

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.base.aliases import Array
from cveval.base.ratios import ratio
from cveval.detection.diagnosis.verdicts import BKG, CLS, ERROR_TYPES, NO_ERROR, Verdicts
from cveval.detection.headline import counts_by
from cveval.detection.matching import MatchTable, in_lane
from cveval.detection.prepare import Inputs
from cveval.results.tables import Columns

_STEPS = 1000


def image_names(images: Catalog) -> list[str]:
    """The file name of each image, or else its id."""
    names = images.names or [None] * len(images)
    return [name or str(value) for name, value in zip(names, images.ids, strict=True)]


def outcomes(table: MatchTable, lane: int, cap: int) -> tuple[Array, Array, Array]:
    """Which predictions are true positives, which are false ones, and which objects count."""
    scored, hit = (table.rank < cap) & ~in_lane(table.ignored, lane), in_lane(table.hit, lane)
    return scored & hit, scored & ~hit, ~in_lane(table.gt_ignored, lane)


def _metrics(true: Array, false: Array, gt_counts: Array) -> Columns:
    return {
        "TP": true,
        "FP": false,
        "FN": gt_counts - true,
        "precision": ratio(true, true + false),
        "recall": ratio(true, gt_counts),
        "F1": ratio(2 * true, true + false + gt_counts),
    }


def image_table(table: MatchTable, lane: int, cap: int, images: Catalog) -> Columns:
    """The counts of each image, over predictions of any score."""
    true, false, counted = outcomes(table, lane, cap)
    counts = (counts_by(table.image, chosen, len(images)) for chosen in (true, false))
    gt_counts = counts_by(table.gt_image, counted, len(images))
    named: Columns = {"image": image_names(images), "image_id": images.ids, "gt_count": gt_counts}
    return named | _metrics(next(counts), next(counts), gt_counts)


def score_grid(scores: Array) -> Array:
    """Rising, round thresholds, of which the first keeps every score: 0, 0.001, ... 1 as a rule."""
    scores = scores[np.isfinite(scores)]
    least, most = float(scores.min(initial=0)), float(scores.max(initial=1))
    digits = -math.ceil(math.log10(most / _STEPS - least / _STEPS) - 1e-9)
    first, last = math.floor(least * 10.0**digits), math.ceil(most * 10.0**digits)
    grid = np.array([float(f"{step}e{-digits}") for step in range(first, last + 1)])
    grid[0] = min(grid[0], least)
    return grid


def threshold_table(table: MatchTable, lane: int, cap: int) -> Columns:
    """The counts of all classes together, keeping the scores from each threshold up."""
    true, false, counted = outcomes(table, lane, cap)
    grid = score_grid(table.score[true | false])
    ranked = (np.sort(table.score[chosen]) for chosen in (true, false))
    true, false = (len(scores) - np.searchsorted(scores, grid) for scores in ranked)
    named: Columns = {"threshold": grid}
    return named | _metrics(true, false, np.full(len(grid), counted.sum()))


def object_table(inputs: Inputs, verdicts: Verdicts) -> Columns:
    """Every prediction that takes part, then every missed object."""
    missed = np.flatnonzero(verdicts.missed(verdicts.hit))
    return _objects(inputs, verdicts, np.arange(len(verdicts.hit)), missed)


def label_error_table(inputs: Inputs, verdicts: Verdicts) -> Columns:
    """The false positives that the model is as sure of as of half its true ones, surest first."""
    assert verdicts.partner is not None
    score, kind = verdicts.table.score, verdicts.kind
    sure = score >= (np.median(score[verdicts.hit]) if verdicts.hit.any() else np.inf)
    # A model that gives the labelled class a higher score does not dispute the label.
    disputed = (kind == CLS) & (score > np.append(verdicts.found_from(), 0)[verdicts.partner])
    chosen = np.flatnonzero(sure & (disputed | (kind == BKG)))
    chosen = chosen[np.argsort(-score[chosen], kind="stable")]
    columns = _objects(inputs, verdicts, chosen, chosen[:0])
    del columns["outcome"], columns["error_type"]
    kinds: Columns = {"suspicion": _texts(["missing label", "wrong class"], kind[chosen] == CLS)}
    return kinds | columns


def _texts(names: "list[str] | list[int | str]", places: Array) -> list[object]:
    """Each place's name, where -1 is none."""
    none = "" if all(isinstance(name, str) for name in names[:1]) else None
    return np.array([*names, none], object)[places.astype(np.intp)].tolist()


def _ids(side: Annotations) -> list[int | str]:
    return list(range(len(side))) if side.ids is None else side.ids.tolist()


def _objects(inputs: Inputs, verdicts: Verdicts, chosen: Array, missed: Array) -> Columns:
    """The rows of some predictions and some missed objects, by their places in the table."""
    gt, pred, table = inputs.gt, inputs.pred, verdicts.table
    assert verdicts.partner is not None and verdicts.overlap is not None
    rows, gt_rows, nothing = table.rows[chosen], table.gt_rows[missed], np.full(len(missed), np.nan)
    image = np.r_[table.image[chosen], table.gt_image[missed]]
    partner = np.r_[np.append(table.gt_rows, -1)[verdicts.partner[chosen]], gt_rows]
    outcome = np.select([verdicts.hit[chosen], verdicts.false[chosen]], [0, 1], 2)
    kinds, classes = list(ERROR_TYPES), gt.classes.labels()
    kind = np.where(verdicts.kind[chosen] == NO_ERROR, -1, verdicts.kind[chosen])
    # An object that a Loc or Cls error accounts for has no error of its own.
    gt_kind = np.where(np.isin(missed, verdicts.claim), -1, kinds.index("Miss"))
    boxes = np.vstack([pred.boxes[rows], gt.boxes[gt_rows]])
    columns: Columns = {
        "image": _texts(image_names(gt.images), image),
        "image_id": _texts(gt.images.ids, image),
        "class": _texts(classes, np.r_[pred.label[rows], gt.label[gt_rows]]),
        "outcome": _texts(["TP", "FP", "ignored", "FN"], np.r_[outcome, np.full(len(missed), 3)]),
        "score": np.r_[table.score[chosen], nothing],
        "iou": np.r_[verdicts.overlap[chosen], nothing],
        "error_type": _texts(kinds, np.r_[kind, gt_kind]),
    }
    columns |= dict(zip(("x", "y", "width", "height"), boxes.T, strict=True))
    of_pred, of_gt = map(inputs.protocol.geometry.table_columns, (pred, gt), (rows, gt_rows))
    columns |= {name: np.concatenate([of_pred[name], of_gt[name]]) for name in of_pred}
    return columns | {
        "pred_index": np.r_[rows, np.full(len(missed), -1)],
        "gt_id": _texts(_ids(gt), partner),
        "gt_class": _texts(classes, np.append(gt.label, -1)[partner]),
    }
