"""`MaskEvaluator`: scores label images batch by batch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, Literal, overload

import numpy as np

from cveval.base.aliases import PathLike
from cveval.base.options import Extent, listed
from cveval.base.tensors import as_array
from cveval.base.threads import thread_count
from cveval.errors import InputError
from cveval.labels.cells import merge_cells, sum_by_pair
from cveval.labels.decode import NO_LABEL, SIDES
from cveval.labels.numbering import candidates
from cveval.labels.pairs import mask_pairs
from cveval.labels.planes import CLASS_AXIS, as_images, has_class_axis
from cveval.labels.settings import USUAL_VOID, MaskSettings
from cveval.results.state import State
from cveval.running.evaluator import KeptUnit, TaskEvaluator, checked_ids
from cveval.running.runner import Runner
from cveval.running.task import UnitInfo
from cveval.segmentation.device_batches import reduced, unread
from cveval.segmentation.options import (
    LabelImages,
    OneSided,
    Preset,
    ScoringOptions,
    SurfaceConvention,
    Tolerance,
)
from cveval.segmentation.result import MaskResult
from cveval.segmentation.state import from_state, settings_of, to_state
from cveval.segmentation.surface.settings import checked_spacing
from cveval.segmentation.task import MaskCollector, MaskTask, Measured

if TYPE_CHECKING:
    from typing_extensions import TypeVar, Unpack

    from cveval.segmentation.instances import InstanceResult
    from cveval.segmentation.soft.scores import SoftResult

    Scores = TypeVar("Scores", default=MaskResult)
else:
    from typing import TypeVar

    Scores = TypeVar("Scores")


class MaskEvaluator(TaskEvaluator, Generic[Scores]):
    """Scores label images batch by batch, as `evaluate_masks` would score them all at once.

    Only the counts of each image are kept. The result does not depend on how images with ids were
    batched, ordered or shared among evaluators. Several threads may call one evaluator at once.

    The options are those of `evaluate_masks`. Give `num_classes` or `class_names`, so that
    `update` refuses a label that is out of range.

    Examples
    --------
    >>> evaluator = MaskEvaluator(num_classes=2)
    >>> evaluator.update(pred=[[0, 1, 1, 1, 0]], gt=[[0, 0, 1, 1, 255]])
    >>> round(evaluator.compute().summary["mIoU"], 4)
    0.5833
    """

    _kind = "MaskEvaluator"
    _task: MaskTask

    @overload
    def __init__(
        self: "MaskEvaluator[MaskResult]",
        *,
        instances: Literal[False] = False,
        soft: Literal[False] = False,
        **options: "Unpack[ScoringOptions]",
    ) -> None: ...
    @overload
    def __init__(
        self: "MaskEvaluator[InstanceResult]",
        *,
        instances: Literal[True],
        **options: "Unpack[ScoringOptions]",
    ) -> None: ...
    @overload
    def __init__(
        self: "MaskEvaluator[SoftResult]",
        *,
        soft: Literal[True],
        **options: "Unpack[ScoringOptions]",
    ) -> None: ...
    @overload
    def __init__(
        self: "MaskEvaluator[MaskResult | InstanceResult | SoftResult]",
        *,
        instances: bool = False,
        soft: bool = False,
        **options: "Unpack[ScoringOptions]",
    ) -> None: ...
    def __init__(
        self,
        *,
        num_classes: int | None = None,
        class_names: PathLike | Iterable[str] | Mapping[int, str] | None = None,
        ignore_index: int | Iterable[int] | None = USUAL_VOID,
        reduce_zero_label: bool = False,
        label_map: PathLike | Mapping[int, int] | None = None,
        pred_label_map: PathLike | Mapping[int, int] | None = None,
        palette: PathLike | Iterable[Sequence[int]] | None = None,
        preset: Preset | None = None,
        threshold: float | None = None,
        resize: bool = False,
        extent: Extent | None = None,
        empty_score: float | None = None,
        boundary: bool = False,
        surface: bool = False,
        include_background: bool = False,
        dilation_ratio: float | None = None,
        spacing: float | Iterable[float] | None = None,
        tolerance: Tolerance | None = None,
        surface_convention: SurfaceConvention | None = None,
        one_sided: OneSided | None = None,
        instances: bool = False,
        iou_thresholds: float | Iterable[float] | None = None,
        exclude_background: bool = False,
        regions: PathLike | Mapping[str, int | Iterable[int]] | None = None,
        multilabel: bool | None = None,
        instance_weighted: bool = False,
        components: bool = False,
        connectivity: int | None = None,
        soft: bool = False,
        threads: int | None = None,
    ) -> None:
        # Every parameter but these two is an option of the job.
        options = dict(locals())
        del options["self"], options["threads"]
        TaskEvaluator.__init__(self, threads)
        self._task = MaskTask.from_options(**options)

    def update(  # type: ignore[override]
        self,
        pred: LabelImages,
        gt: LabelImages,
        *,
        image_ids: object = None,
        spacing: object = None,
    ) -> None:
        """Score one more batch. If that fails, the evaluator is as it was.

        Parameters
        ----------
        pred, gt
            Labels of shape (height, width) or (images, ...), or lists of arrays or of files.
            Either may be one-hot or multi-label, and
            `pred` may be logits or probabilities, with the classes
            right after the axis of images, or last.
            Arrays may be tensors on any device. They are not changed, and none is kept.
        image_ids
            A number or a name for each image, by which a repeated image counts once.
        spacing
            For `surface`, a voxel's size along each axis: a row for each image, or one for all.
        """
        if _is_empty(pred) and _is_empty(gt):
            return
        job = self._task
        image_ids = None if image_ids is None else listed(image_ids)
        if image_ids is None or len(image_ids) == 1:
            gt, pred = as_images(gt, pred, job.settings)
        gt_side, pred_side, measured = reduced(gt, pred, job)
        pairs = (
            mask_pairs(gt_side, pred_side, job.settings)[0]
            if measured is None
            else unread(measured)
        )
        ids = checked_ids(image_ids, len(pairs)) or [None] * len(pairs)
        named = zip(pairs, ids, strict=True)
        pairs = [pair if key is None else pair._replace(name=str(key)) for pair, key in named]
        if spacing is not None:
            spaced = zip(pairs, self._spacings(spacing, len(pairs)), strict=True)
            pairs = [pair._replace(spacing=own) for pair, own in spaced]
        if measured is None:
            found: list[Measured] = []
            Runner(thread_count(self._threads)).measure(
                job, pairs, lambda _, one: found.append(one)
            )
            measured = found
        if has_class_axis(pred, job.settings):
            measured = [one._replace(readings=(*one.readings, CLASS_AXIS)) for one in measured]
        # A bad label must fail here, where it can be traced, and not spoil a whole epoch.
        if not _are_sound(measured, job.settings):
            check = MaskCollector(job)
            for both in zip(map(UnitInfo.of, pairs), measured, strict=True):
                check.add(*both)
            check.check_labels()
        self._keep(ids, list(map(UnitInfo.of, pairs)), measured)

    def compute(self) -> Scores:
        """The result for all images so far. More may be added afterwards.

        Images are listed by id, and those without one come last, in the order of their arrival.
        An image that came more than once counts once.

        Raises
        ------
        InputError
            If one image id came with different ground truths; or on one of several ranks, unless
            `sync` or `merge` has joined them.
        """
        return super().compute()

    def _content(self, unit: KeptUnit) -> tuple[object, object]:
        return _content(unit.part)

    def _spacings(self, given: object, images: int) -> list[tuple[float, ...]]:
        if self._task.contours is None or not self._task.contours.surface:
            raise InputError("spacing has no effect without surface.")
        rows = np.atleast_2d(as_array(given, "spacing"))
        if rows.ndim > 2 or len(rows) not in (1, images):
            raise InputError(
                f"spacing has shape {rows.shape}, but there are {images} images. Give a row for "
                "each image, with a number for each of its axes."
            )
        return [checked_spacing(row) for row in rows] * (images // len(rows))

    def _settings(self) -> dict[str, object]:
        settings = settings_of(self._task)
        # They tell a default from the same void given, and earlier releases did not save them.
        settings.pop("reads_nodata", None)
        settings.pop("void_is_default", None)
        contours = settings.pop("contours")
        return settings | (contours or {})

    def _state(self) -> State:
        return to_state(self._task, self._snapshot())

    def _restore(self, state: State) -> None:
        self._task, self._parts = from_state(state)


def _is_empty(side: object) -> bool:
    """Whether a batch has no images, as the last one of a rank may."""
    if isinstance(side, list | tuple):
        return not side
    shape: tuple[int, ...] = getattr(side, "shape", ())
    return len(shape) >= 3 and shape[0] == 0


def _are_sound(measured: list[Measured], settings: MaskSettings) -> bool:
    """Whether every label is plainly a class or void, which is far quicker told than scored."""
    parts = [one.cells for one in measured if one.cells is not None]
    if not parts:
        return True
    cells = np.concatenate(parts)
    allowed = {*(settings.labels or range(256)), *settings.voids, NO_LABEL}
    # The last numbering is the one that is left when a value fits no other.
    sides = (candidates(settings, side)[-1].apply(cells[:, n]) for n, side in enumerate(SIDES))
    return all(allowed.issuperset(labels.tolist()) for labels in sides)


def _content(measured: Measured) -> tuple[object, object]:
    """The ground truth and the outcome of one image, as far as they are kept."""
    if measured.matches is not None:
        hits, _, missed, _ = measured.matches.counts[0]
        return hits + missed, (measured.matches.counts.tobytes(), measured.matches.largest)
    if measured.levels is not None:
        return measured.levels[:, 1:].sum(0).tobytes(), measured.levels.tobytes()
    if measured.planes is not None:
        return measured.planes[:, 1::2].tobytes(), measured.planes.tobytes()
    assert measured.cells is not None
    cells = merge_cells([measured.cells])
    gt = sum_by_pair(cells[:, 0], cells[:, 0], cells[:, 2])
    tables = () if measured.contours is None else measured.contours.tables.values()
    return gt.tobytes(), (cells.tobytes(), *(scores.tobytes() for _, scores in tables))
