"""`MaskEvaluator`: scores label images batch by batch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, overload

from cveval.base.aliases import PathLike
from cveval.base.options import Extent, listed
from cveval.io.given import takes_files
from cveval.labels.settings import USUAL_VOID
from cveval.results.state import State
from cveval.running.evaluator import KeptUnit, TaskEvaluator
from cveval.running.identity import count_once
from cveval.running.task import UnitInfo
from cveval.segmentation.base import Batch, LabelTask
from cveval.segmentation.options import (
    LabelImages,
    OneSided,
    Preset,
    ProtocolName,
    ScoringOptions,
    SurfaceConvention,
    Tolerance,
)
from cveval.segmentation.semantic.result import MaskResult
from cveval.segmentation.task import MaskTask

if TYPE_CHECKING:
    from typing_extensions import TypeVar, Unpack

    from cveval.segmentation.instances import InstanceResult
    from cveval.segmentation.soft.result import SoftResult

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
    _task: LabelTask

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
    @takes_files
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
        protocol: ProtocolName | None = None,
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
        # Every parameter but these two is an option of the task.
        options = dict(locals())
        del options["self"], options["threads"]
        TaskEvaluator.__init__(self, threads)
        self._task = MaskTask.from_options(**options)

    @takes_files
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
        ids = None if image_ids is None else listed(image_ids)
        super().update(pred, gt, image_ids=ids, batch=Batch(ids, spacing))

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
        # Apart from the counts, since state from an earlier release has no digests.
        known = [unit for unit in self._snapshot() if unit.part.digest]
        count_once([unit.key for unit in known], lambda at: (known[at].part.digest, 0))
        return super().compute()

    def _keep(
        self, ids: Sequence[int | str | None], infos: Sequence[UnitInfo], parts: Sequence[Any]
    ) -> None:
        # A bad label must fail here, where it can be traced, and not spoil a whole epoch.
        self._task.check(infos, parts)
        super()._keep(ids, infos, parts)

    def _content(self, unit: KeptUnit) -> tuple[object, object]:
        return unit.part.content()

    def _settings(self) -> dict[str, object]:
        from cveval.segmentation.state import settings_of

        settings = settings_of(self._task)
        # They tell a default from the same void given, and earlier releases did not save them.
        settings.pop("reads_nodata", None)
        settings.pop("void_is_default", None)
        contours = settings.pop("contours")
        return settings | (contours or {})

    def _state(self) -> State:
        from cveval.segmentation.state import to_state

        return to_state(self._task, self._snapshot())

    def _restore(self, state: State) -> None:
        from cveval.segmentation.state import from_state

        self._task, self._parts = from_state(state)


def _is_empty(side: object) -> bool:
    """Whether a batch has no images, as the last one of a rank may."""
    if isinstance(side, list | tuple):
        return not side
    shape: tuple[int, ...] = getattr(side, "shape", ())
    return len(shape) >= 3 and shape[0] == 0
