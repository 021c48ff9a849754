"""The result of 3D detection."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.metrics import COUNT, ERROR, ERROR_RATE, MISTAKES, OUTCOMES, SCORE, Metric, declare
from cveval.base.text import counted
from cveval.detection3d.frames import IGNORED, Frames
from cveval.detection3d.objects import BANDS, Objects
from cveval.detection3d.protocols import PROTOCOLS, Options, Protocol, Scores
from cveval.errors import InputError
from cveval.results.result import Rescorer, Result
from cveval.results.tables import Columns, Table, rows_by_name

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart
    from cveval.drawing.explorer import Explorer


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Detection3DResult(Result):
    """The scores of 3D detection, by the rules that `settings["protocol"]` names.

    Beside "classes", `table` offers "frames" (for nuScenes, "samples"), "objects" and "distances".
    """

    task = "detection3d"
    _METRICS = {  # noqa: RUF012
        **declare(SCORE, "mAP_3d mAP_bev mAP_bbox NDS mAP AP"),
        **{
            f"{kind}_{level}": SCORE
            for kind in ("3d", "bev", "bbox", "aos")
            for level in ("easy", "moderate", "hard")
        },
        **declare(ERROR._replace(unit="m"), "mATE ATE"),
        **declare(ERROR._replace(unit="m/s"), "mAVE AVE"),
        **declare(Metric("lower", (0.0, math.pi), "rad"), "mAOE AOE"),
        **declare(ERROR_RATE, "mASE ASE mAAE AAE"),
        **OUTCOMES,
        "errors": MISTAKES,
        "gt": COUNT,
    }

    _options: Options
    _frames: Frames
    _scores: Scores
    _remarks: tuple[str, ...]

    @classmethod
    def of(cls, options: Options, frames: Frames) -> "Detection3DResult":
        protocol = PROTOCOLS[frames.protocol]
        scores = protocol.scorer(options, frames)(np.arange(len(frames.names)))
        settings, warnings, notes = protocol.review(options, frames, scores)
        return cls(
            summary=scores.summary,
            per_class=rows_by_name(protocol.classes(options), scores.columns),
            settings={"protocol": frames.protocol, **settings},
            warnings=tuple(warnings),
            _digests=np.stack([frames.columns["digest"]] * 2, 1),
            _options=options,
            _frames=frames,
            _scores=scores,
            _remarks=tuple(notes),
        )

    @property
    def score_threshold(self) -> float:
        """The score from which predictions count in the tables of frames and of distances.

        It is the one that gives the highest F1 over all classes. No official metric depends on it.
        """
        return self._objects.threshold

    def metrics_summary(self) -> dict[str, Any]:
        """Give what the devkit of nuScenes writes to metrics_summary.json, without its run time."""
        if (summary := self._details().get("metrics_summary")) is None:
            raise InputError("Only nuScenes has a metrics summary. Use --json (to_dict).")
        return dict(summary)

    @property
    def _protocol(self) -> Protocol:
        return PROTOCOLS[self._frames.protocol]

    @cached_property
    def _objects(self) -> Objects:
        return Objects(self._frames, list(self.per_class))

    def _unit(self) -> str:
        return self._protocol.unit

    @cached_property
    def _units(self) -> Catalog:
        scenes = [{"scene": scene} for scene in self._frames.scenes if scene]
        return Catalog([*self._frames.names], entries=scenes or None)

    def _has_units(self) -> bool:
        return True

    def _rescorer(self) -> Rescorer:
        score = self._protocol.scorer(self._options, self._frames)
        return lambda chosen: score(chosen)[:2]

    def _unit_scores(self) -> dict[str, Array]:
        return self._objects.by_frame()

    def _ranking_metric(self) -> str:
        return "errors"

    def _title(self) -> str:
        frames, points = self._frames, self.settings.get("recall_points")
        rules = self._protocol.title + (f" at {points} recall points" if points else "")
        objects = int((frames.gt.columns["outcome"] != IGNORED).sum())
        return (
            f"3D detection, {rules}: {counted(len(frames.names), self._unit())}, "
            f"{counted(objects, 'object')}, {counted(int(frames.pred.offsets[-1]), 'prediction')}"
        )

    def _details(self) -> dict[str, Any]:
        return self._protocol.details(self._options, self._frames, self._scores)

    def _notes(self) -> tuple[str, ...]:
        return self._remarks

    def _tables(self) -> list[Table]:
        columns = self._objects.by_distance()
        cells = zip(columns["class"], columns["distance"], strict=True)
        values = dict(zip(cells, np.asarray(columns["AP"]).tolist(), strict=True))
        bands = [band for band in BANDS if band in columns["distance"]]
        rows = [
            [name, *(values.get((name, band), math.nan) for band in bands)]
            for name in dict.fromkeys(columns["class"])
        ]
        caption = f"Uninterpolated AP by distance, matched by {self._protocol.matched_by}"
        return [Table(caption, [["class", *bands], *rows]), *self._worst_tables()] if rows else []

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        return super()._table_makers() | {
            "objects": lambda: self._objects.table(self._unit()),
            "distances": lambda: self._objects.by_distance(),
        }

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.drawing.charts import CurveChart, largest_first

        objects, own = self._objects, dict(zip(self.per_class, self._scores.precision, strict=True))
        sizes = np.bincount(objects.gt["label"][objects.counts], minlength=len(objects.classes))
        curves = {
            name: (np.linspace(0, 1, len(own[name])), own[name])
            for name in largest_first(dict(zip(objects.classes, sizes.tolist(), strict=True)))
            if not np.isnan(own[name]).all()
        }
        note = f"Matched by {self._protocol.matched_by}."
        axes = "recall", "precision"
        chart = CurveChart("Precision and recall", note, axes, curves, of="class's curve")
        return super()._charts() | ({"precision_recall": chart} if curves else {})

    def _explorer(self) -> "Explorer":
        from cveval.detection3d.explorer import with_objects

        return with_objects(super()._explorer(), self._objects, self._protocol.matched_by)
