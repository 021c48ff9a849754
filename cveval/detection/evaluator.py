"""`DetectionEvaluator`: scores detections batch by batch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array, PathLike
from cveval.base.options import Angles, BoxFormat, IouType, Missing, ProtocolName
from cveval.base.threads import thread_count
from cveval.detection.batches.batches import no_objects
from cveval.detection.batches.reading import read_any_gt, read_batch, settings_on
from cveval.detection.batches.shards import Batch, LazyShard, Shard
from cveval.detection.batches.state import from_state, same_gt, settings_to_json, to_state
from cveval.detection.checks import check_matches, check_protocol
from cveval.detection.options import DetectionOptions
from cveval.detection.result import DetectionResult, build_result
from cveval.errors import InputError, check_choice, some, warn
from cveval.formats.read import Given, Names
from cveval.io.given import takes_files
from cveval.results.state import State
from cveval.running.identity import Key, Unnamed, count_once
from cveval.running.merging import STATE_LOCK, BaseEvaluator
from cveval.typing import GroundTruthBatch, PredictionBatch

# Calling the engine costs as much as matching a few thousand boxes, so boxes wait until this many
# objects and images are together. Masks and keypoints never wait.
_WAITING_ROWS = 1 << 14
_NO_OPTIONS = ("self", "__class__", "gt", "threads")


class DetectionEvaluator(BaseEvaluator[LazyShard]):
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
        The names of the model's labels, if it numbers the classes otherwise than the ground truth.
    iou_type, protocol, iou_thresholds, max_dets, area_ranges, classes, class_agnostic
        As in `evaluate_detections`.
    sigmas, dilation_ratio, angles, image_labels, hierarchy
        As in `evaluate_detections`.
    gt_format, images, image_set, split, threads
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

    @takes_files
    def __init__(
        self,
        gt: Given | None = None,
        *,
        iou_type: IouType | None = None,
        protocol: ProtocolName | None = None,
        iou_thresholds: float | Sequence[float] | None = None,
        max_dets: int | Sequence[int] | None = None,
        area_ranges: Mapping[str, Sequence[float]] | None = None,
        classes: Iterable[int | str] | None = None,
        class_agnostic: bool = False,
        sigmas: Sequence[float] | None = None,
        dilation_ratio: float | None = None,
        angles: Angles | Sequence[Angles] | None = None,
        image_labels: PathLike | None = None,
        hierarchy: PathLike | None = None,
        gt_format: str | None = None,
        box_format: BoxFormat | Sequence[BoxFormat] | None = None,
        class_names: Names | None = None,
        pred_names: Names | None = None,
        images: PathLike | None = None,
        image_set: PathLike | Iterable[str] | None = None,
        split: str | None = None,
        threads: int | None = None,
    ) -> None:
        given = {k: v for k, v in locals().items() if k not in _NO_OPTIONS}
        super().__init__(threads)
        options = DetectionOptions.from_options(**given, threads=thread_count(threads))
        self._setup = settings_on(None if gt is None else read_any_gt(gt, options), options)

    @takes_files
    def update(
        self,
        pred: PredictionBatch,
        gt: GroundTruthBatch | None = None,
    ) -> None:
        """Score one more batch. If that fails, the evaluator is as it was.

        Parameters
        ----------
        pred
            One dict for each image, with `boxes` (n, 4), `scores` (n,) and `labels` (n,), and
            optionally `image_id` and `area`. Other IoU types take, in place of `boxes`, `masks`
            (n, height, width) or `keypoints` (n, points, 3). Oriented `boxes` are (n, 4, 2) or
            (n, 8) corners, or (n, 5) with `angles`. A video has `tracks`: (n, frames, height,
            width), or lists with an RLE or None for each frame. Arrays may be tensors on any
            device. They are not changed, and none is kept. Labels may be text. In place of a
            dict, supervision's `Detections`, Ultralytics' `Results`, an (n, 6) array or a data
            frame will do; in place of the list, a mapping from image ids, or one data frame.
        gt
            The same for the ground truth, in the same order, without `scores`, and optionally with
            `iscrowd`, `difficult` and, for OVIS, `occlusion`. Leave it out if the evaluator was
            built on a ground truth.

        Raises
        ------
        InputError
            If the batch cannot be scored. The message names the image and the key.
        """
        batch = self._read(pred, gt)
        if not batch.keys:
            return
        sides = [side.counts for side in (batch.pred, batch.gt) if side is not None]
        rows, threads = len(batch.keys) + sum(map(sum, sides)), thread_count(self._threads)
        can_wait = self._setup.protocol.geometry.is_box and rows < _WAITING_ROWS
        with STATE_LOCK:
            earlier = self._seal() if self._waiting_rows + rows >= _WAITING_ROWS else None
        if earlier is not None:
            earlier.get(threads)
        shard = None if can_wait else self._setup.match([batch], threads)
        with STATE_LOCK:
            if shard is None:
                self._waiting.append(batch)
                self._waiting_rows += rows
            else:
                self._seal()
                self._parts.append(LazyShard(self._setup, shard))

    def compute(self, *, missing: Missing = "empty") -> DetectionResult:
        """The result for all images so far. More may be added afterwards.

        Of equal scores, the lower image id comes first. Images without an id come last, in the
        order of their arrival. An image that came more than once counts once.

        Parameters
        ----------
        missing
            For images of the evaluator's own ground truth that no `update` brought: "empty"
            counts their objects as missed, with a warning; "skip" leaves them out; "error"
            refuses.

        Returns
        -------
        DetectionResult
            That of `evaluate_detections`, with the same keys in its summary.

        Raises
        ------
        InputError
            If one image id came with different ground truths; or on one of several ranks, unless
            `sync` or `merge` has joined them.
        """
        check_choice("missing", missing, ("error", "skip", "empty"))
        setup, threads, parts = self._setup, thread_count(self._threads), self._shards()
        protocol, gt = setup.protocol, setup.gt
        warnings = [] if gt is None else list(gt.warnings)
        keys = [key for part in parts for key in part.keys]
        corrupt = set() if gt is None else gt.images.corrupt()
        seen = {*keys, *corrupt}
        unseen: list[Key] = [] if gt is None else [k for k in gt.images.ids if k not in seen]
        if gt is None or unseen:
            self._check_joined()
        if gt is not None and unseen and missing != "skip":
            absent = f"{gt.source}: no update brought {len(unseen)} of its images ({some(unseen)})"
            remedy = "Join all ranks first with sync(), or leave them out with missing='skip'."
            if missing == "error":
                raise InputError(f"{absent}. {remedy}")
            parts.append(setup.match([Batch(unseen, no_objects(len(unseen), protocol), None)], 1))
            keys += unseen
            if len(parts[-1].table.gt_rows):
                warnings.append(f"{absent}, so their objects count as missed. {remedy}")

        owners = [(part, at) for part in parts for at in range(len(part.keys))]
        order, repeats = count_once(keys, lambda at: self._content(*owners[at]))
        order = [at for at in order if keys[at] not in corrupt] if corrupt else order
        shard = setup.join(parts, order, threads)
        table = shard.table
        if protocol.score_ties == "file":
            # The devkit breaks ties by the order of the file, for which that of the images stands.
            table = replace(table, rows=np.arange(len(table.rows), dtype=np.int32))
        warnings += repeats + setup.warnings(shard) + check_protocol(protocol)
        source, absentees = (
            "gt" if gt is None else gt.source,
            0 if missing == "skip" else len(unseen),
        )
        classes = Catalog(shard.class_ids) if setup.classes is None else setup.classes
        warnings += check_matches(table, source, "pred", warnings, absentees, classes)
        settings: dict[str, object] = {
            "image_count": len(order),
            "image_ids": shard.keys if unseen and missing == "skip" else None,
            "classes": list(shard.class_ids),
        }
        images = Catalog([at if isinstance(k, Unnamed) else k for at, k in enumerate(shard.keys)])
        result = build_result(
            table,
            classes,
            protocol,
            settings=settings,
            warnings=warnings,
            threads=threads,
            images=images if gt is None else gt.images.take(gt.images.find(images.ids)),
            shape_digests=shard.digests,
        )
        warn(result.warnings)
        return result

    def reset(self) -> None:
        """Forget all images. The settings stay, and so does a ground truth that was read."""
        with STATE_LOCK:
            super().reset()
            self._waiting: list[Batch] = []
            self._waiting_rows = 0

    def _read(self, pred: object, gt: object) -> Batch:
        own = self._setup.gt
        if own is not None and gt is not None:
            raise InputError(
                f"This evaluator was built on the ground truth {own.source}, so update takes no "
                "gt. Leave out one of the two."
            )
        if own is None and gt is None:
            raise InputError("update needs gt, since this evaluator was built without one.")
        if pred is None:
            raise InputError("pred is None, but must be a list with one dict for each image.")
        return read_batch(self._setup, pred, gt)

    def _seal(self) -> LazyShard | None:
        """Make one part of the batches that wait. Call this with the lock held."""
        if not self._waiting:
            return None
        part = LazyShard(self._setup, self._waiting)
        self._parts, self._waiting, self._waiting_rows = [*self._parts, part], [], 0
        return part

    def _shards(self) -> list[Shard]:
        return [part.get(thread_count(self._threads)) for part in self._snapshot()]

    def _content(self, part: Shard, image: int) -> tuple[tuple, tuple]:
        """The ground truth and the outcomes of one image, in a form that no other image affects."""
        table = part.table
        pred_part = slice(*table.image.searchsorted(np.array([image, image + 1], np.int32)))
        gt_part = slice(*table.gt_image.searchsorted(np.array([image, image + 1], np.int32)))

        def classes(labels: Array) -> tuple[str, ...]:
            pooled = self._setup.protocol.class_agnostic
            return () if pooled else tuple(str(part.class_ids[at]) for at in labels.tolist())

        outcomes = (table.score[pred_part], table.hit[:, pred_part], table.ignored[:, pred_part])
        return (
            (classes(table.gt_label[gt_part]), table.gt_ignored[:, gt_part].tobytes()),
            (classes(table.label[pred_part]), *(column.tobytes() for column in outcomes)),
        )

    def _snapshot(self) -> list[LazyShard]:
        with STATE_LOCK:
            self._seal()
            return super()._snapshot()

    def _difference(self, other: "DetectionEvaluator") -> str | None:
        if not same_gt(self._setup.gt, other._setup.gt):
            return "they were not built on the same ground truth"
        return super()._difference(other)

    def _settings(self) -> dict[str, object]:
        return settings_to_json(self._setup)

    def _state(self) -> State:
        return to_state(self._setup, self._one_shard())

    def _images_state(self) -> State:
        # A ground truth, or a list of classes, can be far larger than a batch.
        bare = replace(self._setup, known=None, pred_classes=None, chosen=None, gt=None)
        return to_state(bare, self._one_shard())

    def _add_images(self, state: State) -> None:
        self._parts.append(LazyShard(self._setup, from_state(state)[1]))

    def _one_shard(self) -> Shard:
        parts = self._shards()
        images = range(sum(len(part.keys) for part in parts))
        return self._setup.join(parts, images, thread_count(self._threads))

    def _restore(self, state: State) -> None:
        self._setup, shard = from_state(state)
        self._parts = [LazyShard(self._setup, shard)]
