"""What every result has, and its plain forms: a dict, JSON, CSV and a table."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.base.metrics import Metric
from cveval.errors import check_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from cveval.base.charts import Chart

JSON_FORMAT = 1
_WIDEST_MATRIX = 12
# As many as fit in a terminal.
SLICE_COLUMNS = 8
# Equally long columns by name: arrays of numbers, and lists of text.
Columns: TypeAlias = dict[str, Array | Sequence[object]]


class Intervals(NamedTuple):
    """The (low, high) ends of bootstrap intervals, by metric, and how they were drawn."""

    summary: dict[str, tuple[float, float]]
    per_class: dict[str, dict[str, tuple[float, float]]]
    confidence: float
    resamples: int
    seed: int

    def describe(self) -> str:
        return (
            f"{100 * self.confidence:g}% intervals from {self.resamples:,} resamples of the "
            f"images, seed {self.seed}"
        )


class SliceScores(NamedTuple):
    """What a result keeps of one group of its images, which are given by their positions."""

    images: Array
    summary: dict[str, float]
    intervals: Intervals | None


class Table(NamedTuple):
    """A caption, and rows of which the first is the header."""

    caption: str
    rows: Sequence[Sequence[object]]

    def as_text(self) -> str:
        return "\n".join(filter(None, [printable(self.caption), format_table(self.rows)]))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """The scores of one evaluation.

    Attributes
    ----------
    summary
        The headline metrics: fractions where the metric is one, NaN where undefined.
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

    summary: dict[str, float]
    per_class: dict[str, dict[str, float]]
    settings: dict[str, Any]
    warnings: tuple[str, ...] = ()
    intervals: Intervals | None = None
    # After `--by`.
    _slices: dict[str, SliceScores] | None = None
    # What `_gt_digests` gives, unless a task can work that out when it is asked.
    _digests: Array | None = None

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

    def to_dict(self) -> dict[str, Any]:
        """The content of `--json`: plain Python values, with None where undefined."""
        return plain(
            {
                "format": JSON_FORMAT,
                "task": self.task,
                "settings": self.settings,
                "summary": self.summary,
                "per_class": self.per_class,
                "warnings": self.warnings,
                **({"intervals": self.intervals._asdict()} if self.intervals else {}),
                **({"slices": self._slice_details()} if self._slices else {}),
                **self._details(),
            }
        )

    def flatten(self, *, prefix: str = "", per_class: bool = False) -> dict[str, float]:
        """One flat dict for a logger, with keys such as "val/AP" and "val/AP/dog"."""
        flat = {prefix + metric: float(value) for metric, value in self.summary.items()}
        for name, row in self.per_class.items() if per_class else ():
            flat |= {f"{prefix}{metric}/{name}": float(value) for metric, value in row.items()}
        return flat

    def table(self, name: str) -> Columns:
        """A dict of equally long columns, which `pandas.DataFrame` takes as it is.

        Every result has "classes". Most have "images", and detections have "objects".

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
            key: column.copy() if isinstance(column, np.ndarray) else list(column)
            for key, column in makers[name]().items()
        }

    def plots(self) -> dict[str, "Figure"]:
        """The plots of the report, as Matplotlib figures by name. Needs the extra `report`."""
        from cveval.report import plots

        return plots(self)

    def _repr_html_(self) -> str:
        from cveval.report.notebook import as_html

        return as_html(self)

    def __str__(self) -> str:
        return self._text(per_class=True)

    def __repr__(self) -> str:
        shown = ", ".join(f"{key}={format_value(value)}" for key, value in self.summary.items())
        return f"<{type(self).__name__} {shown}>"

    def _metric(self, key: str) -> Metric:
        return self._METRICS[key]

    def _gt_digests(self) -> Array:
        """Shape (units, 2): a digest of each one's counts, and of its geometry; 0 if unknown."""
        return np.zeros((0, 2), np.uint64) if self._digests is None else self._digests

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
        return makers

    def _charts(self) -> dict[str, "Chart"]:
        """This task's own plots, by name. They replace the report's usual ones of that name."""
        return {}

    def _captions(self) -> dict[str, str]:
        """What the report calls each figure of the summary, in the order that it shows them."""
        return {key: key.replace("_", " ") for key in (self.headline, *self.summary)}

    def _notes(self) -> tuple[str, ...]:
        """What a reader should know of sound input, below the tables."""
        return ()

    def _slice_details(self) -> dict[str, object]:
        return {
            name: {"images": len(one.images), "summary": one.summary}
            | ({"intervals": {"summary": one.intervals.summary}} if one.intervals else {})
            for name, one in (self._slices or {}).items()
        }

    def _slice_rows(self, keys: Sequence[str]) -> dict[str, dict[str, float]]:
        """The summary of each slice, headline first, with the interval's ends for `keys`."""
        rows = {}
        for name, (images, summary, intervals) in (self._slices or {}).items():
            ends = {key: intervals.summary[key] for key in keys} if intervals else {}
            row = {self.headline: summary[self.headline]} | summary
            rows[name] = {"images": len(images), **with_ends(row, ends)}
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


def plain(value: Any) -> Any:
    """Turn arrays, tuples and NumPy scalars into what strict JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def with_ends(
    row: Mapping[str, float], ends: Mapping[str, tuple[float, float]]
) -> dict[str, float]:
    """A row in which each metric that has an interval is followed by its two ends."""
    widened = {}
    for metric, value in row.items():
        widened[metric] = value
        if metric in ends:
            widened[f"{metric}_low"], widened[f"{metric}_high"] = ends[metric]
    return widened


def class_rows(per_class: Mapping[str, Mapping[str, float]]) -> list[list[Any]]:
    """A header, then one row for each class."""
    metrics = list(dict.fromkeys(metric for row in per_class.values() for metric in row))
    rows = ([name, *(row.get(key, math.nan) for key in metrics)] for name, row in per_class.items())
    return [["class", *metrics], *rows]


def as_columns(key: str, rows: Mapping[str, Mapping[str, float]]) -> Columns:
    """Named rows as columns, with the names first, under `key`."""
    metrics = dict.fromkeys(metric for row in rows.values() for metric in row)
    columns: Columns = {key: list(rows)}
    return columns | {m: np.array([row.get(m, math.nan) for row in rows.values()]) for m in metrics}


def confusion_rows(
    names: Sequence[str], cells: Array, unit: str, background: int = -1
) -> list[list[object]]:
    """A small confusion matrix, or a large one's worst cells, from (true, predicted, count).

    The cells of the `background` are listed apart, since they would crowd out all others.
    """
    if len(names) > _WIDEST_MATRIX:
        errors = sorted((c for c in cells.tolist() if c[0] != c[1]), key=lambda cell: -cell[2])
        worst = [cell for cell in errors if background not in cell[:2]][:5]
        worst += [cell for cell in errors if background in cell[:2]][:5]
        rows = [[names[g], names[p], count] for g, p, count in worst]
        return [["most confused", "predicted as", unit], *rows]
    matrix = np.zeros((len(names),) * 2, np.int64)
    matrix[cells[:, 0], cells[:, 1]] = cells[:, 2]
    rows = [[name, *row] for name, row in zip(names, matrix.tolist(), strict=True)]
    return [["true \\ predicted", *names], *rows]


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_value(value: object) -> str:
    """A table cell: four decimals, and a dash where undefined."""
    if not isinstance(value, float | np.floating):
        return printable(str(value))
    size = abs(float(value))
    if math.isnan(size):
        return "-"
    return f"{value:.4f}" if size == 0 or 1e-4 <= size < 1e9 else f"{value:.3e}"


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Align rows of equal length: the first column to the left, the others to the right."""
    cells = [[format_value(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )
