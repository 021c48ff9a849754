"""Scores label images: pairs, then the counts of each image, then the result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, overload

from cveval.base.aliases import PathLike
from cveval.base.options import Missing
from cveval.base.threads import thread_count
from cveval.errors import warn
from cveval.segmentation.labels.pairs import mask_pairs
from cveval.segmentation.labels.workers import stream_pairs
from cveval.segmentation.options import (
    FolderOptions,
    LabelImages,
    OneSided,
    Preset,
    SurfaceConvention,
)
from cveval.segmentation.pipeline import USUAL_VOID, MaskCollector, MaskJob
from cveval.segmentation.result import MaskResult

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from cveval.segmentation.instances import InstanceResult


@overload
def evaluate_masks(
    gt: LabelImages,
    pred: LabelImages,
    *,
    instances: Literal[False] = False,
    **options: "Unpack[FolderOptions]",
) -> MaskResult: ...
@overload
def evaluate_masks(
    gt: LabelImages,
    pred: LabelImages,
    *,
    instances: Literal[True],
    **options: "Unpack[FolderOptions]",
) -> "InstanceResult": ...
@overload
def evaluate_masks(
    gt: LabelImages, pred: LabelImages, *, instances: bool, **options: "Unpack[FolderOptions]"
) -> "MaskResult | InstanceResult": ...
def evaluate_masks(
    gt: LabelImages,
    pred: LabelImages,
    *,
    num_classes: int | None = None,
    class_names: PathLike | Iterable[str] | Mapping[int, str] | None = None,
    ignore_index: int | None = USUAL_VOID,
    reduce_zero_label: bool = False,
    label_map: PathLike | Mapping[int, int] | None = None,
    pred_label_map: PathLike | Mapping[int, int] | None = None,
    palette: PathLike | Iterable[Sequence[int]] | None = None,
    preset: Preset | None = None,
    threshold: float | None = None,
    resize: bool = False,
    empty_score: float | None = None,
    boundary: bool = False,
    surface: bool = False,
    include_background: bool = False,
    dilation_ratio: float | None = None,
    spacing: float | Iterable[float] | None = None,
    tolerance: float | None = None,
    surface_convention: SurfaceConvention | None = None,
    one_sided: OneSided | None = None,
    instances: bool = False,
    iou_thresholds: float | Iterable[float] | None = None,
    image_set: PathLike | Iterable[str] | None = None,
    missing: Missing = "error",
    gt_suffix: str | None = None,
    pred_suffix: str | None = None,
    threads: int | None = None,
    executor: object = None,
    progress: Callable[[int, int], object] | None = None,
) -> "MaskResult | InstanceResult":
    """Score segmentation masks, in images or volumes.

    Counts are pooled over all images. A class that neither side has is NaN and is left out of
    the means; one that is only predicted has an IoU of 0.

    Parameters
    ----------
    gt, pred
        Two folders, whose files are paired by name. Or, for each: a file, an array of shape
        (height, width), a stack of shape (images, ...), or a list of files or arrays.
    num_classes
        The number of classes, background included. By default the names or the labels decide.
    class_names
        The names in order, a mapping from label to name, or a file of either.
    ignore_index
        The void label, or None. Void ground truth is not scored, and predicting void is a miss.
        With two classes or an inferred count, a side of only 0 and 255 is read as 0 and 1.
    reduce_zero_label
        In the ground truth only, make 0 void and lower the other labels by one.
    label_map, pred_label_map
        New labels for stored values of the ground truth and the prediction: a mapping or a file.
    palette
        For colour masks, the (R, G, B) of each class, or a file with one such line a class.
    preset
        "voc", "cityscapes" or "ade20k": that data set's names, void and numbering.
    threshold
        Make every value above this foreground, on both sides, with no void.
    resize
        Scale a prediction of another size to its ground truth, by nearest neighbour.
    empty_score
        In per-image figures, the score of a class that an image has on neither side. By default
        it has none, and is left out.
    boundary, dilation_ratio
        Add `boundary_IoU`, in a band of this fraction of the image diagonal: 0.02 by default.
    surface
        Add `HD`, `HD95`, `ASSD` and `surface_Dice`. Like `boundary_IoU`, each is computed per
        image and class, and averaged over images, then over classes.
    include_background
        Measure the boundary and surface of class 0 too.
    spacing, tolerance
        A pixel's size along each array axis: by default from the header, or else 1. And, in that
        unit, how far apart surfaces may be for `surface_Dice`: 1 by default.
    surface_convention
        `HD95` is the larger of the two directed percentiles ("monai", the default), or the
        percentile of both directions pooled ("medpy").
    one_sided
        For a class that an image has on one side only, each distance is the image's "diagonal"
        (the default), or is left out ("skip"). Its other scores are 0, and it is counted.
    instances, iou_thresholds
        Take each value but 0 for an object, and match objects at these IoUs: 0.5 by default.
        There is then no void unless `ignore_index` is given.
    image_set
        The names of the images to score, or a file that lists them.
    missing
        For a ground truth with no prediction: "error", "skip" or "empty".
    gt_suffix, pred_suffix
        Use only the files whose names end so, before the extension. By default it is inferred.
    threads
        By default, the cores that the process may use. The result does not depend on it.
    executor
        A `distributed.Client` or a `concurrent.futures.Executor`, whose workers read the files,
        and so must see the same paths. The result does not depend on it.
    progress
        Called with the images done and their total after each one, on any of the threads.

    Returns
    -------
    MaskResult
        With `summary`, `per_class`, `confusion_matrix`, `image_mean`, `per_image` and
        `worst_images()`.
    InstanceResult
        For `instances`, with `summary`, `per_threshold` and `per_image`.

    Examples
    --------
    >>> result = evaluate_masks([[0, 0, 1, 1, 255]], [[0, 1, 1, 1, 0]])
    >>> result.confusion_matrix.tolist()
    [[1, 1], [0, 2]]
    >>> round(result.summary["mIoU"], 4)
    0.5833
    """
    threads = thread_count(threads)
    job = MaskJob.from_options(
        num_classes=num_classes,
        class_names=class_names,
        ignore_index=ignore_index,
        reduce_zero_label=reduce_zero_label,
        label_map=label_map,
        pred_label_map=pred_label_map,
        palette=palette,
        preset=preset,
        threshold=threshold,
        resize=resize,
        empty_score=empty_score,
        boundary=boundary,
        surface=surface,
        include_background=include_background,
        dilation_ratio=dilation_ratio,
        spacing=spacing,
        tolerance=tolerance,
        surface_convention=surface_convention,
        one_sided=one_sided,
        instances=instances,
        iou_thresholds=iou_thresholds,
    )
    pairs, warnings = mask_pairs(
        gt,
        pred,
        job.settings,
        image_set=image_set,
        missing=missing,
        gt_suffix=gt_suffix,
        pred_suffix=pred_suffix,
    )
    collector = MaskCollector(job)
    if executor is None:
        stream_pairs(job.measure, pairs, threads, collector.add, progress)
    else:
        from cveval.segmentation.remote import collect_remotely

        collect_remotely(collector, pairs, executor, progress)
    result = collector.result(warnings)
    warn(result.warnings)
    return replace(result, settings=result.settings | {"missing": missing})
