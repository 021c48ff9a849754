"""The result of `compare`."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from cveval.analysis.keys import Key, change, find_key
from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.metrics import Metric
from cveval.drawing.charts import BarChart, Chart
from cveval.results.paged import Page
from cveval.results.records import Intervals
from cveval.results.result import Rescored, Rescorer, Result
from cveval.results.tables import Columns, Table, as_columns
from cveval.results.tabulated import SLICE_COLUMNS

if TYPE_CHECKING:
    from cveval.drawing.explorer import Explorer

Outcome: TypeAlias = Literal["better", "worse", "undecided"]
_UNDEFINED = (math.nan, math.nan)
_COLOURS = {"better": "green", "worse": "red", "undecided": "grey", None: "grey"}


class RankedModel(NamedTuple):
    """One of the models of a comparison, with how it differs from the first that was given."""

    name: str
    summary: dict[str, float]
    difference: dict[str, float]
    interval: dict[str, tuple[float, float]]
    # None for the first itself.
    verdict: Outcome | None
    p_value: float = math.nan


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """`summary`, `per_class` and `intervals` are of the differences: B minus A.

    Attributes
    ----------
    a, b
        The first result, and the best of the others.
    p_values
        For each key of `summary` and each METRIC/CLASS: the chance of so large a difference between
        equally good models. They are corrected (Holm) over the classes and over the models.
    """

    task = "compare"

    a: Result
    b: Result
    intervals: Intervals
    p_values: dict[str, float] = field(default_factory=dict)
    _decider: str | None = None
    # The name of each model as given, and for more than two, the comparison of each with the first.
    _names: tuple[str, ...] = ("A", "B")
    _pairs: tuple["Comparison", ...] = ()

    @property
    def headline(self) -> str:
        """That of the models, unless another metric was chosen."""
        return self._decider or self.a.headline

    @property
    def metric(self) -> str:
        """The metric on which `verdict` rests."""
        return self.headline

    @property
    def verdict(self) -> Outcome:
        """B is "better" or "worse" if the change in `metric` is significant, else "undecided"."""
        return self._verdict(self.metric, self.metric, self.intervals.summary[self.metric])

    @property
    def models(self) -> list[RankedModel]:
        """Best first: each `name`, `summary`, `difference`, `interval`, `verdict` and `p_value`."""
        first = self._sides[0]
        none = {key: 0.0 if math.isinf(value) else value - value for key, value in first.items()}
        models = [
            RankedModel(self._names[0], first, none, {k: (v, v) for k, v in none.items()}, None)
        ]
        models += (
            RankedModel(
                name,
                pair._sides[1],
                pair.summary,
                pair.intervals.summary,
                pair.verdict,
                pair.p_values.get(self.metric, math.nan),
            )
            for name, pair in self._rivals().items()
        )
        return sorted(models, key=lambda model: self._rank(model.summary))

    def _metric(self, key: str) -> Metric:
        if key == self.metric and key not in self.a.summary:
            return self._added[0].metric.of_differences()
        return self.a._metric(key).of_differences()

    @cached_property
    def _added(self) -> list[Key]:
        return [find_key(side, self.metric, "metric") for side in (self.a, self.b)]

    @cached_property
    def _sides(self) -> list[dict[str, float]]:
        """The summaries of A and of B, with the metric that decides."""
        sides = zip((self.a, self.b), self._added, strict=True)
        return [{**side.summary, self.metric: key.value} for side, key in sides]

    def _verdict(self, metric: str, key: str, ends: tuple[float, float]) -> Outcome:
        """An interval that excludes 0 is not enough among many, so the p-value must agree."""
        gain = self._metric(metric).sign * ((ends[0] > 0) - (ends[1] < 0))
        if not gain or self.p_values.get(key, 0) > 1 - self.intervals.confidence:
            return "undecided"
        return "better" if gain > 0 else "worse"

    def _unit(self) -> str:
        return self.a._unit()

    @cached_property
    def _units(self) -> Catalog:
        return self.a._units

    def _unit_count(self) -> int:
        return self.a._unit_count()

    def _rescorer(self) -> Rescorer:
        return differences(self.a, self.b, self.metric, self.a._rescore)[1]

    def _resampler(self) -> Rescorer:
        a, b = self.a, self.b
        if a._resample is a._rescore and b._resample is b._rescore:
            return self._rescore
        return differences(a, b, self.metric, a._resample, b._resample)[1]

    def _gt_digests(self) -> Array:
        return self.a._gt_digests()

    def _rank(self, summary: dict[str, float]) -> float:
        """Less for a better summary."""
        score = summary[self.metric]
        return math.inf if math.isnan(score) else -self._metric(self.metric).sign * score

    def _rivals(self) -> dict[str, "Comparison"]:
        """Each model but the first, against it."""
        return dict(zip(self._names[1:], self._pairs or [self], strict=True))

    def _conclusion(self, names: Sequence[str] | None = None) -> str:
        if names is None and self._pairs:
            best = next(name for name, pair in self._rivals().items() if pair.b is self.b)
            return self._conclusion((self._names[0], best))
        a, b = names or "AB"
        low, high = self.intervals.summary[self.metric]
        if math.isinf(amount := self.summary[self.metric]):
            return (
                f"{self.metric} changes by {amount:+} from {a} to {b}, which has no interval. "
                "For a verdict, choose a finite metric (--metric)."
            )
        text = (
            f"{self.metric} changes by {_signed(amount)} "
            f"({100 * self.intervals.confidence:g}% interval {_signed(low)} to {_signed(high)})"
        )
        if self.verdict == "undecided":
            return f"These {self._unit()}s do not tell {a} and {b} apart: {text}."
        return f"{b} is {self.verdict} than {a}: {text}."

    def _title(self) -> str:
        what = f"{len(self._names)} models" if self._pairs else "B against A"
        return f"{what}: {self.a._title()}"

    def _details(self) -> dict[str, object]:
        sides = {"a": self.a, "b": self.b}
        scores = {key: {"summary": r.summary, "per_class": r.per_class} for key, r in sides.items()}
        models = [model._asdict() for model in self.models]
        return {"verdict": self.verdict, "p_values": self.p_values, **scores, "models": models}

    def _tables(self) -> list[Table]:
        return [Table(self._conclusion(), [])]

    def _charts(self) -> dict[str, Chart]:
        """The colours are the verdicts of the tables."""
        sign, charts = self._metric(self.metric).sign, dict[str, Chart]()
        if self._pairs:
            # Paths differ at their ends.
            models = {m.name if len(m.name) <= 24 else "…" + m.name[-23:]: m for m in self.models}
            charts["models"] = BarChart(
                "Models against the first",
                f"{self.intervals.describe()}.",
                f"{self.metric} - first's",
                {name: model.difference[self.metric] for name, model in models.items()},
                {name: model.interval[self.metric] for name, model in models.items()},
                is_difference=True,
                colours={name: _COLOURS[model.verdict] for name, model in models.items()},
            )
        for name, chart in super()._charts().items():
            assert isinstance(chart, BarChart)
            chart = chart._replace(is_difference=True, colours=self._colours(chart))
            if name == "intervals":
                # Gains must lie on one side, so the metrics must share their direction.
                shown = {k: v for k, v in chart.values.items() if self._metric(k).sign == sign}
                charts["differences"] = chart._replace(
                    title="Differences", axis="B - A", values=shown
                )
            else:
                charts[name] = chart._replace(axis=f"{chart.axis}, B - A")
        return charts

    def _colours(self, chart: BarChart) -> dict[str, str]:
        colours = {}
        for name in chart.values:
            metric = name if chart.of == "metric" else chart.axis
            # A slice has an interval, and no p-value.
            key = {"metric": name, "class": f"{metric}/{name}"}.get(chart.of, "")
            ends = (chart.ends or {}).get(name, _UNDEFINED)
            colours[name] = _COLOURS[self._verdict(metric, key, ends)]
        return colours

    def _page(self, threads: int) -> Page:
        both = Table("Models" if self._pairs else "Both models", self._summary_rows())
        tone = {"better": "good", "worse": "bad"}.get(self.verdict, "plain")
        page = Page(self._charts(), [both, *self._slice_tables()], [(tone, self._conclusion())])
        is_listed = self.a._names_units() and self.b._names_units()
        return page._replace(explorer=self._explorer()) if is_listed else page

    def _explorer(self) -> "Explorer":
        from cveval.analysis.changed import changed_units

        return self.a._explorer_of_changes(self.b) or changed_units(self.a, self.b, self.metric)

    def _sources(self) -> dict[str, str]:
        """Say which model is A and which is B, by its name and by its predictions."""
        best = next((name for name, pair in self._rivals().items() if pair.b is self.b), "B")
        sources = {key: path for key, path in self.a._sources().items() if key == "ground truth"}
        for letter, name, side in ("A", self._names[0], self.a), ("B", best, self.b):
            path = side._sources().get("predictions", "")
            texts = ("" if name == letter else name, "" if path in name else path)
            if any(texts):
                sources[letter] = ", of ".join(filter(None, texts))
        return sources

    def _cards(self) -> dict[str, tuple[str, str]]:
        return {
            key: (caption, f"+{value}" if self.summary[key] > 0 else value)
            for key, (caption, value) in super()._cards().items()
        }

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        rows = {
            one.name: one.summary
            | dict(zip(("difference", "low", "high", "p"), self._change_of(one), strict=True))
            for one in self.models
        }
        makers = super()._table_makers() | {"models": lambda: as_columns("model", rows)}
        classes, columns = makers["classes"], next(iter(self.per_class.values()), ())
        makers["classes"] = lambda: (
            classes()
            | {
                f"{key}_p": np.array(
                    [self.p_values.get(f"{key}/{n}", math.nan) for n in self.per_class]
                )
                for key in columns
            }
        )
        return makers | {"changes": lambda: self.a._changes(self.b, self.metric)}

    def _brief(self) -> tuple[str, list[str], list[Table]]:
        header, *rows = self._class_rows()
        sign = self._metric(self._class_metric()).sign if rows else 0
        rows = sorted((row for row in rows if abs(row[3]) > 0), key=lambda row: sign * row[3])
        tables = [Table("", self._summary_rows()), *self._slice_tables(SLICE_COLUMNS)]
        tables.append(Table("Classes that changed, worst first", [header, *rows]))
        if counts := Counter(self.a._changes(self.b, self.metric)["change"]):
            tables.insert(1, Table("What changed", [list(counts), list(counts.values())]))
        return self._conclusion(), [self._title()], tables

    def _slice_tables(self, width: int | None = None) -> list[Table]:
        """A, B and their difference in the metric that decides."""
        rows: list[list[object]] = [["slice", f"{self._unit()}s", "A", "B", "B - A", "low", "high"]]
        for name, (chosen, summary, intervals) in (self._slices or {}).items():
            old = self._added[0].read(self.a._rescore(chosen), chosen)
            ends = intervals.summary[self.metric] if intervals else _UNDEFINED
            new = self._added[1].read(self.b._rescore(chosen), chosen)
            rows.append([name, len(chosen), old, new, summary[self.metric], *ends])
        return [Table(f"{self.metric} in slices", rows)] if self._slices else []

    def _change_of(self, model: RankedModel) -> list[float]:
        return [model.difference[self.metric], *model.interval[self.metric], model.p_value]

    def _ranking_rows(self) -> list[list[object]]:
        shown, metric = [*dict.fromkeys([self.metric, *self.summary])][:3], self.metric
        rows: list[list[object]] = [
            ["model", *shown, f"{metric} - first's", "low", "high", "p", "it is"]
        ]
        for one in self.models:
            *difference, p = self._change_of(one) if one.verdict else [math.nan] * 4
            scores = (one.summary[key] for key in shown)
            rows.append([one.name, *scores, *difference, round(p, 4), one.verdict or "the first"])
        return rows

    def _summary_rows(self) -> list[list[object]]:
        if self._pairs:
            return self._ranking_rows()
        sides = *self._sides, self.summary, self.intervals.summary
        return [_header("metric"), *(self._row(key, key, key, *sides) for key in self.summary)]

    def _class_metric(self) -> str:
        return next(iter(next(iter(self.per_class.values()), ())), "")

    def _class_rows(self) -> list[list[Any]]:
        metric = self._class_metric()
        tables = self.a.per_class, self.b.per_class, self.per_class, self.intervals.per_class
        rows = (
            self._row(name, metric, f"{metric}/{name}", *(t.get(name, {}) for t in tables))
            for name in (self.per_class if metric else ())
        )
        return [_header(f"{metric} of class"), *rows]

    def _row(self, name: str, metric: str, key: str, *sides: Any) -> list[object]:
        *values, intervals = sides
        ends, p = intervals.get(metric, _UNDEFINED), round(self.p_values.get(key, math.nan), 4)
        verdict = self._verdict(metric, key, ends).replace("undecided", "")
        return [name, *(side.get(metric, math.nan) for side in values), *ends, p, verdict]


def _signed(value: float) -> str:
    """Write a difference so that a small one keeps its digits, and zero is never negative."""
    return f"{value:+.1e}" if 0 < abs(value) < 5e-5 else f"{value + 0:+.4f}"


def _header(first: str) -> list[object]:
    return [first, "A", "B", "B - A", "low", "high", "p", "B is"]


def differences(
    a: Result, b: Result, metric: str, first: Rescorer, second: Rescorer | None = None
) -> tuple[list[str], Rescorer]:
    """List the classes of both results, and prepare to score B minus A on some units."""
    # With an inferred number of classes, one model may predict a label that the other never does.
    names = list(dict.fromkeys([*a.per_class, *b.per_class]))
    in_a, in_b = (Catalog([*side.per_class]).find([*names]) for side in (a, b))
    of_a, of_b = (find_key(side, metric, "metric").read for side in (a, b))

    def rescore(chosen: Array) -> Rescored:
        old, new = first(chosen), (second or b._rescore)(chosen)
        summary = {key: change(a, b, key, old[0][key], new[0][key], chosen) for key in old[0]}
        summary[metric] = change(a, b, metric, of_a(old, chosen), of_b(new, chosen), chosen)
        with np.errstate(invalid="ignore"):  # Two infinite distances have no difference.
            return summary, {
                key: np.append(new[1][key], np.nan)[in_b] - np.append(column, np.nan)[in_a]
                for key, column in old[1].items()
            }

    return names, rescore
