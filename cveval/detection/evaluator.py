"""`DetectionEvaluator`: scores detections batch by batch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import PathLike
from cveval.base.threads import thread_count
from cveval.detection.checks import check_protocol
from cveval.detection.result import DetectionResult, build_result
from cveval.detection.streaming.batches import as_entries, batch_ids, no_objects, read_objects
from cveval.detection.streaming.options import build_scheme
from cveval.detection.streaming.shards import Batch, Matched, Scheme
from cveval.detection.streaming.state import from_state, same_truth, settings_of, to_state
from cveval.errors import InputError, check_choice, some, warn
from cveval.io.formats.read import Given, Names
from cveval.streaming.evaluator import STATE_LOCK, Evaluator
from cveval.streaming.identity import Key, as_keys, count_once
from cveval.streaming.state import State

# Calling the engine costs as much as matching a few thousand boxes, so boxes wait until this many
# objects and images are together. Masks and keypoints never wait.
_WAITING_ROWS = 1 << 14


class DetectionEvaluator(Evaluator[Matched]):
    """Scores detections batch by batch, as `evaluate_detections` would score them all at once.

    Only the outcome of matching is kept. The result does not depend on how images with ids were
    batched, ordered or shared among evaluators. Several threads may call one evaluator at once.

    Parameters
    ----------
    gt
        Ground truth in any form that `evaluate_detections` takes. It is read once, and outlasts
        `reset`. Without it, each `update` brings its own.
    box_format
        "xyxy" (the default), "xywh" or "cxcywh", in pixels. A pair gives the ground truth's and
        the predictions'.
    class_names
        The name of each label: a list, a mapping, or a file. Without this or `gt`, every label
        that turns up is a class.
    pred_names
        The names of the model's labels, if it numbers the classes otherwise than the truth does.
    iou_type, protocol, iou_thresholds, max_dets, area_ranges, classes, class_agnostic
        As in `evaluate_detections`.
    sigmas, dilation_ratio, gt_format, images, image_set, threads
        As in `evaluate_detections`.

    Examples
    --------
    >>> evaluator = DetectionEvaluator()
    >>> evaluator.update(
    ...     pred=[{"boxes": [[10, 10, 50, 39]], "scores": [0.9], "labels": [1]}],
    ...     gt=[{"boxes": [[10, 10, 50, 50]], "labels": [1], "image_id": 7}],
    ... )
    >>> round(evaluator.compute().summary["AP"], 3)
    0.5
    """

    _kind = "DetectionEvaluator"

    def __init__(
        self,
        gt: Given | None = None,
        *,
        iou_type: str = "bbox",
        protocol: str | None = None,
        iou_thresholds: float | Sequence[float] | None = None,
        max_dets: int | Sequence[int] | None = None,
        area_ranges: Mapping[str, Sequence[float]] | None = None,
        classes: Iterable[int | str] | None = None,
        class_agnostic: bool = False,
        sigmas: Sequence[float] | None = None,
        dilation_ratio: float | None = None,
        gt_format: str | None = None,
        box_format: str | Sequence[str] | None = None,
        class_names: Names | None = None,
        pred_names: Names | None = None,
        images: PathLike | None = None,
        image_set: PathLike | Iterable[str] | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(threads)
        self._scheme: Scheme = build_scheme(
            gt,
            iou_type=iou_type,
            protocol=protocol,
            iou_thresholds=iou_thresholds,
            max_dets=max_dets,
            area_ranges=area_ranges,
            classes=classes,
            class_agnostic=class_agnostic,
            sigmas=sigmas,
            dilation_ratio=dilation_ratio,
            gt_format=gt_format,
            box_format=box_format,
            class_names=class_names,
            pred_names=pred_names,
            images=images,
            image_set=image_set,
            threads=thread_count(threads),
        )

    def update(
        self, pred: Iterable[Mapping[str, Any]], gt: Iterable[Mapping[str, Any]] | None = None
    ) -> None:
        """Score one more batch. If that fails, the evaluator is as it was.

        Parameters
        ----------
        pred
            One dict for each image, with `boxes` (n, 4), `scores` (n,) and `labels` (n,), and
            optionally `image_id` and `area`. Other IoU types take, in place of `boxes`, `masks`
            (n, height, width) or `keypoints` (n, points, 3). Arrays may be tensors on any
            device. They are not changed, and none is kept.
        gt
            The same for the truth, in the same order, without `scores`, and optionally with
            `iscrowd` and `difficult`. Leave it out if the evaluator was built on a ground truth.
        """
        batch = self._read(pred, gt)
        if not batch.keys:
            return
        if self._scheme.protocol.iou_type != "bbox":
            matched = self._scheme.match([batch], thread_count(self._threads))
            with STATE_LOCK:
                self._parts.append(matched)
            return
        sides = [side.counts for side in (batch.pred, batch.gt) if side is not None]
        rows = len(batch.keys) + sum(map(sum, sides))
        with STATE_LOCK:
            if self._waiting_rows + rows >= _WAITING_ROWS:
                self._match_waiting(batch)
            else:
                self._waiting.append(batch)
                self._waiting_rows += rows

    def compute(self, *, missing: str = "empty") -> DetectionResult:
        """The result for all images so far. More may be added afterwards.

        Of equal scores, the lower image id comes first. Images without an id come last, in the
        order of their arrival. An image that came more than once counts once.

        Parameters
        ----------
        missing
            For images of the evaluator's own ground truth that no `update` brought: "empty"
            counts their objects as missed, with a warning; "skip" leaves them out; "error"
            refuses.
        """
        check_choice("missing", missing, ("error", "skip", "empty"))
        scheme, threads, parts = self._scheme, thread_count(self._threads), self._snapshot()
        protocol, truth = scheme.protocol, scheme.truth
        warnings = [] if truth is None else list(truth.warnings)
        keys = [key for part in parts for key in part.keys]
        seen = set(keys)
        unseen: list[Key] = [] if truth is None else [k for k in truth.images.ids if k not in seen]
        if truth is not None and unseen and missing != "skip":
            absent = (
                f"{truth.source}: no update brought {len(unseen)} of its images ({some(unseen)})"
            )
            remedy = "Merge all ranks first, or leave them out with missing='skip'."
            if missing == "error":
                raise InputError(f"{absent}. {remedy}")
            parts.append(scheme.match([Batch(unseen, no_objects(len(unseen), protocol), None)], 1))
            keys += unseen
            if len(parts[-1].table.gt_rows):
                warnings.append(f"{absent}, so their objects count as missed. {remedy}")

        owners = [(part, at) for part in parts for at in range(len(part.keys))]
        order, repeats = count_once(keys, lambda at: self._content(*owners[at]))
        matched = scheme.join(parts, order, threads)
        table = matched.table
        if protocol.voc_rules:
            # The devkit breaks ties by the order of the file, for which that of the images stands.
            table = replace(table, rows=np.arange(len(table.rows), dtype=np.int32))
        warnings += repeats + scheme.suspicions(matched) + check_protocol(protocol)
        if not len(table.gt_rows):
            warnings.append("gt: there are no objects to find, so every score is undefined.")
        elif not len(table.rows):
            warnings.append("pred: there are no detections to score, so every score is 0.")
        settings = {
            "image_count": len(order),
            "image_ids": matched.keys if unseen and missing == "skip" else None,
            "classes": list(matched.class_ids),
        }
        classes = Catalog(matched.class_ids) if scheme.classes is None else scheme.classes
        result = build_result(
            table, classes, protocol, settings=settings, warnings=warnings, threads=threads
        )
        warn(result.warnings)
        return result

    def reset(self) -> None:
        """Forget all images. The settings stay, and so does a ground truth that was read."""
        with STATE_LOCK:
            super().reset()
            self._waiting: list[Batch] = []
            self._waiting_rows = 0

    def _read(self, pred: Any, gt: Any) -> Batch:
        scheme, found = self._scheme, as_entries(pred, "pred")
        if scheme.truth is not None:
            if gt is not None:
                raise InputError(
                    f"This evaluator was built on the ground truth {scheme.truth.source}, so "
                    "update takes no gt. Leave out one of the two."
                )
            keys = scheme.truth_ids(batch_ids(found, []))
            return Batch(keys, read_objects(found, "pred", scheme.protocol), None)
        if gt is None:
            raise InputError("update needs gt, since this evaluator was built without one.")
        truths = as_entries(gt, "gt")
        if len(truths) != len(found):
            raise InputError(
                f"pred has {len(found)} images and gt has {len(truths)}, but each needs one dict "
                "for every image, in the same order."
            )
        batch = Batch(
            as_keys(batch_ids(found, truths)),
            read_objects(found, "pred", scheme.protocol),
            objects := read_objects(truths, "gt", scheme.protocol),
        )
        if scheme.classes is None and (least := objects.columns["labels"].min(initial=0)) < 0:
            raise InputError(
                f"gt has the label {least:g}, which looks like padding. Remove those rows, or, if "
                "it is a class, list it in class_names."
            )
        return batch

    def _match_waiting(self, *more: Batch) -> None:
        """Call this with the lock held."""
        if batches := [*self._waiting, *more]:
            matched = self._scheme.match(batches, thread_count(self._threads))
            self._parts, self._waiting, self._waiting_rows = [*self._parts, matched], [], 0

    def _content(self, part: Matched, image: int) -> tuple[Any, Any]:
        """The truths and the outcomes of one image, in a form that no other image affects."""
        table = part.table
        ours = slice(*table.image.searchsorted(np.array([image, image + 1], np.int32)))
        theirs = slice(*table.gt_image.searchsorted(np.array([image, image + 1], np.int32)))

        def classes(labels: Any) -> tuple[str, ...]:
            pooled = self._scheme.protocol.class_agnostic
            return () if pooled else tuple(str(part.class_ids[at]) for at in labels.tolist())

        outcomes = (table.score[ours], table.hit[:, ours], table.ignored[:, ours])
        return (
            (classes(table.gt_label[theirs]), table.gt_ignored[:, theirs].tobytes()),
            (classes(table.label[ours]), *(column.tobytes() for column in outcomes)),
        )

    def _snapshot(self) -> list[Matched]:
        with STATE_LOCK:
            self._match_waiting()
            return super()._snapshot()

    def _difference(self, other: "DetectionEvaluator") -> str | None:
        if not same_truth(self._scheme.truth, other._scheme.truth):
            return "they were not built on the same ground truth"
        return super()._difference(other)

    def _settings(self) -> dict[str, Any]:
        return settings_of(self._scheme)

    def _state(self) -> State:
        parts = self._snapshot()
        images = range(sum(len(part.keys) for part in parts))
        return to_state(self._scheme, self._scheme.join(parts, images, thread_count(self._threads)))

    def _restore(self, state: State) -> None:
        self._scheme, matched = from_state(state)
        self._parts = [matched]
