"""The result of `evaluate_tracking`, with its tables and plots."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.arrays.grouping import rows_of
from cveval.base.aliases import Array
from cveval.base.metrics import (
    COUNT,
    MISTAKES,
    OPEN_SCORE,
    OUTCOMES,
    SCORE,
    SUCCESSES,
    declare,
)
from cveval.base.text import counted
from cveval.errors import some
from cveval.results.paged import Page
from cveval.results.result import Result
from cveval.results.tables import Columns, Table, as_columns, class_rows
from cveval.tracking.matching import MatchedPart, Switch
from cveval.tracking.parts import Part, Video
from cveval.tracking.protocols import PROTOCOLS, TrackingProtocol
from cveval.tracking.scores import NO_BOXES, SUMMARY, Scores, Tallies, scores_of

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart
    from cveval.drawing.explorer import Explorer
    from cveval.tracking.traces import Trace

SWITCH_COLUMNS = ("sequence", "class", "frame", "gt_id", "previous_pred_id", "pred_id")
# The columns that are printed, of a class or of a sequence.
_SHOWN = (
    "HOTA",
    "HOTA_low",
    "HOTA_high",
    "DetA",
    "AssA",
    "LocA",
    "MOTA",
    "IDF1",
    "IDSW",
    "FP",
    "FN",
)
_MOST_BARS, _MOST_TRACKS = 20, 5
_WORST_TRACKS = "The ground-truth tracks with the most identity switches"


@dataclass(frozen=True, eq=False, repr=False)
class MatchedSequences:
    """A tally for each class in each sequence, from which any of the sequences are scored."""

    names: list[str]
    classes: list[str]
    # Where the rows of each sequence start, and the index of each row's class.
    offsets: Array
    label: Array
    tallies: Tallies
    # Its rules say which classes are listed and averaged.
    protocol: str = "multiclass"

    @property
    def units(self) -> Catalog:
        return Catalog([*self.names])

    def by_class(self, chosen: Array) -> tuple[list[str], Tallies]:
        """Pool the chosen sequences, for each class that is in them."""
        rows = rows_of(self.offsets, chosen)
        rows = rows[self.label[rows].argsort(kind="stable")]
        labels, firsts = np.unique(self.label[rows], return_index=True)
        tallies = self.tallies.pooled(np.split(rows, firsts[1:])) if len(rows) else NO_BOXES
        return [self.classes[label] for label in labels], tallies

    def score(self, chosen: Array) -> Result:
        rules = PROTOCOLS[self.protocol]
        classes, overall = _scored(*self.by_class(chosen), rules)
        # Scored alone, these sequences would not list a class that is only predicted in them.
        rows = {
            name: row
            for name, row in classes.items()
            if row["gt_count"] or len(self.classes) == 1 or rules.named
        }
        return Result(summary=_summary(overall.rows()[0]), per_class=rows, settings={})


@dataclass(eq=False, repr=False)
class History:
    """The boxes that were matched, until a report or a saved result needs their traces."""

    parts: Sequence[Part] = ()
    traces: "list[Trace] | None" = None

    def traced(self) -> "list[Trace]":
        """Give the traces, which are far smaller, and let go of the boxes."""
        from cveval.tracking.traces import traces_of

        # In this order, another thread cannot take the parts away unnoticed.
        parts = self.parts
        if self.traces is None:
            self.traces, self.parts = traces_of(parts), ()
        return self.traces

    def _saved_fields(self) -> dict[str, Any]:
        return {"traces": self.traced()}


def _summary(row: dict[str, float]) -> dict[str, float]:
    return {key: row[key] for key in SUMMARY}


def _scored(
    classes: list[str], tallies: Tallies, rules: TrackingProtocol
) -> tuple[dict[str, dict[str, float]], Scores]:
    """Give the metrics of each class, and those of all together."""
    scores = scores_of(tallies, is_pooled=True)
    overall = scores.over_classes([0, len(scores.values)], averages_all=rules.averages_all)
    return dict(zip(classes, scores.rows(), strict=False)), overall


def _by_group(
    classes: list[str], tallies: Tallies, rules: TrackingProtocol
) -> dict[str, dict[str, float]] | None:
    """Pool the classes of each group, as the sequences of a class are pooled."""
    if not classes or not (groups := dict(rules.groups)):
        return None
    pooled = tallies.pooled([np.array(list(map(classes.index, own))) for own in groups.values()])
    return dict(zip(groups, scores_of(pooled, is_pooled=True).rows(), strict=True))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrackingResult(Result):
    """The scores of a tracker. Its tables are "classes", "sequences", "thresholds" and "switches".

    Attributes
    ----------
    per_sequence
        For each sequence, the metrics of `summary`.
    per_threshold
        For each of the 19 IoU thresholds, HOTA and its parts.
    per_group
        Under "bdd100k", the metrics of "human", "vehicle", "bike" and "all", in which each box
        weighs the same. They are also the table "groups". Under other protocols it is None.
    """

    task = "tracking"
    _METRICS = (
        declare(SCORE, "HOTA DetA AssA LocA DetRe DetPr AssRe AssPr OWTA")
        | declare(SCORE, "MOTP IDF1 IDP IDR recall precision")
        | declare(OPEN_SCORE, "MOTA MODA sMOTA")
        | declare(MISTAKES, "IDSW Frag ML IDFP IDFN")
        | declare(SUCCESSES, "MT IDTP")
        | declare(COUNT, "PT gt_count pred_count gt_tracks pred_tracks")
        | OUTCOMES
    )
    # A lone sequence may be named for its file of predictions.
    _OF_MODEL = frozenset({"sequences"})

    per_sequence: dict[str, dict[str, float]]
    per_threshold: dict[float, dict[str, float]]
    per_group: dict[str, dict[str, float]] | None = None
    # What the title calls the protocol.
    _rules: str
    # With all the metrics that `per_class` has.
    _sequences: dict[str, dict[str, float]]
    # The values of `SWITCH_COLUMNS`.
    _switches: tuple[Switch, ...]
    _history: History | None = None

    def _unit(self) -> str:
        return "sequence"

    def _unit_scores(self) -> dict[str, Array]:
        return {key: np.array([row[key] for row in self._sequences.values()]) for key in SUMMARY}

    def _title(self) -> str:
        boxes, tracks = (
            int(sum(row[key] for row in self.per_class.values()))
            for key in ("gt_count", "gt_tracks")
        )
        return (
            f"Tracking, {self._rules}: {counted(len(self.per_sequence), 'sequence')}, "
            f"{counted(boxes, 'ground-truth box')} in {counted(tracks, 'track')}"
        )

    def _text(self, per_class: bool) -> str:
        # These benchmarks rank by class.
        return super()._text(per_class or bool(PROTOCOLS[self.settings["protocol"]].named))

    def _details(self) -> dict[str, object]:
        groups = {"per_group": self.per_group} if self.per_group else {}
        return {"per_sequence": self.per_sequence, "per_threshold": self.per_threshold, **groups}

    def _class_rows(self) -> list[list[Any]]:
        return _shown(super()._class_rows())

    def _tables(self) -> list[Table]:
        tables = []
        for title, unit, scores in (
            ("Groups of classes", "group", self.per_group or {}),
            ("Sequences", "sequence", self._sequences),
        ):
            if len(scores) > 1:
                (_, *header), *body = _shown(class_rows(scores))
                tables.append(Table(title, [[unit, *header], *body]))
        tracks = Counter((row[0], row[1], row[3]) for row in self._switches)
        if worst := tracks.most_common(_MOST_TRACKS):
            rows: list[list[object]] = [["sequence", "class", "gt_id", "IDSW"]]
            rows += ([*track, count] for track, count in worst)
            cut = f": {len(worst)} of {len(tracks):,}" if len(worst) < len(tracks) else ""
            tables.append(Table(_WORST_TRACKS + cut, rows))
        return tables

    def _page(self, threads: int) -> Page:
        page = super()._page(threads)
        if page.explorer is None:
            return page
        # The explorer lists them all.
        tables = [one for one in page.tables if not one.caption.startswith(_WORST_TRACKS)]
        return page._replace(tables=tables)

    def _explorer(self) -> "Explorer":
        from cveval.tracking.explorer import with_groups, with_tracks

        # MOTChallenge's tree has the frames beside the ground truth.
        explorer = super()._explorer()._replace(folder=(self._files or {}).get("ground truth"))
        traces = self._history.traced() if self._history else None
        groups = dict(PROTOCOLS[self.settings["protocol"]].groups)
        return with_groups(with_tracks(explorer, self._switches, traces), groups)

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        groups = self.per_group
        return super()._table_makers() | {
            **({"groups": lambda: as_columns("group", groups)} if groups else {}),
            "sequences": lambda: as_columns("sequence", self._sequences),
            "thresholds": self._threshold_table,
            "switches": self._switch_table,
        }

    def _threshold_table(self) -> Columns:
        rows = {str(iou): row for iou, row in self.per_threshold.items()}
        return as_columns("iou", rows) | {"iou": np.array(list(self.per_threshold))}

    def _switch_table(self) -> Columns:
        table: Columns = {}
        for index, name in enumerate(SWITCH_COLUMNS):
            column = table[name] = [row[index] for row in self._switches]
            if index >= 2 and all(type(one) is int and -(2**63) <= one < 2**63 for one in column):
                table[name] = np.array(column, np.int64)
        return table

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.drawing.charts import BarChart, CurveChart

        table = {name: np.asarray(column) for name, column in self._threshold_table().items()}
        curves = {name: (table["iou"], table[name]) for name in ("HOTA", "DetA", "AssA", "LocA")}
        note = "The summary has the mean of each curve."
        ranked = sorted(self.per_sequence, key=lambda name: -self.per_sequence[name]["HOTA"])
        order, half = "Best first.", _MOST_BARS // 2
        if len(ranked) > _MOST_BARS:
            order = f"The {half} best and the {half} worst of {len(ranked):,} sequences."
            ranked = ranked[:half] + ranked[-half:]
        bars = {name: self.per_sequence[name]["HOTA"] for name in ranked}
        charts: dict[str, Chart] = {
            "hota": CurveChart(
                "HOTA by threshold", note, ("IoU threshold", "score"), curves, of="metric"
            ),
            "sequences": BarChart("HOTA by sequence", order, "HOTA", bars, of="sequence"),
        }
        # A chart without values is left out, and one bar would only repeat the summary.
        return (
            super()._charts()
            | charts
            | ({"classes": BarChart("", "", "", {})} if len(self.per_class) < 2 else {})
        )


def _shown(rows: list[list[Any]]) -> list[list[Any]]:
    columns = [0, *(rows[0].index(key) for key in _SHOWN if key in rows[0])]
    return [[row[at] for at in columns] for row in rows]


def build_result(
    videos: Sequence[Video],
    parts: Sequence[MatchedPart],
    history: History,
    rules: TrackingProtocol,
    warnings: list[str],
) -> TrackingResult:
    """Score the videos, of which each has one of the matched parts."""
    labels = dict(
        sorted({rank: name for part in parts for rank, name in part.labels.items()}.items())
    )
    matched = MatchedSequences(
        [video.name for video in videos],
        list(labels.values()),
        np.cumsum([0, *(len(part.labels) for part in parts)]),
        np.searchsorted(list(labels), [rank for part in parts for rank in part.labels]),
        Tallies.joined([part.tallies for part in parts] or [NO_BOXES]),
        rules.name,
    )
    by_sequence = scores_of(matched.tallies, is_pooled=False).over_classes(matched.offsets.tolist())
    rows = dict(zip(matched.names, by_sequence.rows(), strict=True))
    pooled = matched.by_class(np.arange(len(videos)))
    classes, scores = _scored(*pooled, rules)
    (overall,), absent = (
        scores.rows(),
        [name for name, row in classes.items() if not row["gt_count"]],
    )
    if rules.named:
        if absent and (rules.averages_all or not overall["gt_count"]):
            warnings.append(
                f"The ground truth has no {some(absent, 8)} that counts under {rules.name}. Each "
                "scores 0 in the mean over the classes, as in TrackEval."
            )
    elif not overall["gt_count"]:
        warnings.append(
            f"The ground truth has no box that counts under {rules.name}. A box counts if its "
            f"seventh column is not 0{', and its eighth is 1' if rules.distractors else ''}."
        )
    return TrackingResult(
        summary=_summary(overall),
        per_class=classes,
        settings={"protocol": rules.name, "sequences": list(rows)},
        warnings=tuple(warnings),
        per_sequence={name: _summary(row) for name, row in rows.items()},
        per_threshold=scores.per_threshold(),
        per_group=_by_group(*pooled, rules),
        _rules=rules.label,
        _sequences=rows,
        _switches=tuple(switch for part in parts for switch in part.switches),
        _history=history,
        _parts=matched,
        _digests=np.array([[video.gt.digest()] * 2 for video in videos], np.uint64).reshape(-1, 2),
    )
