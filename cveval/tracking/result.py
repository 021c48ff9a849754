"""The result of `evaluate_tracking`, with its tables and plots."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.annotations.columns import Catalog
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
from cveval.tracking.matching import MatchedPart
from cveval.tracking.parts import Part, Video
from cveval.tracking.protocols import PROTOCOLS, TrackingProtocol
from cveval.tracking.scores import (
    NO_BOXES,
    SUMMARY,
    THRESHOLDS,
    ClassMetrics,
    Tallies,
    Tally,
    metrics_of,
    over_classes,
)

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

    def by_class(self, chosen: Array) -> dict[str, Tally]:
        """Pool the chosen sequences, for each class that is in them."""
        starts, sizes = self.offsets[chosen], self.offsets[chosen + 1] - self.offsets[chosen]
        rows = np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)
        rows = rows[self.label[rows].argsort(kind="stable")]
        labels, firsts = np.unique(self.label[rows], return_index=True)
        return {
            self.classes[label]: self.tallies.pooled(own)
            for label, own in zip(labels, np.split(rows, firsts[1:]), strict=True)
        }

    def score(self, chosen: Array) -> Result:
        classes, rules = _scored(self.by_class(chosen)), PROTOCOLS[self.protocol]
        overall = over_classes(list(classes.values()), averages_all=rules.averages_all).metrics
        # Scored alone, these sequences would not list a class that is only predicted in them.
        rows = {
            name: one.metrics
            for name, one in classes.items()
            if one.metrics["gt_count"] or len(self.classes) == 1 or rules.named
        }
        return Result(summary={key: overall[key] for key in SUMMARY}, per_class=rows, settings={})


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


def _scored(tallies: dict[str, Tally]) -> dict[str, ClassMetrics]:
    return {name: metrics_of(tally, is_pooled=True) for name, tally in tallies.items()}


def _by_group(classes: dict[str, Tally], rules: TrackingProtocol) -> dict[str, dict[str, float]]:
    """Pool the classes of each group, as the sequences of a class are pooled."""
    pooled = {
        name: Tallies.of([classes[one] for one in members]).pooled(np.arange(len(members)))
        for name, members in (rules.groups if classes else ())
    }
    return {name: one.metrics for name, one in _scored(pooled).items()}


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
    _switches: tuple[tuple[str, str, int, int, int, int], ...]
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
        from cveval.tracking.explorer import with_tracks

        # MOTChallenge's tree has the frames beside the ground truth.
        explorer = super()._explorer()._replace(folder=self._sources().get("ground truth"))
        traces = self._history.traced() if self._history else None
        return with_tracks(explorer, self._switches, traces)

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
            "hota": CurveChart("HOTA by threshold", note, ("IoU threshold", "score"), curves),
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
    """Score the matched parts of the videos. The order of the parts is that of the classes."""
    of_video: dict[str, list[MatchedPart]] = {video.name: [] for video in videos}
    index: dict[str, int] = {}
    for part in parts:
        of_video[part.sequence].append(part)
        index.setdefault(part.label, len(index))
    parts = [part for own in of_video.values() for part in own]
    matched = MatchedSequences(
        list(of_video),
        list(index),
        np.cumsum([0, *map(len, of_video.values())]),
        np.array([index[part.label] for part in parts], np.int64),
        Tallies.of([part.tally for part in parts] or [NO_BOXES]),
        rules.name,
    )
    rows = {
        name: over_classes([metrics_of(part.tally, is_pooled=False) for part in own]).metrics
        for name, own in of_video.items()
    }
    tallies = matched.by_class(np.arange(len(videos))) if videos else {}
    classes, nothing = _scored(tallies), [metrics_of(NO_BOXES, is_pooled=True)]
    overall = over_classes(list(classes.values()) or nothing, averages_all=rules.averages_all)
    absent = [name for name, one in classes.items() if not one.metrics["gt_count"]]
    if rules.named:
        if absent and (rules.averages_all or not overall.metrics["gt_count"]):
            warnings.append(
                f"The ground truth has no {some(absent, 8)} that counts under {rules.name}. Each "
                "scores 0 in the mean over the classes, as in TrackEval."
            )
    elif not overall.metrics["gt_count"]:
        warnings.append(
            f"The ground truth has no box that counts under {rules.name}. A box counts if its "
            f"seventh column is not 0{', and its eighth is 1' if rules.distractors else ''}."
        )
    return TrackingResult(
        summary={key: overall.metrics[key] for key in SUMMARY},
        per_class={name: one.metrics for name, one in classes.items()},
        settings={"protocol": rules.name, "sequences": list(rows)},
        warnings=tuple(warnings),
        per_sequence={name: {key: row[key] for key in SUMMARY} for name, row in rows.items()},
        per_threshold={
            round(iou, 2): {name: float(curve[level]) for name, curve in overall.curves.items()}
            for level, iou in enumerate(THRESHOLDS.tolist())
        },
        per_group=_by_group(tallies, rules) or None,
        _rules=rules.label,
        _sequences=rows,
        _switches=tuple((p.sequence, p.label, *switch) for p in parts for switch in p.switches),
        _history=history,
        _parts=matched,
        _digests=np.array([[video.gt.digest()] * 2 for video in videos], np.uint64).reshape(-1, 2),
    )
