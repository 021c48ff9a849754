"""The steps that the evaluators of several drop-ins share."""

import datetime
import time
from typing import Any

import numpy as np

from cveval.compat.curves import EvalArrays, entry_curves, table_curves
from cveval.compat.run import Run


class ThreeSteps:
    """For an evaluator with `evaluate`, `accumulate` and `summarize`."""

    def run(self: Any) -> None:
        """Evaluate, accumulate and summarize."""
        self.evaluate()
        self.accumulate()
        self.summarize()


class PrintedSteps:
    """What xtcocotools has kept of pycocotools."""

    params: Any
    evalImgs: Any
    eval: dict[str, Any]
    _paramsEval: Any
    _run: Run | None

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
        """`evalImgs`, with 0 for no match."""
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
    """What `evaluate` does to its parameters."""
    params.imgIds, params.maxDets = list(np.unique(params.imgIds)), sorted(params.maxDets)
    if params.useCats:
        params.catIds = list(np.unique(params.catIds))


def as_eval(curves: EvalArrays, params: Any) -> dict[str, Any]:
    date = datetime.datetime.now().strftime("%Y-%m-%d %H:%M:%S")
    return {"params": params, "counts": list(curves["precision"].shape), "date": date, **curves}
