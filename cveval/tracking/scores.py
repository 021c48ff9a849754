"""From counts to HOTA, CLEAR and the identity metrics, in TrackEval's order of operations.

As there, a ratio with nothing to count is 0, and LocA is then 1.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array

# Nine of these differ from the nearest float to a twentieth, as TrackEval's do.
THRESHOLDS = np.arange(0.05, 0.99, 0.05)
_HOTA = ("HOTA", "DetA", "AssA", "LocA", "DetRe", "DetPr", "AssRe", "AssPr")
SUMMARY = (*_HOTA, "MOTA", "MOTP", "IDSW", "Frag", "MT", "ML", "IDF1", "IDP", "IDR")
_TINY = 1e-10


class Counts(NamedTuple):
    """What adds up over sequences: the columns of `Tallies.counts`."""

    gt_count: Array
    pred_count: Array
    gt_tracks: Array
    pred_tracks: Array
    # By CLEAR's matching.
    hits: Array
    switches: Array
    fragments: Array
    mostly_tracked: Array
    mostly_lost: Array
    identity_hits: Array


class Tallies(NamedTuple):
    """All that the metrics need. A row is of one class, in one sequence or in several."""

    counts: Array
    # Of CLEAR's matches.
    iou_sum: Array
    # At each of HOTA's thresholds: the true positives, and (AssA, AssRe, AssPr) and LocA.
    hits: Array
    association: Array
    localisation: Array

    @classmethod
    def of_sums(
        cls, counts: Array, iou_sum: Array, hits: Array, association: Array, localisation: Array
    ) -> "Tallies":
        """From sums over the true positives, in place of their means."""
        localisation = np.maximum(_TINY, localisation) / np.maximum(_TINY, hits)
        return cls(counts, iou_sum, hits, association / np.maximum(1, hits)[:, None], localisation)

    @classmethod
    def joined(cls, tallies: Sequence["Tallies"]) -> "Tallies":
        return cls._make(map(np.concatenate, zip(*tallies, strict=True)))

    def take(self, rows: Array | slice) -> "Tallies":
        return Tallies._make(column[rows] for column in self)

    def pooled(self, groups: Sequence[Array]) -> "Tallies":
        """Take each group of rows as one: counts add up, and each true positive weighs the same."""
        # All these add row after row, as TrackEval does.
        sums = [
            (
                counts.sum(axis=0),
                iou_sum.cumsum()[-1],
                hits.sum(axis=0),
                (association * hits[:, None]).sum(axis=0),
                (localisation * hits).sum(axis=0),
            )
            for counts, iou_sum, hits, association, localisation in map(self.take, groups)
        ]
        return Tallies.of_sums(*map(np.array, zip(*sums, strict=True)))


_ZEROS = np.zeros((1, 3, len(THRESHOLDS)))
NO_BOXES = Tallies.of_sums(
    np.zeros((1, len(Counts._fields)), np.int64), np.zeros(1), _ZEROS[:, 0], _ZEROS, _ZEROS[:, 0]
)


class Scores(NamedTuple):
    """A row has the metrics of one class, or their mean over several."""

    # The names of the columns of `values`, with `SUMMARY` first, and which of them are counts.
    names: list[str]
    is_count: Array
    values: Array
    # (rows, HOTA and its parts, thresholds)
    curves: Array

    def rows(self) -> list[dict[str, float]]:
        """Counts are ints."""
        cells = self.values.astype(object)
        cells[:, self.is_count] = self.values[:, self.is_count].astype(np.int64)
        return [dict(zip(self.names, row, strict=True)) for row in cells.tolist()]

    def per_threshold(self) -> dict[float, dict[str, float]]:
        """Of the first row."""
        return {
            round(iou, 2): dict(zip(_HOTA, values, strict=True))
            for iou, values in zip(THRESHOLDS.tolist(), self.curves[0].T.tolist(), strict=True)
        }

    def over_classes(self, offsets: Iterable[int], *, averages_all: bool = False) -> "Scores":
        """Make one row of those from each offset to the next.

        Counts add up. A ratio is the mean over the classes that have ground truth, or all.
        """
        is_present = averages_all | (self.values[:, self.names.index("gt_count")] > 0)
        spans = list(pairwise(offsets))
        values = np.empty((len(spans), len(self.names)))
        curves = np.empty((len(spans), *self.curves.shape[1:]))
        for at, (start, stop) in enumerate(spans):
            present = start + is_present[start:stop].nonzero()[0]
            present = present if len(present) else np.arange(start, stop)
            curves[at] = self.curves[present].sum(axis=0) / len(present)
            # NumPy adds along the last axis in another order than across it.
            means = self.values[present].T.copy().sum(axis=1) / len(present)
            values[at] = np.where(self.is_count, self.values[start:stop].sum(axis=0), means)
        values[:, : len(_HOTA)] = curves.mean(axis=2)
        return self._replace(values=values, curves=curves)


def scores_of(tallies: Tallies, *, is_pooled: bool) -> Scores:
    """TrackEval gives one sequence without ground truth a MOTA of 0, but not a pool of them."""
    counts, hits = Counts(*tallies.counts.astype(np.int64).T), tallies.hits
    truths, found = counts.gt_count, counts.pred_count
    some_truths, some_found = np.maximum(1, truths), np.maximum(1, found)
    detection = hits / np.maximum(1, (truths + found)[:, None] - hits)
    recall, precision = hits / some_truths[:, None], hits / some_found[:, None]
    association, *of_sides = tallies.association.swapaxes(0, 1)
    hota = np.sqrt(detection * association)
    curves = np.stack(
        [hota, detection, association, tallies.localisation, recall, precision, *of_sides], axis=1
    )
    false, identified = found - counts.hits, counts.identity_hits

    def accuracy(gain: Array) -> Array:
        return np.where(is_pooled | (truths > 0), gain / some_truths, 0.0)

    metrics = dict(zip(_HOTA, curves.mean(axis=2).T, strict=True)) | {
        "MOTA": accuracy(counts.hits - false - counts.switches),
        "MOTP": tallies.iou_sum / np.maximum(1, counts.hits),
        "IDSW": counts.switches,
        "Frag": counts.fragments,
        "MT": counts.mostly_tracked,
        "ML": counts.mostly_lost,
        "IDF1": identified / np.maximum(1, (truths + found) / 2),
        "IDP": identified / some_found,
        "IDR": identified / some_truths,
        "OWTA": np.sqrt(recall * association).mean(axis=1),
        "MODA": accuracy(counts.hits - false),
        "sMOTA": accuracy(tallies.iou_sum - false - counts.switches),
        "recall": counts.hits / some_truths,
        "precision": counts.hits / some_found,
        "TP": counts.hits,
        "FP": false,
        "FN": truths - counts.hits,
        "PT": counts.gt_tracks - counts.mostly_tracked - counts.mostly_lost,
        "IDTP": identified,
        "IDFP": found - identified,
        "IDFN": truths - identified,
        "gt_count": truths,
        "pred_count": found,
        "gt_tracks": counts.gt_tracks,
        "pred_tracks": counts.pred_tracks,
    }
    is_count = np.array([column.dtype.kind == "i" for column in metrics.values()])
    return Scores(list(metrics), is_count, np.array(list(metrics.values())).T, curves)
