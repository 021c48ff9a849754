"""What a result states of its report: its plots, its tables and its explorer."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.errors import without_secrets
from cveval.results.tables import Table, format_value
from cveval.results.tabulated import Tabulated

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart
    from cveval.drawing.explorer import Explorer


class Page(NamedTuple):
    """What the report shows of a result, beside its summary and its class table."""

    charts: "dict[str, Chart]"
    tables: list[Table]
    # What a reader must see first, each after its tone: "good", "bad" or "plain".
    notices: list[tuple[str, str]]
    explorer: "Explorer | None" = None


class Paged(Tabulated):
    """The part of `Result` that the report reads. Every task gets a page from its units."""

    _files: dict[str, str] | None

    def _has_units(self) -> bool:
        raise NotImplementedError

    @cached_property
    def _units(self) -> Catalog:
        raise NotImplementedError

    def _unit_scores(self) -> dict[str, Array]:
        raise NotImplementedError

    def _ranking_metric(self) -> str:
        """The column of `_unit_scores` that says which units are the worst."""
        return self.headline

    def _page(self, threads: int) -> Page:
        notices = [("plain", note) for note in self._notes()]
        tables = self._slice_tables() + self._tables()
        explorer = self._explorer() if self._names_units() else None
        return Page(self._charts(), tables, notices, explorer)

    def _cards(self) -> dict[str, tuple[str, str]]:
        """The caption and the value of each metric of the summary, in the report's order."""
        keys = self.headline, *self.summary
        return {key: (self._caption(key), format_value(self.summary[key])) for key in keys}

    def _charts(self) -> dict[str, "Chart"]:
        """The plots, by name. A task adds its own to these, or replaces them."""
        from cveval.drawing.charts import class_chart, interval_chart, slice_chart

        charts: dict[str, Chart] = {}
        if self.intervals:
            # A distance on the same axis would crush the fractions.
            bounds = self._metric(self.headline).bounds
            shown = {
                k: v for k, v in self.summary.items() if self._metric(k).bounds[1] == bounds[1]
            }
            charts["intervals"] = interval_chart(
                shown, self.intervals.summary, self.intervals.describe()
            )
        if self._slices:
            rows = self._slice_rows([self.headline])
            charts["slices"] = slice_chart(rows, self.headline, self._metric(self.headline))
        for key in list(next(iter(self.per_class.values()), ()))[:1]:
            ends = self.intervals and self.intervals.per_class
            charts["classes"] = class_chart(self.per_class, ends, key, self._metric(key))
        return charts

    def _names_units(self) -> bool:
        """Whether there can be an explorer."""
        return self._has_units()

    def _explorer(self) -> "Explorer":
        """The units in the report. A task adds to this its items, and how to draw a unit."""
        from cveval.drawing.explorer import Explorer

        scores, key = self._unit_scores(), self._ranking_metric()
        order = np.argsort(self._metric(key).sign * scores[key], kind="stable")
        return Explorer(self._unit(), self._units.labels(), {key: scores[key]} | scores, order)

    def _explorer_of_changes(self, other: Any) -> "Explorer | None":
        """The explorer of a comparison, if this task can say more than which units changed."""
        return None

    def _sources(self) -> dict[str, str]:
        """The files that were scored, by their role, as they are shown. `_files` can be read."""
        return {role: without_secrets(path) for role, path in (self._files or {}).items()}

    def _read_from(self, files: dict[str, str]) -> None:
        """Note the files of a result that was just made. `takes_files` calls this."""
        vars(self)["_files"] = files
