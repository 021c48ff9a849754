"""`xtcocotools.cocoeval`."""

import contextlib
import io
import time
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cveval.annotations.selection import Sides
from cveval.base.gc_pause import collector_paused
from cveval.compat.shared import columns
from cveval.compat.shared import params as coco_params
from cveval.compat.shared.columns import Dicts
from cveval.compat.shared.params import protocol_of, snapshot
from cveval.compat.shared.run import Run
from cveval.compat.shared.steps import (
    AlwaysOnEngine,
    PrintedSteps,
)
from cveval.compat.shared.summary import crowding_lines, print_summary
from cveval.detection.protocols import COCO_SIGMAS, Protocol

__all__ = ["COCOeval", "Params"]

_PARTS = ("foot", "face", "lefthand", "righthand")
# For WholeBody's types: the fields whose points are joined, and that of the score.
_FIELDS = {f"keypoints_{part}": ((f"{part}_kpts",), f"{part}_score") for part in _PARTS} | {
    "keypoints_wholebody": (("keypoints", *(f"{part}_kpts" for part in _PARTS)), "wholebody_score")
}


class Params(coco_params.Params):
    """pycocotools' parameters, for any type with "keypoints" in it. The sigmas are not here."""

    def __init__(self, iouType: str = "segm") -> None:
        super().__init__("keypoints" if "keypoints" in iouType else iouType)
        self.iouType = iouType
        vars(self).pop("kpt_oks_sigmas", None)


class COCOeval(AlwaysOnEngine, PrintedSteps):
    """Evaluates poses as xtcocotools does. `ious` and `evalImgs` are made when first read."""

    def __init__(
        self,
        cocoGt: Any = None,
        cocoDt: Any = None,
        iouType: str = "keypoints",
        sigmas: Any = None,
        use_area: bool = True,
    ) -> None:
        super().__init__(cocoGt, cocoDt, Params(iouType))
        self.sigmas = np.array(COCO_SIGMAS) if sigmas is None else sigmas
        self.use_area, self.score_key = use_area, "score"
        self.anno_file = getattr(cocoGt, "anno_file", None)

    @cached_property
    def evalImgs(self) -> Any:
        return [] if self._run is None else _shifted(self._run.eval_imgs(), -1)

    @collector_paused()
    def evaluate(self) -> None:
        """Match the predictions of every image and category."""
        self._refuse_overrides("xtcocotools")
        started, params = time.time(), self.params
        self._begin_evaluating()
        protocol = replace(protocol_of(params), sigmas=tuple(map(float, self.sigmas)))
        self._keep(Run(*self._sides(protocol), snapshot(params), protocol), "evalImgs")
        self._paramsEval, self.eval = snapshot(params), {}
        print(f"DONE (t={time.time() - started:0.2f}s).")

    def summarize(self) -> None:
        """Print the summary, and keep its values in `stats`."""
        if not self.eval:
            raise Exception("Please run accumulate() first")
        self.stats = print_summary(self.eval, self.params, " 0.3f")
        if self.params.iouType == "keypoints_crowd":
            groups = crowding_lines(self, 20, lambda: contextlib.redirect_stdout(io.StringIO()))
            print(*(text for text, _ in groups), sep="\n")
            self.stats = np.append(self.stats, [value for _, value in groups])

    def _entries(self) -> Any:
        return _shifted(self.evalImgs, 1)

    def _sides(self, protocol: Protocol) -> Sides:
        params = self.params
        images, classes = columns.catalogs(self.cocoGt, params.imgIds, params.catIds)
        # Through `anns`, whose values mmpose replaces. To `getAnnIds`, no image means all.
        gts: Dicts
        preds: Dicts
        gts, preds = (
            coco.loadAnns(coco.getAnnIds(imgIds=images.ids)) if images.ids else []
            for coco in (self.cocoGt, self.cocoDt)
        )
        gts = [row | {"ignore": False} for row in gts]
        for row in gts:
            if "area" not in row or not self.use_area:
                row["area"] = row["bbox"][2] * row["bbox"][3] * columns.BOX_SHARE
        if protocol.iou_type == "keypoints":
            gts, preds = self._poses(gts, preds)
        gt = columns.dict_columns(gts, True, protocol, images, classes)
        pred = columns.dict_columns(preds, False, protocol, images, classes)
        assert gt.ids is not None and pred.ids is not None
        # `Run` reads an id of 0 as no match, where xtcocotools has -1.
        return replace(gt, ids=gt.ids + 1), replace(pred, ids=pred.ids + 1)

    def _poses(self, gts: Dicts, preds: Dicts) -> tuple[Dicts, Dicts]:
        """Both sides with the points of this type as "keypoints"."""
        kind = self.params.iouType
        fields, self.score_key = _FIELDS.get(kind, (("keypoints",), "score"))
        if not all(self.score_key in row for row in preds):
            warnings.warn(f"'{self.score_key}' not found, use 'score' instead.", stacklevel=2)
        preds = [row | {"score": row.get(self.score_key, row.get("score"))} for row in preds]
        for row in gts + preds:
            row["keypoints"] = [number for field in fields for number in row[field]]
        for row in gts:
            is_counted = row["num_keypoints"] if kind == "keypoints_crowd" else _has_points(row)
            row["ignore"] = not is_counted
        return gts, list(filter(_has_points, preds))


def _has_points(row: dict[str, Any]) -> bool:
    return any(visibility > 0 for visibility in row["keypoints"][2::3])


def _shifted(entries: Any, step: int) -> list[Any]:
    """The entries with `step` added to every id in them."""

    def shifted(entry: dict[str, Any]) -> dict[str, Any]:
        matches = {key: entry[key].astype(np.int64) + step for key in ("dtMatches", "gtMatches")}
        return entry | matches | {k: [one + step for one in entry[k]] for k in ("dtIds", "gtIds")}

    return [entry and shifted(entry) for entry in entries]
