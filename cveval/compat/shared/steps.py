"""The steps that the evaluators of several drop-ins share."""

import datetime
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.compat.shared.curves import EvalArrays, entry_curves, table_curves
from cveval.compat.shared.run import Run
from cveval.errors import warn

NATIVE = "`cveval.evaluate_detections` gives the right value."
STEPS_OF_ONE_IMAGE = ("_prepare", "computeIoU", "computeOks", "evaluateImg")


class AlwaysOnEngine:
    """A base for the evaluators of pycocotools' relatives, which never loop over images."""

    _run: Run | None = None

    @cached_property
    def ious(self) -> dict[tuple[Any, Any], Any]:
        """The similarity matrix of every image and category, made when first read."""
        return {} if self._run is None else self._run.ious()

    def _refuse_overrides(self, package: str, steps: Sequence[str] = STEPS_OF_ONE_IMAGE) -> None:
        """Raise for a step that the engine never calls, which must not be skipped in silence."""
        for step in steps:
            if step in vars(self) or hasattr(type(self), step):
                raise NotImplementedError(
                    f"{type(self).__name__} overrides {step}, which cveval's drop-in for "
                    f"{package} never calls. Run this evaluation on the real {package}."
                )

    def _keep(self, run: Run, *made_later: str) -> None:
        """Keep a new run, and forget the attributes that were made from the one before."""
        self._run = run
        for name in ("ious", *made_later):
            vars(self).pop(name, None)


class ThreeSteps(AlwaysOnEngine):
    """A base for the evaluators that offer their three steps as one call."""

    def run(self: Any) -> None:
        """Evaluate, accumulate and summarize."""
        self.evaluate()
        self.accumulate()
        self.summarize()


class PrintedSteps:
    """A base for the evaluators of pycocotools and xtcocotools, which print the same lines."""

    evalImgs: Any
    _run: Run | None

    def __init__(self, cocoGt: Any, cocoDt: Any, params: Any) -> None:
        self.cocoGt, self.cocoDt, self.params = cocoGt, cocoDt, params
        self.eval: dict[str, Any] = {}
        self._paramsEval: Any = {}
        self.stats: Any = []
        if cocoGt is not None:
            params.imgIds, params.catIds = sorted(cocoGt.getImgIds()), sorted(cocoGt.getCatIds())

    def __str__(self: Any) -> str:
        self.summarize()
        return ""

    def accumulate(self, p: Any = None) -> None:
        """Fill `eval` with the precision and recall over all images."""
        print("Accumulating evaluation results...")
        started, params = time.time(), self.params if p is None else p
        run = None if "evalImgs" in vars(self) else self._run
        if run is None and not self.evalImgs:
            print("Please run evaluate() first")
        if params.useCats != 1:
            params.catIds = [-1]
        if run is not None and run.covers(params) and run.covers(self._paramsEval):
            curves = table_curves(run.table, len(run.categories), run.protocol)
        else:
            curves = entry_curves(self._entries(), params, self._paramsEval)
        self.eval = as_eval({key: curves[key] for key in ("precision", "recall", "scores")}, params)
        print(f"DONE (t={time.time() - started:0.2f}s).")

    def _entries(self) -> Any:
        """Give `evalImgs` with 0 for no match."""
        return self.evalImgs

    def _begin_evaluating(self) -> None:
        params = self.params
        print("Running per image evaluation...")
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
            print(f"useSegm (deprecated) is not None. Running {params.iouType} evaluation")
        print(f"Evaluate annotation type *{params.iouType}*")
        sort_axes(params)


def sort_axes(params: Any) -> None:
    """Sort the ids and the caps in place, as `evaluate` does."""
    params.imgIds, params.maxDets = _distinct(params.imgIds), sorted(params.maxDets)
    if params.useCats:
        params.catIds = _distinct(params.catIds)


def _distinct(ids: Any) -> list[Any]:
    # Without the counts, NumPy would take 10 ms to import `numpy.ma`.
    return list(np.unique(ids, return_counts=True)[0])


def as_eval(curves: EvalArrays, params: Any) -> dict[str, Any]:
    """Make the dict `eval` around its arrays."""
    date = datetime.datetime.now().strftime("%Y-%m-%d %H:%M:%S")
    return {"params": params, "counts": list(curves["precision"].shape), "date": date, **curves}


def warn_of_id_zero(gt: Annotations, package: str) -> None:
    """Warn if a scored object has the id that the package reads as no match."""
    if gt.ids is not None and ((gt.ids == 0) & (gt.image >= 0)).any():
        warn([f"A true positive on annotation id 0 is lost, as in {package}. {NATIVE}"])
