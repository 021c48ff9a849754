"""The result of `evaluate_video_masks`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.arrays.grouping import rows_of
from cveval.base.aliases import Array
from cveval.base.metrics import SCORE, Metric, declare
from cveval.base.text import counted
from cveval.errors import some
from cveval.results.paged import Page
from cveval.results.result import Rescorer, Result
from cveval.results.tables import Columns, Table, rows_by_name
from cveval.running.task import UnitInfo
from cveval.video_masks.objects import ScoredSequence, warnings_about

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart
    from cveval.drawing.explorer import Column, Explorer

_KEYS = ("J&F", "J", "F", "J_recall", "F_recall", "J_decay", "F_decay")
# The official script holds the edges of the quarters in 8 bits.
_MOST_OFFICIAL_FRAMES = 255
_ROWS_SHOWN, _SEQUENCES_DRAWN = 10, 12


def _statistics(scores: Array) -> tuple[float, float, float]:
    """Give the mean, the recall and the decay of one object's frames."""
    scores = scores[~np.isnan(scores)]
    # Five edges from the first frame to the last, rounded half up. A quarter has both of its own.
    first, last = ((quarter * (len(scores) - 1) + 2) // 4 for quarter in (1, 3))
    return scores.mean(), (scores > 0.5).mean(), scores[: first + 1].mean() - scores[last:].mean()


def _means(objects: Array) -> dict[str, float]:
    """Average some columns of `_objects`, each of which is an object."""
    means = [float(np.ascontiguousarray(row).mean()) if len(row) else math.nan for row in objects]
    return dict(zip(_KEYS, [(means[0] + means[1]) / 2, *means], strict=True))


def _worst_first(noun: str, scores: dict[str, dict[str, float]], most: int) -> Table:
    order = np.argsort([row["J&F"] for row in scores.values()], kind="stable")[:most]
    rows = [[name, *row.values()] for name, row in scores.items()]
    caption = f"{noun.title()}s, worst first"
    if len(rows) > most:
        caption = f"The {most} worst of {counted(len(rows), noun)}"
    return Table(caption, [[noun, *_KEYS], *(rows[at] for at in order)])


def build_result(
    infos: list[UnitInfo], sequences: list[ScoredSequence], protocol: str
) -> "VideoMaskResult":
    """Average the frames of each object, and then the objects."""
    rows = [
        np.transpose([_statistics(j), _statistics(f)]).ravel()
        for one in sequences
        for j, f in zip(one.j, one.f, strict=True)
    ]
    objects = np.array(rows).reshape(-1, len(_KEYS) - 1).T.copy()
    return VideoMaskResult(
        summary=_means(objects),
        per_class={},
        settings={"protocol": protocol},
        warnings=tuple(warnings_about([info.name for info in infos], sequences)),
        _digests=np.array([(one.digest,) * 2 for one in sequences], np.uint64).reshape(-1, 2),
        _infos=infos,
        _sequences=sequences,
        _objects=objects,
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VideoMaskResult(Result):
    """`summary` has the means over objects. Its tables are "sequences", "objects" and "frames"."""

    task = "vos"
    _METRICS = declare(SCORE, "J&F J F J_recall F_recall") | declare(
        Metric("lower", (-1.0, 1.0)), "J_decay F_decay"
    )

    _infos: list[UnitInfo]
    _sequences: list[ScoredSequence]
    # A row for each metric after J&F, and a column for each object.
    _objects: Array

    @cached_property
    def per_object(self) -> dict[str, dict[str, float]]:
        """For each object, named SEQUENCE_ID: the metrics of `summary`."""
        names = [f"{info.name}_{one.ids[at]}" for info, one, at in self._each_object()]
        return rows_by_name(names, self._object_scores())

    @property
    def per_sequence(self) -> dict[str, dict[str, float]]:
        """For each sequence, the means over its objects."""
        return self.per_image

    def _each_object(self) -> Iterator[tuple[UnitInfo, ScoredSequence, int]]:
        for info, one in zip(self._infos, self._sequences, strict=True):
            yield from ((info, one, at) for at in range(len(one.ids)))

    def _object_scores(self) -> dict[str, Array]:
        j, f, *_ = self._objects
        return dict(zip(_KEYS, [(j + f) / 2, *self._objects], strict=True))

    def _unit(self) -> str:
        return "sequence"

    def _has_units(self) -> bool:
        return True

    @cached_property
    def _units(self) -> Catalog:
        return Catalog([info.name for info in self._infos])

    def _rescorer(self) -> Rescorer:
        offsets = np.cumsum([0, *(len(one.ids) for one in self._sequences)])
        return lambda chosen: (_means(self._objects[:, rows_of(offsets, chosen)]), {})

    def _title(self) -> str:
        rules = {"davis": "DAVIS semi-supervised"}.get(name := self.settings["protocol"], name)
        frames = sum(one.j.shape[1] for one in self._sequences)
        return (
            f"Video masks, {rules}: {counted(len(self._infos), 'sequence')}, "
            f"{counted(self._objects.shape[1], 'object')}, {counted(frames, 'scored frame')}"
        )

    def _details(self) -> dict[str, object]:
        return {"per_sequence": self.per_sequence, "per_object": self.per_object}

    def _tables(self) -> list[Table]:
        both = ("sequence", self.per_sequence), ("object", self.per_object)
        return [_worst_first(noun, rows, _ROWS_SHOWN) for noun, rows in both if len(rows) > 1]

    def _text(self, per_class: bool) -> str:
        """Objects stand in for classes."""
        text, count = super()._text(per_class), len(self.per_object)
        if per_class and count > _ROWS_SHOWN:
            text += "\n\n" + _worst_first("object", self.per_object, count).as_text()
        return text

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        return super()._table_makers() | {
            "objects": self._object_table,
            "frames": self._frame_table,
        }

    def _object_table(self) -> Columns:
        objects = list(self._each_object())
        return {
            "sequence": [info.name for info, _, _ in objects],
            "id": np.array([one.ids[at] for _, one, at in objects], np.int64),
            **self._object_scores(),
        }

    def _frame_table(self) -> Columns:
        """Give a row for each object in each scored frame. The first frame of all has index 0."""
        names, files, numbers = list[str](), list[str](), [np.empty((4, 0))]
        for info, one, at in self._each_object():
            frames = np.flatnonzero(~np.isnan(one.j[at]))
            names += [info.name] * len(frames)
            files += [one.gt_files[frame] if one.gt_files else "" for frame in frames]
            ids = np.full(len(frames), one.ids[at])
            numbers.append(np.array([ids, frames + 1, one.j[at, frames], one.f[at, frames]]))
        ids, frames, j, f = np.hstack(numbers)
        whole = {"id": ids.astype(np.int64), "frame": frames.astype(np.int64)}
        return {"sequence": names, **whole, "file": files, "J": j, "F": f}

    def _brief(self) -> tuple[str, list[str], list[Table]]:
        heading, lines, tables = super()._brief()
        return heading, [*lines, *self._notes()], tables + self._tables()

    def _notes(self) -> tuple[str, ...]:
        long = [
            info.name
            for info, one in zip(self._infos, self._sequences, strict=True)
            if one.j.shape[1] > _MOST_OFFICIAL_FRAMES
        ]
        note = (
            f"Decay differs from the official script's, which is wrong past "
            f"{_MOST_OFFICIAL_FRAMES} scored frames, as in {some(long, 3)}."
        )
        return (note,) if long else ()

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.drawing.charts import ranked_chart

        charts = super()._charts()
        for noun, rows in ("sequence", self.per_sequence), ("object", self.per_object):
            values = {name: row["J&F"] for name, row in rows.items()}
            charts[noun + "s"] = ranked_chart(values, None, "J&F", SCORE, noun)
        return charts

    def _page(self, threads: int) -> Page:
        # The explorer lists all sequences and objects.
        return super()._page(threads)._replace(tables=self._slice_tables())

    def _explorer(self) -> "Explorer":
        from cveval.drawing.explorer import Items
        from cveval.video_masks.explorer import MOST_FRAMES, draw

        explorer, counts = super()._explorer(), [len(one.ids) for one in self._sequences]
        starts = np.cumsum([0, *counts]).tolist()
        columns: dict[str, Column] = {"object": list(self.per_object), **self._object_scores()}
        return explorer._replace(
            items=[Items("object", np.arange(len(counts)).repeat(counts), columns, sort="J&F")],
            draw=lambda at, images: draw(self._infos[at], self._sequences[at], starts[at], images),
            drawn=_SEQUENCES_DRAWN,
            note=f"Up to {MOST_FRAMES} objects of a sequence are drawn, each in its worst frame.",
        )
