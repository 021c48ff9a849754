"""What every result has. Shared code reads these facts, and never asks for a result's class."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array, PathLike
from cveval.base.metrics import TALLY, Metric
from cveval.errors import InputError, check_choice, import_extra, without_secrets
from cveval.old_pickles import Upgraded
from cveval.results.paged import Paged
from cveval.results.records import Intervals, SliceScores
from cveval.results.tables import (
    Columns,
    Table,
    as_columns,
    format_value,
    of_one_type,
    plain,
    rows_by_name,
    with_ends,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JSON_FORMAT = 1
# A summary, and each metric of the class table as an array in the order of `per_class`.
Rescored: TypeAlias = tuple[dict[str, float], dict[str, Array]]
# It takes the rising indices of some units, and is called from several threads.
Rescorer: TypeAlias = Callable[[Array], Rescored]


class Parts(Protocol):
    """What a task measured of each unit."""

    @property
    def units(self) -> Catalog: ...

    def score(self, chosen: Array) -> "Result": ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Paged, Upgraded):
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
    # The paths that were scored, by their role.
    _files: dict[str, str] | None = None

    def __post_init__(self) -> None:
        vars(self)["warnings"] = tuple(map(without_secrets, self.warnings))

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

    def _unit_pair(self, other: Any, key: str) -> tuple[str, Array, Array]:
        """The units' metric that is nearest to `key`, and its values here and in another result."""
        old, new = self._unit_scores(), other._unit_scores()
        key = key.removeprefix(f"{self._unit()}_")
        key = key if key in old else self._ranking_metric()
        return key, np.asarray(old[key], np.float64), np.asarray(new[key], np.float64)

    def _changes(self, other: Any, key: str) -> Columns:
        """The table of what changed from this result to another of the same ground truth."""
        key, a, b = self._unit_pair(other, key)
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

    def _details(self) -> dict[str, object]:
        """The keys that this task adds to `to_dict`."""
        return {}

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

    def _worst_by(self, key: str, count: int) -> list[tuple[str, float]]:
        """Ties keep their order, and a unit with no score is left out."""
        scores, names = self._unit_scores()[key], self._units.labels()
        order = np.argsort(self._metric(key).sign * scores, kind="stable")[: max(count, 0)]
        return [(names[at], float(scores[at])) for at in order if not np.isnan(scores[at])]

    def _worst_tables(self) -> list[Table]:
        if self._unit_count() < 2:
            return []
        key = self._ranking_metric()
        kind = int if self._metric(key).unit == TALLY else float
        rows = [(name, kind(score)) for name, score in self._worst_by(key, 5)]
        return [Table("", [(f"worst {self._unit()}s", key), *rows])]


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

    def _sources(self) -> dict[str, str]:
        return self._whole._sources()

    def _title(self) -> str:
        return f"{len(self._positions):,} {self._unit()}s of: {self._whole._title()}"
