"""From counts to HOTA, CLEAR and the identity metrics, in TrackEval's order of operations.

As there, a ratio with nothing to count is 0, and LocA is then 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array

# Nine of these differ from the nearest float to a twentieth, as TrackEval's do.
THRESHOLDS = np.arange(0.05, 0.99, 0.05)
_HOTA = ("HOTA", "DetA", "AssA", "LocA", "DetRe", "DetPr", "AssRe", "AssPr")
SUMMARY = (*_HOTA, "MOTA", "MOTP", "IDSW", "Frag", "MT", "ML", "IDF1", "IDP", "IDR")
_TINY = 1e-10


class Counts(NamedTuple):
    """What adds up over sequences."""

    gt_count: int
    pred_count: int
    gt_tracks: int
    pred_tracks: int
    # By CLEAR's matching.
    hits: int
    switches: int
    fragments: int
    mostly_tracked: int
    mostly_lost: int
    identity_hits: int


class Tally(NamedTuple):
    """All that the metrics of one class need, for one sequence or for several."""

    counts: Counts
    # Of CLEAR's matches.
    iou_sum: float
    # At each of HOTA's thresholds: the true positives, and (AssA, AssRe, AssPr) and LocA.
    hits: Array
    association: Array
    localisation: Array

    @classmethod
    def of_sums(
        cls, counts: Counts, iou_sum: float, hits: Array, association: Array, localisation: Array
    ) -> "Tally":
        """From sums over the true positives, in place of their means."""
        localisation = np.maximum(_TINY, localisation) / np.maximum(_TINY, hits)
        return cls(counts, iou_sum, hits, association / np.maximum(1, hits), localisation)


_ZEROS = np.zeros((3, len(THRESHOLDS)))
NO_BOXES = Tally.of_sums(Counts(*[0] * len(Counts._fields)), 0.0, _ZEROS[0], _ZEROS, _ZEROS[0])


class ClassMetrics(NamedTuple):
    """The metrics of one class, or their mean over several."""

    # `SUMMARY` first. Counts are ints.
    metrics: dict[str, float]
    # HOTA and its parts at each threshold.
    curves: dict[str, Array]


class Tallies(NamedTuple):
    """The fields of several tallies, with a row for each."""

    counts: Array
    iou_sum: Array
    hits: Array
    association: Array
    localisation: Array

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> "Tallies":
        return cls._make(map(np.array, zip(*tallies, strict=True)))

    def pooled(self, rows: Array) -> Tally:
        """Take some sequences as one: counts add up, and each true positive weighs the same."""
        counts, iou_sum, hits, association, localisation = (column[rows] for column in self)
        # All these add row after row, as TrackEval does.
        return Tally.of_sums(
            Counts(*counts.sum(axis=0).tolist()),
            float(iou_sum.cumsum()[-1]),
            hits.sum(axis=0),
            (association * hits[:, None]).sum(axis=0),
            (localisation * hits).sum(axis=0),
        )


def metrics_of(tally: Tally, *, is_pooled: bool) -> ClassMetrics:
    """TrackEval gives one sequence without ground truth a MOTA of 0, but not a pool of them."""
    counts, hits = tally.counts, tally.hits
    truths, found = counts.gt_count, counts.pred_count
    detection, recall = hits / np.maximum(1, truths + found - hits), hits / max(1, truths)
    curves = {
        "HOTA": np.sqrt(detection * tally.association[0]),
        "DetA": detection,
        "AssA": tally.association[0],
        "LocA": tally.localisation,
        "DetRe": recall,
        "DetPr": hits / max(1, found),
        "AssRe": tally.association[1],
        "AssPr": tally.association[2],
    }
    false, identified = found - counts.hits, counts.identity_hits

    def accuracy(gain: float) -> float:
        return gain / max(1, truths) if truths or is_pooled else 0.0

    metrics = {name: float(curve.mean()) for name, curve in curves.items()} | {
        "MOTA": accuracy(counts.hits - false - counts.switches),
        "MOTP": tally.iou_sum / max(1, counts.hits),
        "IDSW": counts.switches,
        "Frag": counts.fragments,
        "MT": counts.mostly_tracked,
        "ML": counts.mostly_lost,
        "IDF1": identified / max(1, (truths + found) / 2),
        "IDP": identified / max(1, found),
        "IDR": identified / max(1, truths),
        "OWTA": float(np.sqrt(recall * tally.association[0]).mean()),
        "MODA": accuracy(counts.hits - false),
        "sMOTA": accuracy(tally.iou_sum - false - counts.switches),
        "recall": counts.hits / max(1, truths),
        "precision": counts.hits / max(1, found),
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
    return ClassMetrics(metrics, curves)


def over_classes(classes: Sequence[ClassMetrics], *, averages_all: bool = False) -> ClassMetrics:
    """Counts add up. A ratio is the mean over the classes that have ground truth, or all."""
    if len(classes) == 1:
        return classes[0]
    present = [one for one in classes if averages_all or one.metrics["gt_count"]] or classes
    curves = {name: np.mean([one.curves[name] for one in present], axis=0) for name in _HOTA}
    metrics: dict[str, float] = {}
    for name, value in classes[0].metrics.items():
        if isinstance(value, int):
            metrics[name] = sum(one.metrics[name] for one in classes)
        else:
            values = curves[name] if name in curves else [one.metrics[name] for one in present]
            metrics[name] = float(np.mean(values))
    return ClassMetrics(metrics, curves)
