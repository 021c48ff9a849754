"""From the outcomes of segments to panoptic quality, and its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.annotations.columns import Catalog, distinct_names
from cveval.annotations.names import base_name
from cveval.arrays.grouping import rows_of
from cveval.base.aliases import Array
from cveval.base.metrics import OUTCOMES, SCORE, declare
from cveval.base.ratios import quality
from cveval.base.text import counted
from cveval.panoptic.matching import Outcomes, Sides
from cveval.panoptic.reader import Category
from cveval.results.paged import Page
from cveval.results.result import Rescored, Rescorer, Result
from cveval.results.tables import Table, rows_by_name
from cveval.running.task import UnitInfo

if TYPE_CHECKING:
    from cveval.drawing.explorer import Explorer

_COUNTS = ("TP", "FP", "FN")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PanopticResult(Result):
    """Panoptic quality. `per_class` has `PQ`, `SQ`, `RQ` and the counts `TP`, `FP` and `FN`.

    Attributes
    ----------
    things, stuff
        The names of the classes of each kind.
    image_names
        The id of each image, as text.
    image_counts
        Shape (images, 4): TP, FP, FN and the summed IoU of the matches, over all classes.
    """

    task = "panoptic"
    _METRICS = OUTCOMES | declare(
        SCORE, "PQ SQ RQ PQ_things SQ_things RQ_things PQ_stuff SQ_stuff RQ_stuff"
    )

    things: tuple[str, ...]
    stuff: tuple[str, ...]
    image_names: tuple[str, ...]
    image_counts: Array
    _outcomes: Outcomes | None = None
    # Each image's entry in the ground truth.
    _entries: list[dict[str, Any]] | None = None
    # For the report.
    _sides: Sides | None = None
    _images: tuple[UnitInfo, ...] = ()

    @cached_property
    def _units(self) -> Catalog:
        return Catalog(list(self.image_names), entries=self._entries)

    def _has_units(self) -> bool:
        return True

    def _rescorer(self) -> Rescorer:
        if (outcomes := self._outcomes) is None:
            return super()._rescorer()
        offsets = np.searchsorted(outcomes.image, np.arange(len(self.image_names) + 1))
        kinds = [np.isin(list(self.per_class), names) for names in (self.things, self.stuff)]

        def rescore(chosen: Array) -> Rescored:
            rows = rows_of(offsets, chosen)
            return _scores(Outcomes(*(column[rows] for column in outcomes)), *kinds)

        return rescore

    def _unit_scores(self) -> dict[str, Array]:
        return _columns(self.image_counts)

    def _explorer(self) -> "Explorer":
        from cveval.panoptic.explorer import SegmentExplorer

        explorer = super()._explorer()._replace(names=self._file_names())
        if self._sides is None:
            return explorer
        kinds = dict.fromkeys(self.things, "thing") | dict.fromkeys(self.stuff, "stuff")
        classes = {name: kinds.get(name, "") for name in self.per_class}
        own = SegmentExplorer(self._sides, classes, self._images, self.settings["resize"])
        return own.added_to(explorer)

    def _page(self, threads: int) -> Page:
        """The page calls an image by its file's name, where the terminal has its id."""
        names = dict(zip(self.image_names, self._file_names(), strict=True))
        worst = [
            Table("", [header, *((names[str(id)], score) for id, score in rows)])
            for header, *rows in (table.rows for table in self._worst_tables())
        ]
        return super()._page(threads)._replace(tables=self._slice_tables() + worst)

    def _file_names(self) -> list[str]:
        """Name each image as the ground truth's "images" do, or else after its PNG."""
        names = list(self.image_names)
        for at, (_, path, _) in enumerate(self._images):
            names[at] = base_name(path) if path else names[at]
        for at, entry in enumerate(self._entries or ()):
            names[at] = str(entry.get("file_name") or names[at])
        return distinct_names(names, self.image_names)

    def _title(self) -> str:
        images, kinds = len(self.image_names), (self.things, self.stuff)
        things, stuff = (sum(not math.isnan(self.per_class[n]["PQ"]) for n in k) for k in kinds)
        return (
            f"Panoptic: {counted(images, 'image')}, with {things:,} thing and "
            f"{stuff:,} stuff classes"
        )

    def _details(self) -> dict[str, object]:
        return {"things": self.things, "stuff": self.stuff, "per_image": self.per_image}

    def _tables(self) -> list[Table]:
        return self._worst_tables()

    def _class_rows(self) -> list[list[Any]]:
        header, *rows = super()._class_rows()
        return [header, *(row for row in rows if not math.isnan(row[1]))]


def panoptic_result(
    categories: Sequence[Category], outcomes: Outcomes, image_names: tuple[str, ...], **fields: Any
) -> PanopticResult:
    """Compute the scores. `fields` go to the result as they are."""
    names = distinct_names([c.name for c in categories], [c.id for c in categories])
    kinds = [np.array([c.is_thing is kind for c in categories], bool) for kind in (True, False)]
    summary, columns = _scores(outcomes, *kinds)
    return PanopticResult(
        summary=summary,
        per_class=rows_by_name(names, columns),
        things=tuple(compress(names, kinds[0])),
        stuff=tuple(compress(names, kinds[1])),
        image_names=image_names,
        image_counts=outcomes.totals(outcomes.image, len(image_names)),
        _outcomes=outcomes,
        **fields,
    )


def _scores(outcomes: Outcomes, is_thing: Array, is_stuff: Array) -> Rescored:
    columns = _columns(outcomes.totals(outcomes.label, len(is_thing)))
    summary = {
        metric + ending: _mean_in_order(columns[metric][members])
        for ending, members in (("", ...), ("_things", is_thing), ("_stuff", is_stuff))
        for metric in ("PQ", "SQ", "RQ")
    }
    return summary, columns


def _columns(counts: Array) -> dict[str, Array]:
    """Give the metrics and the counts of rows of (TP, FP, FN, summed IoU)."""
    return quality(counts) | dict(zip(_COUNTS, counts.T.astype(np.int64), strict=False))


def _mean_in_order(values: Array) -> float:
    """Add one by one. Neither `sum` nor NumPy's mean gives the official last bit."""
    defined = values[~np.isnan(values)]
    return float(defined.cumsum()[-1] / len(defined)) if len(defined) else math.nan
