"""A result's scores as rows, and as text for a terminal, a notebook or a pull request."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from cveval.base.metrics import TALLY, Metric
from cveval.base.text import printable
from cveval.results.records import Intervals, SliceScores
from cveval.results.tables import Table, class_rows, format_table, with_ends

# As many as fit in a terminal.
SLICE_COLUMNS = 8


class Tabulated:
    """The part of `Result` that lays out its scores. A task overrides what it shows otherwise."""

    task: ClassVar[str]
    summary: dict[str, float]
    per_class: dict[str, dict[str, float]]
    warnings: tuple[str, ...]
    intervals: Intervals | None
    _slices: dict[str, SliceScores] | None

    @property
    def headline(self) -> str:
        raise NotImplementedError

    def _metric(self, key: str) -> Metric:
        raise NotImplementedError

    def _unit(self) -> str:
        """The word for what is scored alone, drawn for intervals and grouped into slices."""
        return "image"

    def _title(self) -> str:
        """One line that says what was scored, and by which rules."""
        return self.task

    def _tables(self) -> list[Table]:
        """The tables that this task shows below the summary."""
        return []

    def _notes(self) -> tuple[str, ...]:
        """What a reader should know of sound input, below the tables."""
        return ()

    def _caption(self, key: str) -> str:
        unit = self._metric(key).unit
        return key.replace("_", " ") + ("" if unit in ("", TALLY) else f" ({unit})")

    def _summary_rows(self) -> list[list[object]]:
        """A header, then one row for each metric of the summary."""
        if self.intervals is None:
            return [["metric", "value"], *map(list, self.summary.items())]
        ends, undefined = self.intervals.summary, (math.nan, math.nan)
        rows = ([key, value, *ends.get(key, undefined)] for key, value in self.summary.items())
        return [["metric", "value", "low", "high"], *rows]

    def _class_rows(self) -> list[list[Any]]:
        """The class table as it is shown: with the interval of its first metric, if any."""
        ends = self.intervals.per_class if self.intervals else {}
        first = {name: dict(list(row.items())[:1]) for name, row in ends.items()}
        rows = {name: with_ends(row, first.get(name, {})) for name, row in self.per_class.items()}
        return class_rows(rows)

    def _slice_details(self) -> dict[str, object]:
        return {
            name: {self._unit() + "s": len(one.images), "summary": one.summary}
            | ({"intervals": {"summary": one.intervals.summary}} if one.intervals else {})
            for name, one in (self._slices or {}).items()
        }

    def _slice_rows(self, keys: Sequence[str]) -> dict[str, dict[str, float]]:
        """The summary of each slice, headline first, with the interval's ends for `keys`."""
        rows = {}
        for name, (units, summary, intervals) in (self._slices or {}).items():
            ends = {key: intervals.summary[key] for key in keys} if intervals else {}
            row = {self.headline: summary[self.headline]} | summary
            rows[name] = {self._unit() + "s": len(units), **with_ends(row, ends)}
        return rows

    def _slice_tables(self, width: int | None = None) -> list[Table]:
        header, *rows = class_rows(self._slice_rows([self.headline]))
        shown = [row[:width] for row in (["slice", *header[1:]], *rows)]
        return [Table("Slices", shown)] if rows else []

    def _brief(self) -> tuple[str, list[str], list[Table]]:
        """The heading, the lines and the tables of `to_markdown`."""
        header, *rows = self._class_rows()
        sign = self._metric(header[1]).sign if rows else 0
        rows = sorted((row for row in rows if row[1] == row[1]), key=lambda row: sign * row[1])
        classes = Table("Classes, worst first", [row[:SLICE_COLUMNS] for row in (header, *rows)])
        slices = self._slice_tables(SLICE_COLUMNS)
        return self._title(), [], [Table("", self._summary_rows()), *slices, classes]

    def _text(self, per_class: bool) -> str:
        blocks = [printable(self._title())]
        if per_class and self.per_class:
            blocks.append(format_table(self._class_rows()))
        rows = self._summary_rows()
        if self.intervals:
            blocks[0] += "\n" + self.intervals.describe()
        blocks.append(format_table(rows if self.intervals else rows[1:]))
        blocks += [table.as_text() for table in self._slice_tables(SLICE_COLUMNS) + self._tables()]
        blocks += map(printable, self._notes())
        return "\n\n".join(block for block in blocks if block)

    def _repr_html_(self) -> str:
        from cveval.results.notebook import as_html

        lines = [self._title(), *([self.intervals.describe()] if self.intervals else [])]
        classes = self._class_rows() if self.per_class else []
        tables = self._slice_tables() + self._tables()
        return as_html(lines, self._summary_rows(), classes, tables, self.warnings)

    def __str__(self) -> str:
        return self._text(per_class=True)
