"""`compare`: whether one model is better than another on the same images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from cveval.analysis.bootstrap import Resampling, few_units
from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.metrics import Metric
from cveval.base.threads import thread_count
from cveval.drawing.charts import BarChart, Chart
from cveval.errors import InputError, some, warn
from cveval.results.result import Intervals, Page, Rescored, Rescorer, Result
from cveval.results.tables import Columns, Table, as_columns, rows_by_name
from cveval.running.runner import Progress

Outcome: TypeAlias = Literal["better", "worse", "undecided"]
_UNDEFINED = (math.nan, math.nan)


class RankedModel(NamedTuple):
    """One of the models of a comparison, with how it differs from the first that was given."""

    name: str
    summary: dict[str, float]
    difference: dict[str, float]
    interval: dict[str, tuple[float, float]]
    # None for the first itself.
    verdict: Outcome | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """`summary`, `per_class` and `intervals` are of the differences: B minus A.

    Attributes
    ----------
    a, b
        The first result, and the best of the others.
    """

    task = "compare"

    a: Result
    b: Result
    intervals: Intervals
    # The name of each model as given, and for more than two, the comparison of each with the first.
    _names: tuple[str, ...] = ("A", "B")
    _pairs: tuple["Comparison", ...] = ()

    @property
    def headline(self) -> str:
        """That of the models."""
        return self.a.headline

    @property
    def metric(self) -> str:
        """The metric on which `verdict` rests."""
        return self.headline

    @property
    def verdict(self) -> Outcome:
        """B is "better" or "worse" if the interval of `metric` excludes 0, else "undecided"."""
        return _verdict(self._metric(self.metric), *self.intervals.summary[self.metric])

    @property
    def models(self) -> list[RankedModel]:
        """Each model's `name`, `summary`, `difference`, `interval` and `verdict`, best first."""
        none = {key: value - value for key, value in self.a.summary.items()}
        models = [
            RankedModel(
                self._names[0], self.a.summary, none, {k: (v, v) for k, v in none.items()}, None
            )
        ]
        models += (
            RankedModel(name, pair.b.summary, pair.summary, pair.intervals.summary, pair.verdict)
            for name, pair in self._rivals().items()
        )
        return sorted(models, key=lambda model: self._rank(model.summary))

    def _metric(self, key: str) -> Metric:
        return self.a._metric(key).of_differences()

    def _unit(self) -> str:
        return self.a._unit()

    @cached_property
    def _units(self) -> Catalog:
        return self.a._units

    def _unit_count(self) -> int:
        return self.a._unit_count()

    def _rescorer(self) -> Rescorer:
        return _differences(self.a, self.b, self.a._rescore)[1]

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
        change = (
            f"{self.metric} changes by {self.summary[self.metric]:+.4f} "
            f"({100 * self.intervals.confidence:g}% interval {low:+.4f} to {high:+.4f})"
        )
        if self.verdict == "undecided":
            return f"These {self._unit()}s do not tell {a} and {b} apart: {change}."
        return f"{b} is {self.verdict} than {a}: {change}."

    def _title(self) -> str:
        what = f"{len(self._names)} models" if self._pairs else "B against A"
        return f"{what}: {self.a._title()}"

    def _details(self) -> dict[str, object]:
        sides = {"a": self.a, "b": self.b}
        scores = {key: {"summary": r.summary, "per_class": r.per_class} for key, r in sides.items()}
        return {"verdict": self.verdict, **scores, "models": [m._asdict() for m in self.models]}

    def _tables(self) -> list[Table]:
        return [Table(self._conclusion(), [])]

    def _charts(self) -> dict[str, Chart]:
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
                sign,
            )
        for name, chart in super()._charts().items():
            assert isinstance(chart, BarChart)
            if name == "intervals":
                # One colour must have one meaning, so the metrics must share their direction.
                shown = {k: v for k, v in chart.values.items() if self._metric(k).sign == sign}
                charts["differences"] = chart._replace(
                    title="Differences", axis="B - A", values=shown, sign=sign
                )
            else:
                own = self._metric(chart.axis).sign
                charts[name] = chart._replace(axis=f"{chart.axis}, B - A", sign=own)
        return charts

    def _page(self, images: str | None, count: int | None, threads: int) -> Page:
        both = Table("Models" if self._pairs else "Both models", self._summary_rows())
        tone = {"better": "good", "worse": "bad"}.get(self.verdict, "plain")
        return Page(self._charts(), [both, *self._slice_tables()], [(tone, self._conclusion())])

    def _sources(self) -> dict[str, str]:
        a, b = self.a._sources(), self.b._sources()
        if not (a and b):
            return {}
        return {"ground truth": a["ground truth"], "A": a["predictions"], "B": b["predictions"]}

    def _cards(self) -> dict[str, tuple[str, str]]:
        return {
            key: (caption, f"+{value}" if self.summary[key] > 0 else value)
            for key, (caption, value) in super()._cards().items()
        }

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        rows = {
            name: summary
            | dict(
                zip(
                    ("difference", "low", "high"),
                    (difference[self.metric], *interval[self.metric]),
                    strict=True,
                )
            )
            for name, summary, difference, interval, _ in self.models
        }
        return Result._table_makers(self) | {"models": lambda: as_columns("model", rows)}

    def _ranking_rows(self) -> list[list[object]]:
        shown, metric = [*dict.fromkeys([self.metric, *self.summary])][:3], self.metric
        rows: list[list[object]] = [
            ["model", *shown, f"{metric} - first's", "low", "high", "it is"]
        ]
        for name, summary, difference, interval, verdict in self.models:
            change = [difference[metric], *interval[metric]] if verdict else [math.nan] * 3
            rows.append([name, *(summary[key] for key in shown), *change, verdict or "the first"])
        return rows

    def _summary_rows(self) -> list[list[object]]:
        if self._pairs:
            return self._ranking_rows()
        sides = self.a.summary, self.b.summary, self.summary, self.intervals.summary
        return [_header("metric"), *(self._row(key, key, *sides) for key in self.summary)]

    def _class_rows(self) -> list[list[object]]:
        metric = next(iter(next(iter(self.per_class.values()), ())), "")
        tables = self.a.per_class, self.b.per_class, self.per_class, self.intervals.per_class
        rows = (
            self._row(name, metric, *(t.get(name, {}) for t in tables)) for name in self.per_class
        )
        return [_header(f"{metric} of class"), *rows]

    def _row(self, name: str, metric: str, *sides: Any) -> list[object]:
        *values, intervals = sides
        ends = intervals.get(metric, _UNDEFINED)
        verdict = _verdict(self._metric(metric), *ends).replace("undecided", "")
        return [name, *(side.get(metric, math.nan) for side in values), *ends, verdict]


def _header(first: str) -> list[object]:
    return [first, "A", "B", "B - A", "low", "high", "B is"]


def _verdict(metric: Metric, low: float, high: float) -> Outcome:
    gain = metric.sign * ((low > 0) - (high < 0))
    return "better" if gain > 0 else "worse" if gain < 0 else "undecided"


def compare(
    a: Result,
    b: Result,
    *others: Result,
    names: Sequence[str] | None = None,
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
) -> Comparison:
    """How models differ from the first, with intervals from a paired bootstrap.

    Each resample scores two models on the same half of images, so what makes an image hard for
    both does not widen the interval.

    Parameters
    ----------
    a, b, *others
        Results of any one task, on one ground truth by the same rules.
    names
        One for each result. By default A, B, C and so on.
    resamples, confidence, seed, threads, progress
        As for `bootstrap`.

    Returns
    -------
    Comparison
        With B minus A in `summary` and `per_class`, their `intervals`, and a `verdict`. Of more
        than two, B is the best after A. `models` ranks them all.

    Raises
    ------
    InputError
        If the results are not of the same images, ground truth and settings.

    Examples
    --------
    >>> import cveval
    >>> gt = [[[0, 1]]] * 40
    >>> a = cveval.evaluate_masks(gt, [[[0, 1]], [[0, 0]]] * 20)
    >>> comparison = compare(a, cveval.evaluate_masks(gt, gt))
    >>> comparison.summary["pixel_accuracy"], comparison.verdict
    (0.25, 'better')
    """
    plan, threads = Resampling(resamples, confidence, seed), thread_count(threads)
    rivals = (b, *others)
    letters = (chr(ord("A") + at) if at < 26 else str(at + 1) for at in range(len(rivals) + 1))
    names = tuple(map(str, letters if names is None else names))
    if not len(set(names)) == len(names) == len(rivals) + 1:
        raise InputError(f"names must be {len(rivals) + 1} different names, one for each result.")
    unchecked: list[str] = []
    for name, rival in zip(names[1:], rivals, strict=True):
        unchecked += _check_alike(a, rival, f"{names[0]} and {name}")
    # Every pair is scored on the same halves, so the first model's scores serve them all.
    first, pairs = _remembered(a._rescore) if others else a._rescore, list[Comparison]()

    def advance(done: int, total: int) -> None:
        if progress is not None:
            progress(len(pairs) * total + done, len(rivals) * total)

    for rival in rivals:
        pairs.append(_paired(a, rival, first, plan, threads, advance))
    warn([*few_units(a), *unchecked])
    best = min(pairs, key=lambda pair: pair._rank(pair.summary))
    warnings = (*dict.fromkeys(text for pair in pairs for text in pair.warnings), *unchecked)
    return replace(best, warnings=warnings, _names=names, _pairs=tuple(pairs) if others else ())


def _remembered(rescore: Rescorer) -> Rescorer:
    known: dict[bytes, Rescored] = {}

    def remembering(chosen: Array) -> Rescored:
        if (key := np.packbits(np.bincount(chosen)).tobytes()) not in known:
            known[key] = rescore(chosen)
        return known[key]

    return remembering


def _differences(a: Result, b: Result, first: Rescorer) -> tuple[list[str], Rescorer]:
    """The classes of both results, and how to score B minus A on some units."""
    # With an inferred number of classes, one model may predict a label that the other never does.
    names = list(dict.fromkeys([*a.per_class, *b.per_class]))
    in_a, in_b = (Catalog([*side.per_class]).find([*names]) for side in (a, b))
    second = b._rescore

    def rescore(chosen: Array) -> Rescored:
        (old, old_columns), (new, new_columns) = first(chosen), second(chosen)
        return {metric: new[metric] - old[metric] for metric in old}, {
            metric: np.append(new_columns[metric], np.nan)[in_b] - np.append(column, np.nan)[in_a]
            for metric, column in old_columns.items()
        }

    return names, rescore


def _paired(
    a: Result, b: Result, first: Rescorer, plan: Resampling, threads: int, progress: Progress
) -> Comparison:
    names, rescore = _differences(a, b, first)
    comparison = Comparison(
        summary={metric: b.summary[metric] - value for metric, value in a.summary.items()},
        per_class=rows_by_name(names, rescore(np.arange(a._unit_count()))[1]),
        settings=dict(a.settings),
        warnings=tuple(dict.fromkeys(a.warnings + b.warnings + few_units(a))),
        intervals=Intervals({}, {}, plan.confidence, plan.resamples, plan.seed),
        a=a,
        b=b,
    )
    vars(comparison)["_rescore"] = rescore
    return replace(comparison, intervals=plan.intervals(comparison, threads, progress))


def _check_alike(a: Result, b: Result, both: str) -> list[str]:
    """Pairing means nothing unless image i is one image, with one ground truth, for both."""
    if a.headline != b.headline:
        raise InputError(
            f"{both} are of different tasks or protocols, with the headlines {a.headline} and "
            f"{b.headline}. Compare two alike."
        )
    shared = (a.settings.keys() & b.settings.keys()) - a._OF_MODEL
    differing = sorted(key for key in shared if a.settings[key] != b.settings[key])
    if differing or a.summary.keys() != b.summary.keys():
        raise InputError(
            f"{both} were scored with different settings ({some(differing or ['metrics'])}). "
            "Score both by the same rules, on the same images."
        )
    first, second = a._gt_digests(), b._gt_digests()
    refusal = f"{both} were not scored on the same images and ground truth"
    if len(first) != len(second):
        raise InputError(
            f"{refusal}: they have {len(first):,} and {len(second):,} {a._unit()}s. If one lacks "
            "some predictions, name the images of both with image_set."
        )
    is_known = (first != 0) & (second != 0)
    if (changed := np.flatnonzero((is_known & (first != second)).any(axis=1))).size:
        raise InputError(
            f"{refusal}: it differs in {some(a._units.take(changed).labels())}. Score both "
            "models on one version of the ground truth."
        )
    if is_known.all():
        return []
    return [
        f"{both}: one was stored without a digest of its ground truth's geometry, so only the "
        "counts of its classes are known to be the same. Score it again to have that checked."
    ]
