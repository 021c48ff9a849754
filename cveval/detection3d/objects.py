"""What became of each box, and the metrics by frame and by distance that follow from that."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import ratio
from cveval.detection3d.frames import BOX_FIELDS, FP, IGNORED, OUTCOMES, TP, Frames, offsets_of
from cveval.results.tables import Columns

# In metres. The last band has no end.
_BAND_STARTS = (0, 10, 20, 30, 40, 50)
BANDS = [*(f"{start}-{start + 10} m" for start in _BAND_STARTS[:-1]), f"{_BAND_STARTS[-1]}+ m"]


def band_of(distances: Array) -> Array:
    """Give the index in `BANDS` of each distance, or -1 for NaN."""
    return np.where(np.isnan(distances), -1, np.digitize(distances, _BAND_STARTS) - 1)


class Objects:
    """The outcomes of matched frames. A TP has the frame, the class and the band of its truth."""

    def __init__(self, frames: Frames, classes: Sequence[str]) -> None:
        self.frames, self.classes = frames, classes
        self.gt, self.pred = frames.gt.columns, frames.pred.columns
        self.gt_frame, self.pred_frame = frames.gt.frame_of_rows(), frames.pred.frame_of_rows()
        self.is_hit, self.counts = self.pred["outcome"] == TP, self.gt["outcome"] != IGNORED
        self.found = (frames.gt.offsets[self.pred_frame] + self.pred["match"])[self.is_hit]

    @cached_property
    def _ranked(self) -> Array:
        rows = np.flatnonzero(self.pred["outcome"] != IGNORED)
        return rows[np.argsort(-self.pred["score"][rows], kind="stable")]

    @cached_property
    def threshold(self) -> float:
        """The least score at which the F1 of all classes together is highest."""
        scores, hits = self.pred["score"][self._ranked], self.is_hit[self._ranked].cumsum()
        if not len(scores):
            return np.nan
        ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        return float(scores[ends[np.argmax(hits[ends] / (ends + 1 + self.counts.sum()))]])

    def distances(self) -> tuple[Array, Array]:
        """Give the distance from the vehicle of each truth and of each prediction."""
        gt, pred = (np.hypot(*side["box"][:, :2].T) for side in (self.gt, self.pred))
        pred[self.is_hit] = gt[self.found]
        return gt, pred

    def offsets(self) -> Array:
        """Give the distance of each TP from its truth, and NaN for the other predictions."""
        offsets = np.full(len(self.is_hit), np.nan)
        moved = self.pred["box"][self.is_hit, :2] - self.gt["box"][self.found, :2]
        offsets[self.is_hit] = np.hypot(*moved.T)
        return offsets

    def by_frame(self) -> dict[str, Array]:
        columns = self._grouped(self.gt_frame, self.pred_frame, len(self.frames.names))
        return {"errors": columns["FP"] + columns["FN"], **columns}

    def by_distance(self) -> Columns:
        """Give a row for each class and band that holds a box."""
        count = len(self.classes) * len(BANDS)
        gt, pred = (
            np.where(np.isnan(far), count, side["label"].astype(int) * len(BANDS) + band_of(far))
            for side, far in zip((self.gt, self.pred), self.distances(), strict=True)
        )
        columns = self._grouped(gt, pred, count + 1)
        columns["recall"] = ratio(columns["TP"], columns["gt"])
        columns["precision"] = ratio(columns["TP"], columns["TP"] + columns["FP"])
        kept = np.flatnonzero((columns["gt"] + columns["FP"])[:count])
        return {
            "class": [self.classes[at // len(BANDS)] for at in kept.tolist()],
            "distance": [BANDS[at % len(BANDS)] for at in kept.tolist()],
            **{key: column[kept] for key, column in columns.items()},
        }

    def table(self, unit: str) -> Columns:
        """Give a row for each prediction, and for each truth that none finds."""
        left = self.gt["outcome"] != TP
        frame = np.append(self.pred_frame, self.gt_frame[left])
        order, nothing = np.argsort(frame, kind="stable"), np.full(left.sum(), -1)

        def both(pred: Array, gt: Array) -> Array:
            return np.concatenate([pred, gt])[order]

        def named(names: Sequence[str], key: str) -> list[str]:
            return [names[at] for at in both(self.pred[key], self.gt[key][left]).tolist()]

        gt_index = np.full(len(self.is_hit), -1)
        gt_index[self.is_hit] = self.gt["index"][self.found]
        box = both(self.pred["box"], self.gt["box"][left])
        return {
            unit: [self.frames.names[at] for at in frame[order].tolist()],
            "class": named(self.classes, "label"),
            "outcome": named(OUTCOMES, "outcome"),
            "score": both(self.pred["score"], nothing * np.nan),
            "pred_index": both(self.pred["index"], nothing),
            "gt_index": both(gt_index, self.gt["index"][left]),
            "distance": np.hypot(box[:, 0], box[:, 1]),
            "offset": both(self.offsets(), nothing * np.nan),
            **dict(zip(BOX_FIELDS, box.T, strict=True)),
        }

    def _grouped(self, gt_group: Array, pred_group: Array, count: int) -> dict[str, Array]:
        """The counts at `threshold`, and AP: the mean over the truths of the precision at each."""
        truths = np.bincount(gt_group[self.counts], minlength=count)
        kept = self.pred["score"] >= self.threshold
        hits, false = (
            np.bincount(pred_group[kept & (self.pred["outcome"] == one)], minlength=count)
            for one in (TP, FP)
        )
        group = pred_group[self._ranked].astype(np.min_scalar_type(count))
        order = np.argsort(group, kind="stable")
        at = np.flatnonzero(self.is_hit[self._ranked[order]])
        own = group[order[at]]
        seen = at - offsets_of(np.bincount(group, minlength=count))[own] + 1
        found = np.arange(len(at)) - own.searchsorted(own) + 1
        area = ratio(np.bincount(own, found / seen, count), truths)
        return {"AP": area, "gt": truths, "TP": hits, "FP": false, "FN": truths - hits}
