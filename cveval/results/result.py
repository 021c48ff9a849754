"""What every result has. Shared code reads these facts, and never asks for a result's class."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array, PathLike
from cveval.base.metrics import TALLY, Metric
from cveval.base.text import printable
from cveval.errors import InputError, check_choice, import_extra
from cveval.old_pickles import Upgraded
from cveval.results.tables import (
    Columns,
    Table,
    as_columns,
    class_rows,
    format_table,
    format_value,
    of_one_type,
    plain,
    rows_by_name,
    with_ends,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from cveval.drawing.charts import Chart
    from cveval.drawing.explorer import Explorer

JSON_FORMAT = 1
# As many as fit in a terminal.
SLICE_COLUMNS = 8
# A summary, and each metric of the class table as an array in the order of `per_class`.
Rescored: TypeAlias = tuple[dict[str, float], dict[str, Array]]
# It takes the rising indices of some units, and is called from several threads.
Rescorer: TypeAlias = Callable[[Array], Rescored]


class Intervals(NamedTuple):
    """The (low, high) ends of bootstrap intervals, by metric, and how they were drawn."""

    summary: dict[str, tuple[float, float]]
    per_class: dict[str, dict[str, tuple[float, float]]]
    confidence: float
    resamples: int
    seed: int
    # What was drawn.
    unit: str = "image"

    def describe(self) -> str:
        return (
            f"{100 * self.confidence:g}% intervals from {self.resamples:,} resamples of the "
            f"{self.unit}s, seed {self.seed}"
        )


class SliceScores(NamedTuple):
    """What a result keeps of one group of its units, whose indices are in `images`."""

    images: Array
    summary: dict[str, float]
    intervals: Intervals | None


class Page(NamedTuple):
    """What the report shows of a result, beside its summary and its class table."""

    charts: "dict[str, Chart]"
    tables: list[Table]
    # What a reader must see first, each after its tone: "good", "bad" or "plain".
    notices: list[tuple[str, str]]
    explorer: "Explorer | None" = None


class Parts(Protocol):
    """What a task measured of each unit."""

    @property
    def units(self) -> Catalog: ...

    def score(self, chosen: Array) -> "Result": ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Upgraded):
    """The scores of one evaluation.

    Attributes
    ----------
    summary
        The overall metrics: fractions where the metric is one, NaN where undefined.
    per_class
        For each class name, its metrics and counts.
    settings
        The options that produced these numbers.
    warnings
        The text of each `InputWarning` that the evaluation issued.
    intervals
        None, unless the result comes from `bootstrap` or `compare`.
    """

    task: ClassVar[str]
    # Every key of `summary` and of a row of `per_class`.
    _METRICS: ClassVar[Mapping[str, Metric]]
    # The settings that two compared results may differ in, since they describe the predictions.
    _OF_MODEL: ClassVar[frozenset[str]] = frozenset(
        {"num_classes", "pred_numbering", "pred_label_map", "resize", "missing", "score_threshold"}
    )

    summary: dict[str, float]
    per_class: dict[str, dict[str, float]]
    settings: dict[str, Any]
    warnings: tuple[str, ...] = ()
    intervals: Intervals | None = None
    # After `--by`.
    _slices: dict[str, SliceScores] | None = None
    # What `_gt_digests` gives, unless a task can work that out when it is asked.
    _digests: Array | None = None
    # From these come `_units`, `_rescorer` and `_unit_scores`, unless a task has quicker ways.
    _parts: Parts | None = None

    @property
    def headline(self) -> str:
        """The key of `summary` that decides a comparison."""
        return next(iter(self.summary))

    @property
    def metrics(self) -> dict[str, Metric]:
        """For each key of `summary`: which way is `better`, its `bounds` and its `unit`."""
        return {key: self._metric(key) for key in self.summary}

    @property
    def gt_digest(self) -> str:
        """A digest of the ground truth that was scored: its units, classes and geometry."""
        from hashlib import sha256

        return sha256(self._gt_digests().astype("<u8").tobytes()).hexdigest()[:32]

    @cached_property
    def per_image(self) -> dict[str, dict[str, float]]:
        """For the name of each image, sequence or sample: its own metrics."""
        return rows_by_name(self._units.labels(), self._unit_scores())

    def worst_images(self, count: int = 5) -> list[Any]:
        """The name and the score of the worst images, sequences or samples, worst first."""
        return self._worst_by(self._ranking_metric(), count)

    def to_dict(self) -> dict[str, Any]:
        """The content of `--json`: plain values, with None where undefined, and "inf" as text."""
        return plain(
            {
                "format": JSON_FORMAT,
                "task": self.task,
                "title": self._title(),
                "headline": self.headline,
                "unit": self._unit(),
                # An open bound, of a metric or of a range of areas, is None.
                "metrics": plain(self.metrics),
                "settings": plain(self.settings),
                "summary": self.summary,
                "per_class": self.per_class,
                "warnings": self.warnings,
                **({"intervals": self.intervals._asdict()} if self.intervals else {}),
                **({"slices": self._slice_details()} if self._slices else {}),
                **self._details(),
            },
            spell_infinity=True,
        )

    def flatten(
        self, *, prefix: str = "", per_class: bool = False, portable: bool = False
    ) -> dict[str, float]:
        """One flat dict for a logger, with keys such as "val/AP" and "val/AP/dog".

        With `portable`, the keys are those that MLflow, TensorBoard and Weights & Biases all
        accept, such as "val/AP_per_class/traffic_light".
        """
        flat = {key: float(value) for key, value in self._flat(per_class).items()}
        if not portable:
            return {prefix + key: value for key, value in flat.items()}
        from cveval.results.logger_keys import portable_keys

        return portable_keys(flat, prefix)

    def save(self, path: PathLike) -> None:
        """Write all of this result to one `.npz` file, whole or not at all, for `load_result`."""
        from cveval.base.atomic import write_bytes
        from cveval.results.saved import to_bytes

        write_bytes(path, to_bytes(self))

    def to_markdown(self, *, failures: Sequence[str] = ()) -> str:
        """A short summary for a pull request. `failures` are those that `failed_gates` gave."""
        from cveval.results.markdown import as_markdown

        heading, lines, tables = self._brief()
        lines += [self.intervals.describe()] if self.intervals else []
        return as_markdown(heading, lines, failures, tables, self.warnings)

    def table(self, name: str) -> Columns:
        """A dict of equally long columns, which `pandas.DataFrame` takes as it is.

        Every result has "classes", and one of its units: "images", "sequences" or "samples".

        Raises
        ------
        InputError
            If this result has no such table. The message lists those that it has.

        Examples
        --------
        >>> import cveval
        >>> cveval.evaluate_masks([[0, 1]], [[0, 0]]).table("classes")["IoU"].tolist()
        [0.5, 0.0]
        """
        makers = self._table_makers()
        check_choice("The table's name", name, makers)
        # Copies, so that editing a column leaves the result alone.
        return {
            key: column.copy() if isinstance(column, np.ndarray) else of_one_type(column)
            for key, column in makers[name]().items()
        }

    def plots(self) -> dict[str, "Figure"]:
        """The plots of the report, as Matplotlib figures by name. Needs the extra `report`."""
        import_extra("matplotlib", "report")
        from cveval.drawing.plots import draw_all

        return {name: plot.figure for name, plot in draw_all(self._charts()).items()}

    def _repr_html_(self) -> str:
        from cveval.results.notebook import as_html

        lines = [self._title(), *([self.intervals.describe()] if self.intervals else [])]
        classes = self._class_rows() if self.per_class else []
        tables = self._slice_tables() + self._tables()
        return as_html(lines, self._summary_rows(), classes, tables, self.warnings)

    def __str__(self) -> str:
        return self._text(per_class=True)

    def __repr__(self) -> str:
        shown = ", ".join(f"{key}={format_value(value)}" for key, value in self.summary.items())
        return f"<{type(self).__name__} {shown}>"

    def __reduce__(self) -> tuple[Callable[[bytes], Any], tuple[bytes]]:
        # A pickle holds the saved form, so a checkpoint outlives the layout of these classes.
        from cveval.results.saved import from_bytes, to_bytes

        return from_bytes, (to_bytes(self),)

    # What a task states.

    def _metric(self, key: str) -> Metric:
        return self._METRICS[key]

    def _unit(self) -> str:
        """The word for what is scored alone, drawn for intervals and grouped into slices."""
        return "image"

    @cached_property
    def _units(self) -> Catalog:
        return self._kept().units

    def _unit_count(self) -> int:
        return len(self._units)

    def _has_units(self) -> bool:
        """Whether `_units` answers. It does not for what an earlier release stored without them."""
        return self._parts is not None

    def _gt_digests(self) -> Array:
        """Shape (units, 2): a digest of each one's counts, and of its geometry; 0 if unknown."""
        if self._digests is None:
            return np.zeros((self._unit_count(), 2), np.uint64)
        return self._digests

    def _rescorer(self) -> Rescorer:
        """Prepare to score some of the units, at a cost that grows with those alone."""
        parts, first = self._kept(), next(iter(self.per_class.values()), ())
        keys = [key for key in first if self._metric(key).unit != TALLY]

        def rescore(chosen: Array) -> Rescored:
            some = parts.score(chosen)
            rows = [some.per_class.get(name, {}) for name in self.per_class]
            return some.summary, {k: np.array([row.get(k, math.nan) for row in rows]) for k in keys}

        return rescore

    def _resampler(self) -> Rescorer:
        """Prepare to score many random subsets. Only their spread counts, so it may round."""
        return self._rescore

    def _unit_scores(self) -> dict[str, Array]:
        """Each unit's own metrics, as columns."""
        rows = [self._rescore(at)[0] for at in np.arange(self._unit_count())[:, None]]
        return {key: np.array([row[key] for row in rows]) for key in self.summary}

    def _ranking_metric(self) -> str:
        """The column of `_unit_scores` that says which units are the worst."""
        return self.headline

    def _subsets(self, groups: Sequence[Array], threads: int) -> "Iterator[Result]":
        """A result for each group of units."""
        for chosen in groups:
            summary, columns = self._rescore(chosen)
            rows = rows_by_name(list(self.per_class), columns)
            settings = dict(self.settings)
            yield Slice(
                summary=summary, per_class=rows, settings=settings, _whole=self, _positions=chosen
            )

    def _flat(self, per_class: bool) -> dict[str, float]:
        """What `flatten` gives, by METRIC and METRIC/CLASS."""
        flat = dict(self.summary)
        for name, row in self.per_class.items() if per_class else ():
            flat |= {f"{key}/{name}": value for key, value in row.items()}
        return flat

    def _changes(self, other: Any, key: str) -> Columns:
        """The table of what changed from this result to another of the same ground truth."""
        old, new = self._unit_scores(), other._unit_scores()
        key = key.removeprefix(f"{self._unit()}_")
        key = key if key in old else self._ranking_metric()
        a, b = np.asarray(old[key], np.float64), np.asarray(new[key], np.float64)
        moved = np.flatnonzero((a != b) & ~(np.isnan(a) & np.isnan(b)))
        moved = moved[np.argsort(-np.abs(b[moved] - a[moved]), kind="stable")]
        names, a, b = self._units.labels(), a[moved], b[moved]
        gain = np.nan_to_num(np.sign(self._metric(key).sign * (b - a))).astype(np.int64)
        return {
            self._unit(): [names[at] for at in moved.tolist()],
            "change": [("undefined", "better", "worse")[sign] for sign in gain.tolist()],
            f"{key}_a": a,
            f"{key}_b": b,
            "difference": b - a,
        }

    def _brief(self) -> tuple[str, list[str], list[Table]]:
        """The heading, the lines and the tables of `to_markdown`."""
        header, *rows = self._class_rows()
        sign = self._metric(header[1]).sign if rows else 0
        rows = sorted((row for row in rows if row[1] == row[1]), key=lambda row: sign * row[1])
        classes = Table("Classes, worst first", [row[:SLICE_COLUMNS] for row in (header, *rows)])
        slices = self._slice_tables(SLICE_COLUMNS)
        return self._title(), [], [Table("", self._summary_rows()), *slices, classes]

    def _title(self) -> str:
        """One line that says what was scored, and by which rules."""
        return self.task

    def _details(self) -> dict[str, object]:
        """The keys that this task adds to `to_dict`."""
        return {}

    def _tables(self) -> list[Table]:
        """The tables that this task shows below the summary."""
        return []

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        """What `table` and `--tables` offer, by name. A task adds its own to these."""
        ends = self.intervals.per_class if self.intervals else {}
        rows = {name: with_ends(row, ends.get(name, {})) for name, row in self.per_class.items()}
        makers = {"classes": lambda: as_columns("class", rows)}
        if self._slices:
            makers["slices"] = lambda: as_columns("slice", self._slice_rows(list(self.summary)))
        if self._has_units():
            unit = self._unit()
            makers[unit + "s"] = lambda: {unit: self._units.labels(), **self._unit_scores()}
        return makers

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

    def _page(self, threads: int) -> Page:
        notices = [("plain", note) for note in self._notes()]
        tables = self._slice_tables() + self._tables()
        explorer = self._explorer() if self._has_units() else None
        return Page(self._charts(), tables, notices, explorer)

    def _explorer(self) -> "Explorer":
        """The units in the report. A task adds to this its items, and how to draw a unit."""
        from cveval.drawing.explorer import Explorer

        scores, key = self._unit_scores(), self._ranking_metric()
        order = np.argsort(self._metric(key).sign * scores[key], kind="stable")
        return Explorer(self._unit(), self._units.labels(), {key: scores[key]} | scores, order)

    def _sources(self) -> dict[str, str]:
        """The files that were scored, by their role, where the result knows them."""
        return {}

    def _cards(self) -> dict[str, tuple[str, str]]:
        """The caption and the value of each metric of the summary, in the report's order."""
        keys = self.headline, *self.summary
        return {key: (self._caption(key), format_value(self.summary[key])) for key in keys}

    def _notes(self) -> tuple[str, ...]:
        """What a reader should know of sound input, below the tables."""
        return ()

    # What follows from that.

    @cached_property
    def _rescore(self) -> Rescorer:
        return self._rescorer()

    @cached_property
    def _resample(self) -> Rescorer:
        return self._resampler()

    def _kept(self) -> Parts:
        if self._parts is None:
            raise InputError(
                f"This result of {self.task} does not hold the scores of its {self._unit()}s, "
                "which slices, intervals and comparisons need. If it was stored, score it again."
            )
        return self._parts

    def _caption(self, key: str) -> str:
        unit = self._metric(key).unit
        return key.replace("_", " ") + ("" if unit in ("", TALLY) else f" ({unit})")

    def _worst_by(self, key: str, count: int) -> list[tuple[str, float]]:
        """Ties keep their order, and a unit with no score is left out."""
        scores, names = self._unit_scores()[key], self._units.labels()
        order = np.argsort(self._metric(key).sign * scores, kind="stable")[: max(count, 0)]
        return [(names[at], float(scores[at])) for at in order if not np.isnan(scores[at])]

    def _worst_tables(self) -> list[Table]:
        if self._unit_count() < 2:
            return []
        key = self._ranking_metric()
        return [Table("", [(f"worst {self._unit()}s", key), *self._worst_by(key, 5)])]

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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Slice(Result):
    """The scores of some of the units of a result."""

    task = "slice"

    _whole: Result
    _positions: Array

    @property
    def headline(self) -> str:
        """That of the whole."""
        return self._whole.headline

    @property
    def image_names(self) -> list[str]:
        """The images, sequences or samples of this slice."""
        return list(map(str, self._units.ids))

    def _metric(self, key: str) -> Metric:
        return self._whole._metric(key)

    def _unit(self) -> str:
        return self._whole._unit()

    def _has_units(self) -> bool:
        return True

    @cached_property
    def _units(self) -> Catalog:
        return self._whole._units.take(self._positions)

    def _gt_digests(self) -> Array:
        return self._whole._gt_digests()[self._positions]

    def _rescorer(self) -> Rescorer:
        return lambda chosen: self._whole._rescore(self._positions[chosen])

    def _resampler(self) -> Rescorer:
        resample = self._whole._resample
        return lambda chosen: resample(self._positions[chosen])

    def _title(self) -> str:
        return f"{len(self._positions):,} {self._unit()}s of: {self._whole._title()}"
