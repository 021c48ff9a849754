"""Matched frames as columns: what every protocol measures, and what a result keeps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cveval.arrays.grouping import rows_of, sort_within
from cveval.base.aliases import Array

OUTCOMES = ("TP", "FP", "FN", "ignored")
TP, FP, FN, IGNORED = range(4)
BOX_FIELDS = ("x", "y", "z", "length", "width", "height", "yaw")


def offsets_of(sizes: Array | Sequence[int]) -> Array:
    """Give the row at which each group starts, and then the end of the last."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _joined(tables: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}


class Boxes(NamedTuple):
    """The boxes of one side. Frame i has the rows from `offsets[i]` to the next.

    Matched boxes have these columns, beside a protocol's own: "label"; "index" in the frame's
    input; "outcome"; and "box", which holds `BOX_FIELDS` as seen from the vehicle, with x ahead, y
    to the left and z up. Predictions also have "score", and "match": the row within its frame of
    the truth that a TP finds.
    """

    offsets: Array
    columns: dict[str, Array]

    def frame_of_rows(self) -> Array:
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))

    def indices(self) -> Array:
        """Give the position of each row within its frame."""
        return np.arange(self.offsets[-1]) - self.offsets[:-1].repeat(np.diff(self.offsets))

    def between(self, start: int, stop: int) -> "Boxes":
        """Give a view of consecutive frames."""
        offsets = self.offsets[start : stop + 1]
        columns = {key: column[offsets[0] : offsets[-1]] for key, column in self.columns.items()}
        return Boxes(offsets - offsets[0], columns)

    def take(self, frames: Array) -> "Boxes":
        return self.of_rows(rows_of(self.offsets, frames), np.diff(self.offsets)[frames])

    def where(self, kept: Array) -> "Boxes":
        rows = np.flatnonzero(kept)
        return self.of_rows(rows, np.diff(rows.searchsorted(self.offsets)))

    def of_rows(self, rows: Array, sizes: Array) -> "Boxes":
        columns = {key: column.take(rows, 0) for key, column in self.columns.items()}
        return Boxes(offsets_of(sizes), columns)

    @classmethod
    def joined(cls, parts: Sequence["Boxes"]) -> "Boxes":
        sizes = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(offsets_of(sizes), _joined([part.columns for part in parts]))


class Frames(NamedTuple):
    """Some frames after matching."""

    protocol: str
    # Empty where the input gives none.
    names: list[str]
    scenes: list[str]
    # A value for each frame, beside a protocol's own: the "digest" of its ground truth, and its
    # "rank" in the order in which the official evaluator meets the frames, where that breaks ties.
    columns: dict[str, Array]
    gt: Boxes
    pred: Boxes
    # What a submission says of itself.
    meta: Any = None

    def take(self, chosen: Array) -> "Frames":
        names, scenes = ([one[at] for at in chosen.tolist()] for one in (self.names, self.scenes))
        sides = self.gt.take(chosen), self.pred.take(chosen)
        columns = {key: column[chosen] for key, column in self.columns.items()}
        return Frames(self.protocol, names, scenes, columns, *sides, self.meta)

    @classmethod
    def joined(cls, parts: Sequence["Frames"]) -> "Frames":
        return parts[0]._replace(
            names=[name for part in parts for name in part.names],
            scenes=[scene for part in parts for scene in part.scenes],
            columns=_joined([part.columns for part in parts]),
            gt=Boxes.joined([part.gt for part in parts]),
            pred=Boxes.joined([part.pred for part in parts]),
        )


class Ranking:
    """The predictions by class and then by falling score, from which any frames' can be picked.

    Of equal scores, that of the frame of the higher rank comes first, and then the earlier row.
    """

    def __init__(self, frames: Frames, classes: int) -> None:
        self._offsets, columns = frames.pred
        rows = rows_of(self._offsets, np.argsort(-frames.columns["rank"], kind="stable"))
        self.order = rows[np.argsort(columns["label"][rows], kind="stable")].astype(np.int32)
        self._starts = offsets_of(np.bincount(columns["label"], minlength=classes))
        sort_within(self.order, self._starts, score=columns["score"])
        self._positions = np.empty(len(rows), np.int32)
        self._positions[self.order] = np.arange(len(rows))

    def of(self, chosen: Array) -> list[Array]:
        """For each class, the rising positions in `order` of the chosen frames' predictions."""
        positions = np.sort(self._positions[rows_of(self._offsets, chosen)])
        return np.split(
            positions, positions.searchsorted(self._starts[1:-1].astype(positions.dtype))
        )
