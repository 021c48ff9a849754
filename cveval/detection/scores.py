"""From a match table to the metrics and the curves of a result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.arrays.grouping import group_sizes
from cveval.base.aliases import Array
from cveval.detection.accumulation import accumulate
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol

# Below so many numbers, the undefined curves are not worth leaving out.
_UNDEFINED_NUMBERS = 1 << 22


class SomeCurves(NamedTuple):
    """The precision of the classes at `places`. That of the other `classes` is undefined."""

    precision: Array
    places: Array
    classes: int


class Readout(NamedTuple):
    """What a result shows of its curves."""

    summary: dict[str, float]
    # Each column of the class table.
    columns: dict[str, Array]
    precision: Array | SomeCurves
    recall: Array


def read_scores(
    table: MatchTable, classes: Catalog, images: int, protocol: Protocol, threads: int
) -> Readout:
    """A long list of classes costs memory only for those that have ground truth."""
    count = 1 if protocol.class_agnostic else len(classes)
    places = np.flatnonzero(group_sizes(table.gt_label, count, table.gt_label))
    each = protocol.lane_count * len(protocol.max_dets) * len(protocol.recall_points)
    if (count - len(places)) * each < _UNDEFINED_NUMBERS or protocol.class_agnostic:
        return _read_all(table, count, classes, images, protocol, threads)
    some = _read_all(
        narrowed(table, places, count), len(places), classes.take(places), images, protocol, threads
    )
    columns = {name: spread(column, places, count) for name, column in some.columns.items()}
    columns["gt_count"] = np.nan_to_num(columns["gt_count"]).astype(np.int64)
    within_cap = table.label[table.rank < protocol.max_dets[-1]]
    columns["pred_count"] = np.bincount(within_cap, minlength=count)
    precision = SomeCurves(np.asarray(some.precision), places, count)
    return Readout(some.summary, columns, precision, spread(some.recall, places, count, axis=1))


def narrowed(table: MatchTable, kept: Array, classes: int) -> MatchTable:
    """Number the `kept` classes from 0, and leave the predictions of the others unscored."""
    position = np.full(classes, -1, np.int32)
    position[kept] = np.arange(len(kept))
    return replace(table, label=position[table.label], gt_label=position[table.gt_label])


def _read_all(
    table: MatchTable, count: int, classes: Catalog, images: int, protocol: Protocol, threads: int
) -> Readout:
    curves = accumulate(table, count, protocol, threads)
    summary, columns = protocol.summarize(curves, classes, images)
    columns |= {"gt_count": curves.gt_counts[:, 0], "pred_count": curves.pred_counts}
    return Readout(summary, columns, curves.precision, curves.recall)


def spread(values: Array, places: Array, classes: int, axis: int = 0) -> Array:
    """Values of some classes, with NaN for the others."""
    spread = np.full((*values.shape[:axis], classes, *values.shape[axis + 1 :]), np.nan)
    np.moveaxis(spread, axis, 0)[places] = np.moveaxis(values, axis, 0)
    return spread
