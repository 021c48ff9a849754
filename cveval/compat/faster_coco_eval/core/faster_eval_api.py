"""`faster_coco_eval.core.faster_eval_api`."""

import contextlib
import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.base.gc_pause import collector_paused
from cveval.compat.faster_coco_eval.batches import cells_of, joined_curves
from cveval.compat.faster_coco_eval.core.cocoeval import Params, logger
from cveval.compat.faster_coco_eval.core.mask import NO_PIXELS, lacks_outline
from cveval.compat.shared import columns
from cveval.compat.shared.columns import Dicts
from cveval.compat.shared.curves import curves_at
from cveval.compat.shared.params import protocol_of, snapshot
from cveval.compat.shared.run import Run
from cveval.compat.shared.steps import (
    STEPS_OF_ONE_IMAGE,
    ThreeSteps,
    as_eval,
    sort_axes,
    warn_of_id_zero,
)
from cveval.compat.shared.summary import (
    Line,
    caption,
    crowding_lines,
    defined_mean,
    frequency_groups,
    pose_lines,
)
from cveval.compat.switch import real_member
from cveval.detection.protocols import Protocol
from cveval.errors import warn

__all__ = ["COCOeval", "COCOeval_faster", "Params"]

_REAL = "faster_coco_eval.core.faster_eval_api"
# The options that are kept as attributes of the same name.
_OPTIONS = ("use_area", "lvis_style", "boundary_dilation_ratio")


class COCOeval_faster(ThreeSteps):
    """Evaluates detections as faster-coco-eval does, and logs its progress."""

    _default_print: Callable[[str], object] = staticmethod(logger.info)

    def __new__(cls, *given: Any, **options: Any) -> Any:
        # It writes each match into the annotations, for the real package's plots.
        if options.get("extra_calc") or any(given[5:6]):
            return real_member(_REAL, "COCOeval_faster")(*given, **options)
        return super().__new__(cls)

    def __init__(
        self,
        cocoGt: Any = None,
        cocoDt: Any = None,
        iouType: str = "segm",
        ranges: Any = None,
        print_function: Callable[[str], object] | None = None,
        extra_calc: bool = False,
        kpt_oks_sigmas: Any = None,
        use_area: bool | None = True,
        lvis_style: bool = False,
        separate_eval: bool = False,
        boundary_dilation_ratio: float = 0.02,
        boundary_cpu_count: int = 4,
        rle_iou_max_workers: int = 8,
    ) -> None:
        self.cocoGt, self.cocoDt = cocoGt, cocoDt
        self.params = Params(iouType, kpt_oks_sigmas, ranges)
        self.print_function = print_function or self._default_print
        self.extra_calc = self.matched = False
        self.use_area, self.separate_eval = use_area, separate_eval
        self.lvis_style = lvis_style and iouType != "keypoints"
        self.boundary_dilation_ratio = boundary_dilation_ratio
        self.boundary_cpu_count, self.rle_iou_max_workers = boundary_cpu_count, rle_iou_max_workers
        self.eval: dict[str, Any] = {}
        self.evalImgs: Any = {}
        self.stats: Any = []
        self._paramsEval: Any = {}
        if cocoGt is not None:
            self.params.imgIds = sorted(cocoGt.getImgIds())
            classes = cocoGt.catToImgs if iouType == "keypoints" else cocoGt.getCatIds()
            self.params.catIds = sorted(classes)
        for coco in (cocoGt, cocoDt) if self.print_function is print else ():
            if coco is not None:
                coco.print_function = print

    def __getattr__(self, name: str) -> Any:
        real_member(_REAL, "COCOeval_faster", name)
        if self.separate_eval:
            raise AttributeError(
                f"{name} needs the real faster_coco_eval, if separate_eval is set."
            )
        # Such a member reads state that only the real package keeps, so that evaluates anew.
        options = {option: getattr(self, option) for option in _OPTIONS}
        real = real_member(_REAL, "COCOeval_faster")(
            self.cocoGt, self.cocoDt, self.params.iouType, print_function=_ignore, **options
        )
        vars(real.params).update(copy.deepcopy(vars(self.params)))
        if self.eval:
            real.run()
        elif name in STEPS_OF_ONE_IMAGE:
            real._prepare()
        return getattr(real, name)

    def __str__(self) -> str:
        self.summarize()
        return repr(self)

    @collector_paused()
    def evaluate(self) -> None:
        """Match the predictions; and fill `eval`, or under `separate_eval` `_evalImgs_cpp`."""
        self._refuse_overrides("faster_coco_eval")
        started, params = time.time(), self.params
        self.print_function(f"Evaluate annotation type *{params.iouType}*")
        sort_axes(params)
        self._paramsEval = snapshot(params)
        self._keep(run := self._match(snapshot(params)))
        if self.separate_eval:
            self._evalImgs_cpp = cells_of(run)
        else:
            curves = curves_at(run.table, len(run.categories), run.protocol, params.recThrs)
            self.eval = as_eval(curves, self._paramsEval)
        self._finished("evaluate", started)

    def accumulate(self) -> None:
        """Under `separate_eval`, fill `eval` from `_evalImgs_cpp`."""
        self.print_function("Accumulating evaluation results...")
        started, params = time.time(), self._paramsEval
        if self.separate_eval:
            if "_evalImgs_cpp" not in vars(self):
                raise AssertionError("Call evaluate() before accumulate().")
            curves = joined_curves(self._evalImgs_cpp, params, self._protocol(params))
            self.eval = as_eval(curves, params)
        self._finished("accumulate", started)

    def summarize(self) -> None:
        """Log the summary, and keep its metrics in `stats` and `stats_as_dict`."""
        if not self.eval:
            raise Exception("Please run accumulate() first")
        params, kind = self.params, self.params.iouType
        if "keypoints" not in kind:
            named = self._summarize_objects()
        else:
            named = list(map(self._metric, pose_lines(kind, params.maxDets[-1])))
        if kind == "keypoints_crowd":
            groups = crowding_lines(self, params.maxDets[-1], self._silenced)
            for name, (text, value) in zip(("easy", "medium", "hard"), groups, strict=True):
                self.print_function(text)
                named.append((f"AP_{name}", value))
        # Equal caps give metrics of one name.
        self._named = [name for name, _ in named]
        self.all_stats = np.array([value for _, value in named], np.float64)
        extras = 0 if "keypoints" in kind else 2 + 3 * bool(self.lvis_style)
        self.stats = self.all_stats[: len(self.all_stats) - extras]

    @property
    def stats_as_dict(self) -> dict[str, float]:
        """Every metric of the summary by name. "AR_all" is the recall at the least cap."""
        return dict(zip(self._named, self.all_stats.tolist(), strict=False))

    def _summarize_objects(self) -> list[tuple[str, float]]:
        params, caps = self.params, self.params.maxDets
        sizes = [(None, size) for size in params.areaRngLbl[1:]]
        strict = (0.5, "all"), (0.75, "all")
        named = [self._metric((True, *view, caps[-1])) for view in ((None, "all"), *strict, *sizes)]
        by_frequency = [
            (f"AP{letter}", self._summarize(1, maxDets=caps[-1], freq_group_idx=group))
            for group, letter in enumerate("rcf" if self.lvis_style else "")
        ]
        names = [f"AR_{cap}" for cap in caps]
        if self.lvis_style or caps == [1, 10, 100]:
            names[:3] = "AR_all", "AR_second", "AR_third"
        recalls = [self._summarize(0, maxDets=cap) for cap in caps]
        named += zip(names, recalls + [0.0] * (len(names) - len(caps)), strict=True)
        named += [self._metric((False, *view, caps[-1])) for view in (*sizes, *strict)]
        return named + by_frequency

    def _metric(self, line: Line) -> tuple[str, float]:
        is_precision, threshold, area, cap = line
        name = (
            f"A{'P' if is_precision else 'R'}_{area if threshold is None else int(100 * threshold)}"
        )
        return name, self._summarize(int(is_precision), iouThr=threshold, areaRng=area, maxDets=cap)

    def _summarize(
        self,
        ap: int = 1,
        iouThr: float | None = None,
        areaRng: str = "all",
        maxDets: int = 100,
        freq_group_idx: int | None = None,
        catIds: Any = None,
    ) -> float:
        """Log one line, and return its value. `catIds` are positions on the axis of categories."""
        params, extra = self.params, "catIds=all" if self.lvis_style else ""
        if catIds is not None:
            extra = f"catIds=={catIds!s:>3s}"
        if self.lvis_style and freq_group_idx is not None:
            groups = frequency_groups(self.cocoGt, params.catIds, params.imgCountLbl)
            catIds, extra = (
                groups[freq_group_idx],
                f"catIds={params.imgCountLbl[freq_group_idx]:>3s}",
            )
        values = self.eval["precision" if ap == 1 else "recall"]
        values = values[..., params.areaRngLbl.index(areaRng), params.maxDets.index(maxDets)]
        value = defined_mean(values if catIds is None else values[..., catIds], params, iouThr)
        line = ap == 1, iouThr, areaRng, maxDets
        self.print_function(f"{caption(params, line, extra)}{value:0.3f}")
        return value

    def _protocol(self, params: Any) -> Protocol:
        # Its precision has nothing added to the denominator, and half a pixel of a boundary's
        # width is rounded down.
        ratio = self.boundary_dilation_ratio * (1 - 1e-12)
        return replace(protocol_of(params), epsilon=0.0, dilation_ratio=ratio)

    def _match(self, params: Any) -> Run:
        protocol, oks_area = self._protocol(params), None
        images, classes = columns.catalogs(self.cocoGt, params.imgIds, params.catIds)
        if protocol.iou_type == "keypoints":
            rows = [
                row | {"ignore": not row.get("num_keypoints")}
                for row in columns.dicts_of(self.cocoGt, images)
            ]
            if params.iouType == "keypoints_crowd" and not self.use_area:
                rows = [{"area": 0} | row for row in rows]  # No metric depends on it.
            gt = columns.dict_columns(_with_areas(rows), True, protocol, images, classes)
            rows = columns.dicts_of(self.cocoDt, images)
            pred = columns.dict_columns(rows, False, protocol, images, classes)
            if not self.use_area:
                oks_area = gt.boxes[:, 3] * gt.boxes[:, 2] * columns.BOX_SHARE
        else:
            mend = _with_masks if protocol.geometry.column == "masks" else list
            gt = columns.side_columns(
                self.cocoGt, True, protocol, images, classes, lambda rows: mend(_with_areas(rows))
            )
            gt = replace(gt, flagged=gt.crowd)
            pred = columns.side_columns(self.cocoDt, False, protocol, images, classes, mend)
        if self.lvis_style:
            pred = columns.federated(gt, pred)
        warn_of_id_zero(gt, "faster-coco-eval")
        return Run(gt, pred, params, protocol, oks_area)

    def _finished(self, step: str, started: float) -> None:
        self.print_function(f"COCOeval_opt.{step}() finished...")
        self.print_function(f"DONE (t={time.time() - started:0.2f}s).")

    @contextlib.contextmanager
    def _silenced(self) -> Iterator[None]:
        say, self.print_function = self.print_function, _ignore
        try:
            yield
        finally:
            self.print_function = say


class COCOeval(COCOeval_faster):
    """The same, which prints."""

    _default_print = staticmethod(print)


def _with_areas(rows: Dicts) -> Dicts:
    if all("area" in row for row in rows):
        return rows
    warn(['Ground truth without "area" counts as of area 0, as in faster-coco-eval. Add it.'])
    return [{"area": 0} | row for row in rows]


def _with_masks(rows: Dicts) -> Dicts:
    lacking = [lacks_outline(row.get("segmentation")) for row in rows]
    if not any(lacking):
        return rows
    text = 'A "segmentation" without a polygon is an empty mask, as in faster-coco-eval'
    warn([f"{text}, so it matches nothing. Give the object a mask, or remove it."])
    return [
        row | {"segmentation": NO_PIXELS} if lacks else row
        for row, lacks in zip(rows, lacking, strict=True)
    ]


def _ignore(text: str) -> None:
    pass
