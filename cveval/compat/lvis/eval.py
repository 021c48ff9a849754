"""`lvis.eval`."""

import logging
import operator
import os
from collections import OrderedDict
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.base.gc_pause import collector_paused
from cveval.compat.lvis.results import LVISResults, as_lvis
from cveval.compat.shared import columns
from cveval.compat.shared import params as coco_params
from cveval.compat.shared.curves import entry_curves, table_curves
from cveval.compat.shared.run import Run
from cveval.compat.shared.steps import (
    NATIVE,
    ThreeSteps,
    as_eval,
    warn_of_id_zero,
)
from cveval.compat.shared.stored import untouched
from cveval.compat.shared.summary import caption, frequency_groups, line_value
from cveval.detection.protocols import NO_CAP, Protocol
from cveval.errors import warn

_STEPS = (
    "_prepare",
    "_to_mask",
    "_prepare_freq_group",
    "_get_gt_dt",
    "compute_iou",
    "evaluate_img",
)
_SIZES = ("small", "medium", "large")
_ENTRY_KEYS = {"image_id": "image_id", "category_id": "category_id", "aRng": "area_rng"} | {
    key: f"{key[:2]}_{key[2:].lower()}"
    for key in ("dtIds", "gtIds", "dtMatches", "gtMatches", "dtScores", "gtIgnore", "dtIgnore")
}


class Params:
    """What is evaluated. `max_dets` only names the metrics: `LVISResults` applies the cap."""

    img_ids: Any
    cat_ids: Any
    rec_thrs: Any

    def __init__(self, iou_type: str) -> None:
        usual = vars(coco_params.Params("bbox"))
        vars(self).update({a: usual[b] for a, b in coco_params.SNAKE_NAMES.items() if b in usual})
        self.max_dets, self.img_count_lbl, self.iou_type = 300, ["r", "c", "f"], iou_type


class LVISEval(ThreeSteps):
    """Evaluates detections as lvis does. `ious` and `eval_imgs` are made when first read."""

    logger = logging.getLogger("lvis.eval")

    def __init__(self, lvis_gt: Any, lvis_dt: Any, iou_type: str = "segm") -> None:
        if iou_type not in ("bbox", "segm"):
            raise ValueError(f"iou_type: {iou_type} is not supported.")
        self.lvis_gt = as_lvis(lvis_gt)
        if isinstance(lvis_dt, str | os.PathLike | list):
            lvis_dt = LVISResults(self.lvis_gt, lvis_dt)
        if not isinstance(lvis_dt, LVISResults):
            raise TypeError(f"lvis_dt must be LVISResults, a path or a list, not {type(lvis_dt)}.")
        self.lvis_dt, self.params = lvis_dt, Params(iou_type)
        self.params.img_ids = sorted(self.lvis_gt.get_img_ids())
        self.params.cat_ids = sorted(self.lvis_gt.get_cat_ids())
        self.eval: dict[str, Any] = {}
        self.results: OrderedDict[str, float] = OrderedDict()

    @cached_property
    def eval_imgs(self) -> list[Any]:
        return [] if self._run is None else _renamed(self._run.eval_imgs(), _ENTRY_KEYS)

    @collector_paused()
    def evaluate(self) -> None:
        """Match the predictions of every image and category."""
        self._refuse_overrides("lvis", _STEPS)
        self.logger.info("Running per image evaluation.")
        self.params.img_ids = list(np.unique(self.params.img_ids))
        params = self._as_coco()
        protocol = coco_params.protocol_of(params)
        catalogs = columns.catalogs(self.lvis_gt, params.imgIds, params.catIds)
        gt = self._ground_truth(protocol, *catalogs)
        pred = columns.side_columns(self.lvis_dt, False, protocol, *catalogs)
        # lvis knows no crowds, and never sees an object without area.
        gt = replace(gt, crowd=np.zeros(len(gt), bool))
        pred = columns.federated(gt, pred.without(pred.area <= 0))
        warn_of_id_zero(gt, "lvis")
        letters = self.params.img_count_lbl
        self.freq_groups = frequency_groups(self.lvis_gt, params.catIds, letters)
        self._keep(Run(gt, pred, params), "eval_imgs")

    def accumulate(self) -> None:
        """Fill `eval` with the precision and recall over all images. They have no axis for caps."""
        self.logger.info("Accumulating evaluation results.")
        params, run = self._as_coco(), self._run
        if run is not None and "eval_imgs" not in vars(self) and run.covers(params):
            curves = table_curves(run.table, len(run.categories), run.protocol)
        elif self.eval_imgs:
            params.catIds = coco_params.categories_of(params)
            entries = _renamed(self.eval_imgs, {name: key for key, name in _ENTRY_KEYS.items()})
            curves = entry_curves(entries, params, params)
        else:
            raise RuntimeError("Please run evaluate() first.")
        own = {name: curves[name][..., 0] for name in ("precision", "recall")}
        self.eval = as_eval(own, self.params)

    def summarize(self) -> None:
        """Fill `results`."""
        if not self.eval:
            raise RuntimeError("Please run accumulate() first.")
        for name, (kind, threshold, area, group) in self._lines().items():
            self.results[name] = self._summarize(
                kind, iou_thr=threshold, area_rng=area, freq_group_idx=group
            )

    def _ground_truth(self, protocol: Protocol, images: Catalog, classes: Catalog) -> Annotations:
        """Choose the annotations that have an area, and then look each up by id, as lvis does."""
        if (stored := untouched(self.lvis_gt)) is not None and stored.last_with_id is None:
            gt = columns.side_columns(self.lvis_gt, True, protocol, images, classes)
            return gt.without(gt.area <= 0)
        chosen = [
            row
            for row in columns.dicts_of(self.lvis_gt, images)
            if row["category_id"] in classes.positions and row.get("area", 1) > 0
        ]
        rows = self.lvis_gt.load_anns([row["id"] for row in chosen])
        if any(map(operator.is_not, rows, chosen)):
            text = "Of annotations that share an id, the last stands for all, as in lvis."
            warn([f"{text} {NATIVE}"])
        rows = [row for row in rows if row["image_id"] in images.positions]
        return columns.dict_columns(rows, True, protocol, images, classes)

    def _summarize(
        self,
        summary_type: str,
        iou_thr: float | None = None,
        area_rng: str = "all",
        freq_group_idx: int | None = None,
    ) -> float:
        params, classes = self._as_coco(), None
        if summary_type == "ap" and freq_group_idx is not None:
            classes = self.freq_groups[freq_group_idx] if params.useCats else []
        curves = {name: self.eval[name][..., None] for name in ("precision", "recall")}
        return line_value(
            curves, params, (summary_type == "ap", iou_thr, area_rng, NO_CAP), classes
        )

    def print_results(self) -> None:
        params, cap = self._as_coco(), self.params.max_dets
        for name, (kind, threshold, area, group) in self._lines().items():
            if name in self.results:
                line = kind == "ap", threshold, area if area == "all" else area[0], cap
                classes = "all" if group is None else "rcf"[group]
                print(f"{caption(params, line, f'catIds={classes:>3s}')}{self.results[name]:0.3f}")

    def get_results(self) -> OrderedDict[str, float]:
        if not self.results:
            self.logger.warning("results is empty. Call run().")
        return self.results

    def _lines(self) -> dict[str, tuple[str, float | None, str, int | None]]:
        """Give the arguments of `_summarize` for each metric, by its name."""
        cap, thresholds = self.params.max_dets, {"AP": None, "AP50": 0.5, "AP75": 0.75}
        return {
            **{name: ("ap", threshold, "all", None) for name, threshold in thresholds.items()},
            **{f"AP{size[0]}": ("ap", None, size, None) for size in _SIZES},
            **{f"AP{letter}": ("ap", None, "all", group) for group, letter in enumerate("rcf")},
            f"AR@{cap}": ("ar", None, "all", None),
            **{f"AR{size[0]}@{cap}": ("ar", None, size, None) for size in _SIZES},
        }

    def _as_coco(self) -> coco_params.Params:
        params = coco_params.Params("bbox")
        for own, name in coco_params.SNAKE_NAMES.items():
            setattr(params, name, getattr(self.params, own))
        params.maxDets = [NO_CAP]
        return coco_params.snapshot(params)


@collector_paused()
def _renamed(entries: Any, names: dict[str, str]) -> list[Any]:
    return [
        entry and {names[key]: entry[key] for key in names if key in entry} for entry in entries
    ]
