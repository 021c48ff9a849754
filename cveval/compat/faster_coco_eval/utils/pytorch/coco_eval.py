"""`faster_coco_eval.utils.pytorch.coco_eval`."""

import contextlib
import copy
import io
from typing import Any

import numpy as np

from cveval.annotations.bitmaps import RunEnds, run_ends, run_lengths
from cveval.annotations.rle import compress
from cveval.base.tensors import as_array, framework, on_device, to_host
from cveval.base.untraced import untraced
from cveval.compat.faster_coco_eval import COCO, COCOeval_faster
from cveval.compat.shared.columns import Dicts
from cveval.compat.switch import real_member
from cveval.running.ranks import gathered


class FasterCocoEvaluator:
    """Evaluates `{image id: tensors}` batch by batch, and joins the ranks at the end."""

    def __init__(
        self, coco_gt: Any, iou_types: Any, lvis_style: bool = False, ranges: Any = None
    ) -> None:
        if not isinstance(iou_types, list | tuple):
            raise AssertionError('iou_types must be a list, such as ["bbox"].')
        self.coco_gt, self.iou_types = copy.deepcopy(coco_gt), iou_types
        self.lvis_style, self.ranges, self.world_size = lvis_style, ranges, None
        self.stats_as_dict: dict[str, Any] = {kind: [] for kind in iou_types}
        FasterCocoEvaluator.cleanup(self)

    def cleanup(self) -> None:
        """Forget all batches."""
        options: dict[str, Any] = {"lvis_style": self.lvis_style, "separate_eval": True}
        self.coco_eval = {
            kind: COCOeval_faster(self.coco_gt, None, kind, self.ranges, print, **options)
            for kind in self.iou_types
        }
        self.img_ids: list[Any] = []
        self.eval_imgs: dict[str, list[Any]] = {kind: [] for kind in self.iou_types}

    @untraced
    def update(self, predictions: dict[Any, Any]) -> None:
        """Match one batch."""
        ids = list(np.unique(list(predictions)))
        self.img_ids += ids
        for kind, evaluator in self.coco_eval.items():
            with contextlib.redirect_stdout(io.StringIO()):
                evaluator.cocoDt = COCO.loadRes(self.coco_gt, self.prepare(predictions, kind))
                evaluator.params.imgIds = list(ids)
                evaluator.evaluate()
            # Every cell of an image is the same object, so one of them is enough.
            self.eval_imgs[kind] += evaluator._evalImgs_cpp[: len(ids)]

    def synchronize_between_processes(self) -> None:
        """Join the batches of all ranks. A repeated image counts once."""
        for kind, evaluator in self.coco_eval.items():
            own = self.eval_imgs[kind]
            ranks = [own] if self.world_size == 1 else gathered(own)
            first = {image.image_id: image for rank in ranks[::-1] for image in rank[::-1]}
            evaluator.params.imgIds = sorted(first)
            evaluator._evalImgs_cpp = [first[key] for key in evaluator.params.imgIds]
            evaluator._paramsEval = copy.deepcopy(evaluator.params)

    def accumulate(self) -> None:
        for evaluator in self.coco_eval.values():
            evaluator.accumulate()

    def summarize(self) -> None:
        for kind, evaluator in self.coco_eval.items():
            print(f"IoU metric: {kind}")
            evaluator.summarize()
            self.stats_as_dict[kind] = evaluator.stats_as_dict

    def prepare(self, predictions: dict[Any, Any], iou_type: str) -> Dicts:
        """A batch as COCO results."""
        names = {"bbox": "detection", "segm": "segmentation", "keypoints": "keypoint"}
        if iou_type not in names:
            raise ValueError(f"Unknown iou type {iou_type}")
        return getattr(self, f"prepare_for_coco_{names[iou_type]}")(predictions)

    def prepare_for_coco_detection(self, predictions: dict[Any, Any]) -> Dicts:
        return _results(predictions, "bbox", lambda one: convert_to_xywh(one["boxes"]).tolist())

    def prepare_for_coco_segmentation(self, predictions: dict[Any, Any]) -> Dicts:
        return _results(predictions, "segmentation", lambda one: _encoded(one["masks"] > 0.5))

    def prepare_for_coco_keypoint(self, predictions: dict[Any, Any]) -> Dicts:
        return _results(predictions, "keypoints", lambda one: one["keypoints"].flatten(1).tolist())


def convert_to_xywh(boxes: Any) -> Any:
    """In the precision of the tensor."""
    return framework(boxes).concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)


def _results(predictions: dict[Any, Any], key: str, shapes_of: Any) -> Dicts:
    return [
        {"image_id": image_id, "category_id": int(label), key: shape, "score": score}
        for image_id, one in predictions.items()
        if len(one)
        for label, shape, score in zip(
            one["labels"].tolist(), shapes_of(one), one["scores"].tolist(), strict=True
        )
    ]


def _encoded(masks: Any) -> Dicts:
    ends = run_ends(masks) if on_device(masks) else None
    given = masks if ends is None else RunEnds(ends.shape, to_host(ends.blocks), [])
    return [
        {
            "size": list(masks.shape[-2:]),
            "counts": compress(as_array(rle["counts"], "").astype(np.uint32)).decode(),
        }
        for rle in run_lengths(given, len(masks), "masks")
    ]


def __getattr__(name: str) -> Any:
    return real_member("faster_coco_eval.utils.pytorch.coco_eval", name)
