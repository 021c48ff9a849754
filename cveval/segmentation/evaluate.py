"""`evaluate_masks`: scores label images in one call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, overload

from cveval.base.aliases import PathLike
from cveval.base.missing import check_missing
from cveval.base.options import Extent, Missing
from cveval.io.given import takes_files
from cveval.labels.settings import USUAL_VOID
from cveval.running.runner import Runner
from cveval.segmentation.options import (
    FolderOptions,
    LabelImages,
    OneSided,
    Preset,
    ProtocolName,
    SurfaceConvention,
    Tolerance,
)
from cveval.segmentation.semantic.result import MaskResult
from cveval.segmentation.task import MaskTask

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from cveval.segmentation.instances import InstanceResult
    from cveval.segmentation.soft.result import SoftResult

_FILE_OPTIONS = ("image_set", "missing", "gt_suffix", "pred_suffix")


@overload
def evaluate_masks(
    gt: LabelImages,
    pred: LabelImages,
    *,
    instances: Literal[False] = False,
    soft: Literal[False] = False,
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
    gt: LabelImages, pred: LabelImages, *, soft: Literal[True], **options: "Unpack[FolderOptions]"
) -> "SoftResult": ...
@overload
def evaluate_masks(
    gt: LabelImages,
    pred: LabelImages,
    *,
    instances: bool = False,
    soft: bool = False,
    **options: "Unpack[FolderOptions]",
) -> "MaskResult | InstanceResult | SoftResult": ...
@takes_files
def evaluate_masks(
    gt: LabelImages,
    pred: LabelImages,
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
    image_set: PathLike | Iterable[str] | None = None,
    missing: Missing = "error",
    gt_suffix: str | None = None,
    pred_suffix: str | None = None,
    threads: int | None = None,
    executor: object = None,
    progress: Callable[[int, int], object] | None = None,
) -> "MaskResult | InstanceResult | SoftResult":
    """Score segmentation masks, in images or volumes.

    Counts are pooled over all images. A class that neither side has is NaN and is left out of
    the means; one that is only predicted has an IoU of 0.

    Parameters
    ----------
    gt, pred
        Two folders, whose files are paired by name. Or, for each: a file, an array of shape
        (height, width), a stack of shape (images, ...), or a list of files or arrays.
        An axis of classes, one-hot or of scores, may come first or last in an image.
        Against a folder, `gt` may be polygons too: COCO JSON, YOLO, CVAT or LabelMe.
    num_classes
        The number of classes, background included. By default the names or the labels decide.
    class_names
        The names in order, a mapping from label to name, or a file of either.
    ignore_index
        The void label, several, or None. It is not scored, and predicting it is a miss.
        By default it is 255, unless the stated classes include 255.
        With two classes or an inferred count, a side of only 0 and 255 is read as 0 and 1.
    reduce_zero_label
        In the ground truth only, make 0 void and lower the other labels by one.
    label_map, pred_label_map
        New labels for stored values of the ground truth and the prediction: a mapping or a file.
    palette
        For colour masks, the (R, G, B) of each class, or a file with one such line a class.
    preset
        "voc", "cityscapes" or "ade20k": that data set's names, void and numbering.
    protocol
        "nnunet" or "monai": add that toolkit's mean foreground `Dice` as the headline, and
        average the boundary and surface metrics by its rules.
    threshold
        Make every value above this foreground, on both sides. There is then no void unless
        `ignore_index` is given.
    resize
        Scale a prediction of another size to its ground truth, by nearest neighbour.
    extent
        For two files that lie on one lattice but cover different extents, score their "overlap"
        or their "union". By default such a pair is an error.
    empty_score
        In per-image metrics, the score of a class that an image has on neither side. By default
        it has none, and is left out.
    boundary, dilation_ratio
        Add `boundary_IoU`, in a band of this fraction of the image diagonal: 0.02 by default.
    surface
        Add `HD`, `HD95`, `ASSD` and `surface_Dice`. Like `boundary_IoU`, each is computed per
        image and class, and averaged over images, then over classes.
    include_background
        Measure the boundary and surface of class 0 too. Under "monai", its `Dice` counts too.
    spacing, tolerance
        A pixel's size along each array axis: by default from the header, or else 1. And, in that
        unit, how far apart surfaces may be for `surface_Dice`: 1 by default. The tolerance may
        be one for each class: a list, or a mapping from names or labels.
    surface_convention
        `HD95` is the larger of the two directed percentiles ("monai", the default), or the
        percentile of both directions pooled ("medpy").
    one_sided
        For a class that an image has on one side only, each distance is the image's "diagonal"
        (the default), is "infinity" (the default under the protocol "monai"), or is left out
        ("skip"). Its other scores are 0, and it is counted.
    instances, iou_thresholds
        Take each value but 0 for an object, and match objects at these IoUs: 0.5 by default.
        There is then no void unless `ignore_index` is given.
    exclude_background
        Leave class 0 out of every mean. What is predicted on it is still a false positive.
    regions
        Score these named groups of labels in place of the classes: a mapping, text such as
        "WT=1,2,3;ET=3", or a file, which may be nnU-Net's dataset.json.
    multilabel
        Whether each image has a plane for each class, so that classes may overlap. A prediction is
        then cut at `threshold`: by default 0.5 for probabilities and 0 for logits. By default,
        planes of 0 and 1 that are not one-hot are classes if as many classes are stated, and are
        an error if they could be slices as well.
    instance_weighted
        Under the Cityscapes preset, add `iIoU` and `category_iIoU`. The `_instanceIds` files
        must lie beside the ground truth; an array must hold instance ids itself.
    components, connectivity
        With `instances`, the objects are the connected components of all that is not 0. Pixels
        touch by faces (1), by edges too (2), or by corners too (3, the default).
    soft
        Score maps, as uint8, uint16 or floats of any range, against a binary ground truth.
        `threshold` then applies to the ground truth alone. Maps in a folder such as `good` need
        no masks.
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
        `summary` has `mIoU`, `mDice`, `pixel_accuracy`, `mean_class_accuracy`,
        `frequency_weighted_IoU` and `kappa`, and what the options add. Beside it are `per_class`,
        `confusion_matrix`, `image_mean`, `per_image` and `worst_images()`.
    InstanceResult
        For `instances`. `summary` has `precision`, `recall`, `F1`, `accuracy`, `PQ`, `SQ` and
        `AJI`, and with `components`, `lesion_Dice`. Beside it are `per_threshold` and `per_image`.
    SoftResult
        For `soft`. `summary` has `auroc`, `average_precision`, `best_Dice`, `best_threshold`,
        `aupro`, `image_auroc`, `MAE` and `max_F`. Beside it are `curve` and `per_image`.

    Raises
    ------
    InputError
        If a file cannot be read or paired, two sizes differ, a label is no class, or two options
        contradict each other.

    References
    ----------
    The pooled metrics are those of the VOC and Cityscapes evaluators (cityscapesscripts). HD95
    follows MONAI or MedPy, and surface Dice follows DeepMind's surface-distance. Objects match as
    in StarDist, AJI is HoVer-Net's, MAE and max F are those of PySODMetrics, and AUPRO is
    MVTec AD's.

    Examples
    --------
    >>> result = evaluate_masks([[0, 0, 1, 1, 255]], [[0, 1, 1, 1, 0]])
    >>> result.confusion_matrix.tolist()
    [[1, 1], [0, 2]]
    >>> round(result.summary["mIoU"], 4)
    0.5833
    """
    # Every other parameter is an option of the task.
    options = dict(locals())
    gt, pred = options.pop("gt"), options.pop("pred")
    runner = Runner.of(*map(options.pop, ("threads", "executor", "progress")))
    files = {key: options.pop(key) for key in _FILE_OPTIONS}
    task = MaskTask.from_options(**options)
    check_missing(missing)
    result = runner.score(task, task.pair(gt, pred, runner.threads, **files))
    return replace(result, settings=result.settings | {"missing": missing})
