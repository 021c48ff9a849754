"""`pycocotools.ytvoseval`, which YouTube-VIS's fork of pycocotools adds."""

import copy
import time
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.annotations.tracks import measure_tracks
from cveval.base.gc_pause import collector_paused
from cveval.base.threads import thread_count
from cveval.compat.shared import params as shared
from cveval.compat.shared.columns import Dicts, dict_columns, python_ids
from cveval.compat.shared.curves import entry_curves
from cveval.compat.shared.results import check_sizes
from cveval.compat.shared.run import Run, cell_matrices
from cveval.compat.shared.steps import NATIVE, AlwaysOnEngine, as_eval, warn_of_id_zero
from cveval.compat.shared.summary import print_summary
from cveval.detection.batches import ragged
from cveval.detection.protocols import Protocol, build_protocol
from cveval.errors import InputError, warn
from cveval.formats.ytvis import mean_area
from cveval.geometry.tracks import TRACKS, track_similarity

# The original compares whatever tracks it is given.
_UNCHECKED = TRACKS._replace(similarity=track_similarity, complete=lambda side, *_: side)
_REFUSED = "`cveval.evaluate_detections` refuses such input."


class Params(shared.Params):
    """What is evaluated, and how. Every list may be edited in place."""

    def setDetParams(self) -> None:
        """Set YouTube-VIS's defaults."""
        self._set(build_protocol("ytvis", "tracks"))
        self.vidIds: Any = vars(self).pop("imgIds")


class YTVOSeval(AlwaysOnEngine):
    """Evaluates tracks of masks as YouTube-VIS's evaluator does."""

    _PACKAGE = "pycocotools.ytvoseval"
    _PARAMS = Params
    _sides: Sides | None = None

    def __init__(self, cocoGt: Any = None, cocoDt: Any = None, iouType: str = "segm") -> None:
        self.cocoGt, self.cocoDt = cocoGt, cocoDt
        self.params: Any = self._PARAMS(iouType=iouType)
        self._paramsEval: Any = {}
        self.evalVids: Any = defaultdict(list)
        self._gts: Any = defaultdict(list)
        self._dts: Any = defaultdict(list)
        self.evalImgs: Any = []
        self.eval: dict[str, Any] = {}
        self.stats: Any = []
        if cocoGt is not None:
            self.params.vidIds = sorted(cocoGt.getVidIds())
            self.params.catIds = sorted(cocoGt.getCatIds())

    def __str__(self) -> str:
        self.summarize()
        return ""

    @cached_property
    def ious(self) -> dict[tuple[Any, Any], Any]:
        """The IoU of each cell's predictions, best first, with its tracks; made when first read."""
        if self._sides is None:
            return {}
        params = self._flat(self._paramsEval)
        videos, categories = params.imgIds, shared.categories_of(params)
        ious: dict[Any, Any] = {(video, label): [] for video in videos for label in categories}
        for key, (preds, gts) in self._cells(params).items():
            ious[key] = np.zeros((min(len(preds), params.maxDets[-1]), len(gts)))
        for video, label, matrix in cell_matrices(*self._sides, self._protocol(params)):
            ious[videos[video], categories[label]] = matrix
        return ious

    @collector_paused()
    def evaluate(self) -> None:
        """Match the tracks of every video and category."""
        self._refuse_overrides(self._PACKAGE, ("computeIoU", "computeOks", "evaluateVid"))
        started, params = time.time(), self.params
        print("Running per image evaluation...")
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
            print(f"useSegm (deprecated) is not None. Running {params.iouType} evaluation")
        print(f"Evaluate annotation type *{params.iouType}*")
        if params.iouType != "segm":
            raise InputError(f"{self._PACKAGE} compares only masks. Set iouType to 'segm'.")
        params.vidIds, params.maxDets = list(np.unique(params.vidIds)), sorted(params.maxDets)
        if params.useCats:
            params.catIds = list(np.unique(params.catIds))
        self._prepare()
        self._paramsEval = copy.deepcopy(params)
        flat = self._flat(self._paramsEval)
        self._sides = gt, pred = self._columns(flat, True), self._columns(flat, False)
        self._warn_of_faults(gt, flat)
        vars(self).pop("ious", None)
        entries = Run(gt, pred, flat, self._protocol(flat)).eval_imgs()
        self.evalImgs = [entry and _of_video(**entry) for entry in entries]
        print(f"DONE (t={time.time() - started:0.2f}s).")

    def accumulate(self, p: Any = None) -> None:
        """Fill `eval` with the precision and recall over all videos."""
        print("Accumulating evaluation results...")
        started, params = time.time(), self.params if p is None else p
        if not self.evalImgs:
            raise Exception("Please run evaluate() first")
        if params.useCats != 1:
            params.catIds = [-1]
        curves = entry_curves(self.evalImgs, self._flat(params), self._flat(self._paramsEval))
        for name, values in curves.items():
            curves[name] = values.reshape(*values.shape[:-2], *self._range_axes(params), -1)
        self.eval = as_eval(curves, params)
        print(f"DONE (t={time.time() - started:0.2f}s).")

    def summarize(self) -> None:
        """Print the summary, and keep its values in `stats`."""
        if not self.eval:
            raise Exception("Please run accumulate() first")
        self.stats = self._print_summary()
        if 100 not in self.params.maxDets:
            warn([f"maxDets lacks 100, so AP is -1, as in {self._PACKAGE}. {NATIVE}"])

    def _prepare(self) -> None:
        """Fill `_gts` and `_dts`, and write into the tracks what the original writes."""
        params, self.eval = self.params, {}
        classes = {"catIds": params.catIds} if params.useCats else {}
        self._gts, self._dts = defaultdict(list), defaultdict(list)
        for coco, cells in (self.cocoGt, self._gts), (self.cocoDt, self._dts):
            for track in coco.loadAnns(coco.getAnnIds(vidIds=params.vidIds, **classes)):
                frames = track["segmentations"]
                frames[:] = [one and coco.annToRLE(track, at) for at, one in enumerate(frames)]
                track["avg_area"] = mean_area(track["areas"])
                if cells is self._gts:
                    track["ignore"] = track.get("iscrowd", False)
                cells[track["video_id"], track["category_id"]].append(track)

    def _flat(self, params: Any) -> Any:
        """Give the parameters in the form that pycocotools has. Its `imgIds` mean nothing here."""
        flat = copy.copy(params)
        flat.imgIds = list(params.vidIds)
        return flat

    def _range_axes(self, params: Any) -> tuple[int, ...]:
        return (len(params.areaRng),)

    def _protocol(self, flat: Any) -> Protocol:
        return replace(shared.protocol_of(flat), measure=_UNCHECKED)

    def _print_summary(self) -> Any:
        return print_summary(self.eval, self.params)

    def _tracks(self, flat: Any, is_gt: bool) -> Dicts:
        cells, classes = self._gts if is_gt else self._dts, set(flat.catIds)
        return [track for key, tracks in cells.items() if key[1] in classes for track in tracks]

    def _cells(self, flat: Any) -> dict[tuple[Any, Any], tuple[Dicts, Dicts]]:
        """Give the predictions and the ground truth that are compared with each other."""
        cells: dict[Any, tuple[Dicts, Dicts]] = defaultdict(lambda: ([], []))
        for is_gt in False, True:
            for track in self._tracks(flat, is_gt):
                label = track["category_id"] if flat.useCats else -1
                cells[track["video_id"], label][is_gt].append(track)
        return cells

    def _columns(self, flat: Any, is_gt: bool) -> Annotations:
        tracks = self._tracks(flat, is_gt)
        rows = [one | {"image_id": one["video_id"], "area": one["avg_area"]} for one in tracks]
        videos, classes = Catalog(python_ids(flat.imgIds)), Catalog(python_ids(flat.catIds))
        side = dict_columns(rows, is_gt, self._protocol(flat), videos, classes)
        frames = [[one or None for one in row["segmentations"]] for row in rows]
        column = ragged.TRACKS.build(frames, side.place)
        check_sizes(column.frames.size)
        return measure_tracks(replace(side, tracks=column), thread_count(None))

    def _warn_of_faults(self, gt: Annotations, flat: Any) -> None:
        warn_of_id_zero(gt, self._PACKAGE)
        origin = f"as in {self._PACKAGE}"
        if len(np.unique(np.asarray(gt.ids))) < len(gt):
            warn([f"Of annotations with one id, the last stands for all, {origin}. {NATIVE}"])
        compared = [[*preds, *gts] for preds, gts in self._cells(flat).values() if preds and gts]
        frames = [[track["segmentations"] for track in tracks] for tracks in compared]
        if any(len(set(map(len, tracks))) > 1 for tracks in frames):
            self._meet_other_lengths()
        sizes = ({tuple(one["size"]) for track in cell for one in track if one} for cell in frames)
        if any(len(found) > 1 for found in sizes):
            warn([f"Frames with masks of different sizes are not compared, {origin}. {_REFUSED}"])

    def _meet_other_lengths(self) -> None:
        warn(
            [
                "Of tracks with different lengths, only the first frames are compared, as in "
                f"{self._PACKAGE}. {_REFUSED}"
            ]
        )


def _of_video(image_id: Any, **entry: Any) -> dict[str, Any]:
    """Turn an entry of pycocotools' `evalImgs` into that of a video."""
    return {"video_id": image_id} | entry | {"aRng": entry["aRng"][:2]}
