"""The result of `evaluate_tracking`, with its tables and plots."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.base.metrics import (
    COUNT,
    MISTAKES,
    OPEN_SCORE,
    OUTCOMES,
    SCORE,
    SUCCESSES,
    declare,
)
from cveval.results.result import Result
from cveval.results.tables import Columns, Table, as_columns

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart

SWITCH_COLUMNS = ("sequence", "class", "frame", "gt_id", "previous_pred_id", "pred_id")
# The columns that are printed, of a class or of a sequence.
_SHOWN = ("HOTA", "DetA", "AssA", "LocA", "MOTA", "IDF1", "IDSW", "FP", "FN")
_MOST_BARS, _MOST_TRACKS = 20, 5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrackingResult(Result):
    """The scores of a tracker. Its tables are "classes", "sequences", "thresholds" and "switches".

    Attributes
    ----------
    per_sequence
        For each sequence, the figures of `summary`.
    per_threshold
        For each of the 19 IoU thresholds, HOTA and its parts.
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

    per_sequence: dict[str, dict[str, float]]
    per_threshold: dict[float, dict[str, float]]
    # What the title calls the protocol.
    _rules: str
    # With all the figures that `per_class` has.
    _sequences: dict[str, dict[str, float]]
    # The values of `SWITCH_COLUMNS`.
    _switches: tuple[tuple[str, str, int, int, int, int], ...]

    def _title(self) -> str:
        count = len(self.per_sequence)
        boxes, tracks = (
            sum(row[key] for row in self.per_class.values()) for key in ("gt_count", "gt_tracks")
        )
        return (
            f"Tracking, {self._rules}: {count:,} sequence{'s' * (count != 1)}, {boxes:,} "
            f"ground-truth box{'es' * (boxes != 1)} in {tracks:,} track{'s' * (tracks != 1)}"
        )

    def _details(self) -> dict[str, object]:
        return {"per_sequence": self.per_sequence, "per_threshold": self.per_threshold}

    def _class_rows(self) -> list[list[Any]]:
        return _shown("class", self.per_class)

    def _tables(self) -> list[Table]:
        tables = [Table("Sequences", _shown("sequence", self._sequences))] * (
            len(self._sequences) > 1
        )
        tracks = Counter((row[0], row[1], row[3]) for row in self._switches)
        if worst := tracks.most_common(_MOST_TRACKS):
            rows: list[list[object]] = [["sequence", "class", "gt_id", "IDSW"]]
            rows += ([*track, count] for track, count in worst)
            tables.append(Table("The ground-truth tracks with the most identity switches", rows))
        return tables

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        return super()._table_makers() | {
            "sequences": lambda: as_columns("sequence", self._sequences),
            "thresholds": self._threshold_table,
            "switches": self._switch_table,
        }

    def _threshold_table(self) -> Columns:
        rows = {str(iou): row for iou, row in self.per_threshold.items()}
        return as_columns("iou", rows) | {"iou": np.array(list(self.per_threshold))}

    def _switch_table(self) -> Columns:
        table: Columns = {}
        for place, name in enumerate(SWITCH_COLUMNS):
            column = table[name] = [row[place] for row in self._switches]
            if place >= 2 and all(-(2**63) <= int(number) < 2**63 for number in column):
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
            "sequences": BarChart("HOTA by sequence", order, "HOTA", bars),
        }
        # A chart without values is left out, and one bar would only repeat the summary.
        return (
            super()._charts()
            | charts
            | ({"classes": BarChart("", "", "", {})} if len(self.per_class) < 2 else {})
        )


def _shown(key: str, rows: Mapping[str, Mapping[str, float]]) -> list[list[Any]]:
    return [[key, *_SHOWN], *([name, *map(row.get, _SHOWN)] for name, row in rows.items())]
