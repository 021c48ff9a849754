"""The pooled scores of a set of images, or of some of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cveval.arrays.grouping import rows_of
from cveval.base.aliases import Array
from cveval.base.ratios import mean_of_defined, precision, ratio, region_metrics
from cveval.labels.settings import MaskSettings
from cveval.results.result import Rescored
from cveval.segmentation.protocols import PROTOCOLS
from cveval.segmentation.semantic.cityscapes import weighted_iou
from cveval.segmentation.surface.settings import DISTANCES


@dataclass(frozen=True, eq=False)
class Pool:
    """The counts of some images, as `MaskResult` describes them."""

    settings: MaskSettings
    labels: Array
    rows: Array
    label_rows: Array | None
    category_rows: Array | None
    weighted: Array | None
    # The scored pixels of each image.
    pixels: Array
    contour_scores: dict[str, Array]
    # Whether each class has its contours measured, and counts under a protocol.
    has_contours: Array

    def scores(self, chosen: Array) -> Rescored:
        """Score the images with these rising indices, at a cost that grows with those alone."""
        settings, labels = self.settings, self.labels
        is_whole = np.array_equal(chosen, np.arange(len(self.pixels)))
        rows = self.rows if is_whole else self.rows.take(self._rows_of(chosen), axis=0)
        hits, gt, pred = totals(rows, len(settings.regions or labels))
        metrics = region_metrics(hits, gt, pred) | {"precision": precision(hits, gt, pred)}
        counts = (labels != 0) | (not settings.exclude_background)
        means = {key: of if settings.regions else of[counts] for key, of in metrics.items()}
        if self.label_rows is not None:
            # Regions overlap, so what is about all pixels comes from the labels.
            rows = self.label_rows.take(rows_of(self._offsets[1], chosen), axis=0)
            hits, gt, pred = totals(rows, len(labels))
        frequent = np.nansum((gt * ratio(hits, gt + pred - hits))[counts])
        summary = {
            "mIoU": mean_of_defined(means["IoU"]),
            "mDice": mean_of_defined(means["Dice"]),
            "pixel_accuracy": _share(hits.sum(), gt.sum()),
            "mean_class_accuracy": mean_of_defined(means["recall"]),
            "frequency_weighted_IoU": _share(frequent, gt[counts].sum()),
            "kappa": _kappa(hits, gt, pred),
        }
        if settings.multilabel:
            # Each pixel of each plane is right or wrong by itself.
            decisions = int(self.pixels[chosen].sum())
            summary["pixel_accuracy"] = _share(decisions - (gt + pred - 2 * hits).sum(), decisions)
            del summary["kappa"]
        for metric, scores in self.category_scores(chosen).items():
            summary[f"category_{'mIoU' if metric == 'IoU' else metric}"] = mean_of_defined(scores)
        if self.weighted is not None:
            metrics["iIoU"] = weighted_iou(self.weighted[chosen])[0]
            summary["iIoU"] = mean_of_defined(metrics["iIoU"])
        contours = self._contour_means(chosen) if self.contour_scores else {}
        summary |= {key: mean_of_defined(of) for key, of in contours.items() if "_to_" not in key}
        if settings.protocol:
            its_own = self._protocol_means(chosen)
            summary = {"Dice": its_own["Dice"]} | summary | its_own
        return summary, metrics | contours

    def category_scores(self, chosen: Array) -> dict[str, Array]:
        """Give the `IoU` of each of a preset's categories, and its `iIoU` if that was asked for."""
        if self.category_rows is None:
            return {}
        rows = self.category_rows.take(rows_of(self._offsets[2], chosen), axis=0)
        scores = {"IoU": region_metrics(*totals(rows, len(self.settings.categories)))["IoU"]}
        if self.weighted is not None:
            scores["iIoU"] = weighted_iou(self.weighted[chosen])[1]
        return scores

    @cached_property
    def _offsets(self) -> list[Array]:
        """Where each image starts in `rows`, `label_rows` and `category_rows`."""
        images, tables = np.arange(len(self.pixels) + 1), (self.label_rows, self.category_rows)
        return [
            np.searchsorted([] if rows is None else rows[:, 0], images)
            for rows in (self.rows, *tables)
        ]

    def _rows_of(self, chosen: Array) -> Array:
        return rows_of(self._offsets[0], chosen)

    def _protocol_means(self, chosen: Array) -> dict[str, float]:
        protocol, own = PROTOCOLS[self.settings.protocol or ""], self._rows_of(chosen)
        own = own[self.has_contours[self.rows[own, 1]]]
        rows, means = self.rows[own], {}
        columns = {"Dice": protocol.dice(rows)} | {
            key: column[own]
            for key, column in self.contour_scores.items()
            if "_to_" not in key or key in protocol.directed
        }
        classes, index = np.unique(rows[:, 1], return_inverse=True)
        # A whole table is summed in the order that nnU-Net's is, and so to the same last bit.
        table, case = np.full((len(classes), len(chosen)), np.nan), chosen.searchsorted(rows[:, 0])
        for key, scores in columns.items():
            table[index, case] = scores
            means[key] = protocol.mean(table)
        return means

    def _contour_means(self, chosen: Array) -> dict[str, Array]:
        """Average each boundary and surface metric over some images, for each class."""
        own, images = self._rows_of(chosen), len(chosen)
        index, classes, means = self.rows[own, 1], len(self.has_contours), {}
        occurs = self.has_contours & (np.bincount(index, minlength=classes) > 0)
        for metric, column in self.contour_scores.items():
            kept = ~np.isnan(values := column[own])
            empty_score = None if metric in DISTANCES else self.settings.empty_score
            over_images = group_means(index[kept], values[kept], classes, images, empty_score)
            means[metric] = np.where(occurs, over_images, np.nan)
        return means


def totals(rows: Array, classes: int) -> list[Array]:
    """Add up each class's hits, ground-truth pixels and predicted pixels."""
    index = np.ascontiguousarray(rows[:, 1])
    return [np.bincount(index, pixels, classes).astype(np.int64) for pixels in rows.T[2:]]


def group_means(
    groups: Array, scores: Array, count: int, members: int, empty_score: float | None
) -> Array:
    """Average each group's scores. Of its `members`, those with no score get `empty_score`."""
    sums, sizes = np.bincount(groups, scores, count), np.bincount(groups, minlength=count)
    if empty_score is None:
        return ratio(sums, sizes)
    return ratio(sums + empty_score * (members - sizes), np.full(count, members))


def _share(part: float, whole: int) -> float:
    return float(part / whole) if whole else math.nan


def _kappa(hits: Array, gt: Array, pred: Array) -> float:
    """In Python's integers, since the square of a mosaic's pixels is too large for 64 bits."""
    total, is_both = int(gt.sum()), (gt > 0) & (pred > 0)
    chance = sum(a * b for a, b in zip(gt[is_both].tolist(), pred[is_both].tolist(), strict=True))
    return _share(total * int(hits.sum()) - chance, total * total - chance)
