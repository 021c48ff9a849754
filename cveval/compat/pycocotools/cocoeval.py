"""`pycocotools.cocoeval`."""

import copy
import datetime
import time
from collections import defaultdict
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.base.gc_pause import collector_paused
from cveval.base.threads import thread_count
from cveval.compat.pycocotools import mask as maskUtils
from cveval.compat.pycocotools.coco import is_original
from cveval.compat.pycocotools.one_cell import best_first, evaluate_cell, oks_matrix
from cveval.compat.pycocotools.sides import (
    Deferred,
    Rows,
    mark_last_range,
    prepared_cells,
    prepared_rows,
    row_columns,
    stored_columns,
)
from cveval.compat.shared.columns import python_ids
from cveval.compat.shared.params import Params, categories_of, protocol_of, snapshot
from cveval.compat.shared.run import Run
from cveval.compat.shared.steps import NATIVE, PrintedSteps
from cveval.compat.shared.stored import untouched
from cveval.compat.shared.summary import print_summary
from cveval.detection.prepare import complete
from cveval.errors import InputError, warn

__all__ = ["COCOeval", "Params", "copy", "datetime", "defaultdict", "maskUtils", "np", "time"]

_CELL_METHODS = ("computeIoU", "computeOks", "evaluateImg")
# The images and the classes that the parameters ask for.
_Catalogs: TypeAlias = tuple[Catalog, Catalog]


class COCOeval(PrintedSteps):
    """Evaluates detections as pycocotools does.

    `evaluate` runs on the engine unless a per-cell method is overridden. `ious`, `evalImgs`,
    `_gts` and `_dts` are made when first read; once read or assigned, they are what counts.
    """

    def __init__(self, cocoGt: Any = None, cocoDt: Any = None, iouType: str = "segm") -> None:
        if not iouType:
            print("iouType not specified. use default iouType segm")
        super().__init__(cocoGt, cocoDt, Params(iouType=iouType))
        self.evalImgs: Any = defaultdict(list)
        self._gts: Any = defaultdict(list)
        self._dts: Any = defaultdict(list)
        self.ious: Any = {}

    def __getattr__(self, name: str) -> Any:
        make = vars(self).get("_makers", {}).get(name)
        if make is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        vars(self)[name] = make()
        return vars(self)[name]

    def _prepare(self) -> None:
        self._gts = prepared_cells(self.cocoGt, self.params, is_gt=True)
        self._dts = prepared_cells(self.cocoDt, self.params, is_gt=False)
        self.evalImgs, self.eval = defaultdict(list), {}

    @collector_paused()
    def evaluate(self) -> None:
        """Match the detections of every image and category."""
        started = time.time()
        self._begin_evaluating()
        before = vars(self).get("_run")
        self._run = self._run_engine()
        if self._run is None:
            self._evaluate_cells()
        else:
            # An evaluator that moves on to other images is in a batch loop.
            in_loop = before is not None and before.params.imgIds != self._run.params.imgIds
            self._make_later(ious=self._run.ious, evalImgs=partial(self._run.eval_imgs, in_loop))
        self._paramsEval = snapshot(self.params)
        print(f"DONE (t={time.time() - started:0.2f}s).")

    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        """The IoU of a cell's predictions, best first, with its ground truth, or else []."""
        preds, gts = self._members(imgId, catId)
        if not preds and not gts:
            return []
        key = {"segm": "segmentation", "bbox": "bbox"}.get(self.params.iouType)
        if key is None:
            raise Exception("unknown iouType for iou computation")
        crowd = [int(gt["iscrowd"]) for gt in gts]
        if not preds or not gts:
            return []
        shapes = [pred[key] for pred in best_first(preds, self.params.maxDets[-1])]
        return maskUtils.iou(shapes, [gt[key] for gt in gts], crowd)

    def computeOks(self, imgId: Any, catId: Any) -> Any:
        """Like `computeIoU`, for keypoints."""
        preds, gts = self._dts[imgId, catId], self._gts[imgId, catId]
        if not preds or not gts:
            return []
        best = best_first(preds, self.params.maxDets[-1])
        return oks_matrix(best, gts, self.params.kpt_oks_sigmas)

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> Any:
        """One entry of `evalImgs`, from `ious`; None if the cell is empty."""
        preds, gts = self._members(imgId, catId)
        if not preds and not gts:
            return None
        ious, thresholds = self.ious[imgId, catId], self.params.iouThrs
        entry = {"image_id": imgId, "category_id": catId, "aRng": aRng, "maxDet": maxDet}
        return entry | evaluate_cell(preds, gts, ious, thresholds, aRng, maxDet)

    def summarize(self) -> None:
        """Print the summary, and keep its values in `stats`."""
        if not self.eval:
            raise Exception("Please run accumulate() first")
        self.stats = print_summary(self.eval, self.params)
        cap = 20 if self.params.iouType == "keypoints" else 100
        if cap not in self.params.maxDets:
            warn([f"maxDets lacks {cap}, so AP is -1, as in pycocotools. {NATIVE}"])

    def _members(self, image: Any, category: Any) -> tuple[list[Any], list[Any]]:
        """The predictions and the ground truth of a cell."""
        if self.params.useCats:
            return self._dts[image, category], self._gts[image, category]
        preds, gts = (
            [member for pooled in self.params.catIds for member in cells[image, pooled]]
            for cells in (self._dts, self._gts)
        )
        return preds, gts

    def _make_later(self, **makers: Any) -> None:
        self._makers = vars(self).get("_makers", {}) | makers
        for name in makers:
            vars(self).pop(name, None)

    def _evaluate_cells(self) -> None:
        params, categories = self.params, categories_of(self.params)
        compare = self.computeOks if params.iouType == "keypoints" else self.computeIoU
        self.ious = {(i, c): compare(i, c) for i in params.imgIds for c in categories}
        self.evalImgs = [
            self.evaluateImg(image, category, ends, params.maxDets[-1])
            for category in categories
            for ends in params.areaRng
            for image in params.imgIds
        ]

    def _run_engine(self) -> Run | None:
        """Prepare both sides and match them. None leaves them prepared, but not matched."""
        if is_original(self, "_prepare", *_CELL_METHODS, methods=_METHODS) and _suits(self.params):
            params = snapshot(self.params)
            catalogs = _catalogs(params)
            sides = [self._prepare_side(params, catalogs, is_gt) for is_gt in (True, False)]
            self.eval = {}
        else:
            self._prepare()
            params, sides = snapshot(self.params), [None, None]
        _warn_of_id_faults(self.cocoGt, sides[0], vars(self).get("_gts", {}))
        if not (is_original(self, *_CELL_METHODS, methods=_METHODS) and _suits(params)):
            return None
        try:
            gt = sides[0] or _columns(Rows.of_cells(self._gts), params, _catalogs(params), True)
            pred = sides[1] or _columns(Rows.of_cells(self._dts), params, _catalogs(params), False)
            run = Run(gt, pred, params)
        except InputError:
            return None
        mark_last_range(vars(self).get("_gts", {}), params)
        return run

    def _prepare_side(self, params: Any, catalogs: _Catalogs, is_gt: bool) -> Annotations | None:
        """Half of `_prepare`. A side that is still stored stays so, and gives its columns."""
        coco, name = (self.cocoGt, "_gts") if is_gt else (self.cocoDt, "_dts")
        side = stored_columns(coco, params.iouType, *catalogs, bool(params.useCats))
        if side is not None and (side.score is None) == is_gt:
            try:
                side = complete(side, protocol_of(params), thread_count(None))
            except InputError:
                pass
            else:
                self._make_later(**{name: partial(Deferred(coco, params, is_gt).cells, coco)})
                return side
        if is_gt:
            self._gts = prepared_cells(coco, params, is_gt)
            return None
        # Predictions are many, and few callers look at their cells.
        rows = prepared_rows(coco, params, is_gt)
        self._make_later(_dts=rows.cells)
        try:
            return _columns(rows, params, catalogs, is_gt)
        except InputError:
            return None


_METHODS = dict(vars(COCOeval))


def _columns(rows: Rows, params: Any, catalogs: _Catalogs, is_gt: bool) -> Annotations:
    side = row_columns(rows, params.iouType, is_gt, *catalogs)
    return complete(side, protocol_of(params), thread_count(None))


def _catalogs(params: Any) -> _Catalogs:
    return Catalog(np.array(params.imgIds).tolist()), Catalog(python_ids(params.catIds))


def _suits(params: Any) -> bool:
    """Whether the engine means by these parameters what pycocotools' loops do."""
    lists = (params.imgIds, params.catIds, params.iouThrs, params.areaRng, params.maxDets)
    known = params.iouType in ("bbox", "segm") or (params.iouType == "keypoints" and params.useCats)
    distinct = all(len(set(ids)) == len(ids) for ids in lists[:2])
    return bool(known) and all(map(len, lists)) and distinct and params.maxDets[0] >= 0


def _warn_of_id_faults(coco: Any, side: Annotations | None, cells: Any) -> None:
    ids: Any = [gt["id"] for gts in cells.values() for gt in gts] if side is None else side.ids
    if 0 in ids:
        warn([f"A true positive on annotation id 0 is lost, as in pycocotools. {NATIVE}"])
    stored = untouched(coco)
    if (stored is None or stored.last_with_id is not None) and len(set(ids)) < len(ids):
        warn([f"Of annotations with one id, the last stands for all, as in pycocotools. {NATIVE}"])
