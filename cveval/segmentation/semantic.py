"""Scores label images: pairs, then the counts of each image, then the result."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.aliases import Array, PathLike
from cveval.errors import warn
from cveval.segmentation.counting import MaskPair, count_pair
from cveval.segmentation.inputs import mask_pairs
from cveval.segmentation.result import MaskResult
from cveval.segmentation.scores import mask_result
from cveval.segmentation.settings import mask_settings
from cveval.segmentation.tally import Tally
from cveval.threads import stream_tasks, thread_count

_LARGE_BLOCK_BYTES = 24 << 20


def evaluate_masks(
    gt: Any,
    pred: Any,
    *,
    num_classes: int | None = None,
    class_names: PathLike | Iterable[str] | Mapping[int, str] | None = None,
    ignore_index: int | None = 255,
    reduce_zero_label: bool = False,
    label_map: PathLike | Mapping[int, int] | None = None,
    pred_label_map: PathLike | Mapping[int, int] | None = None,
    palette: PathLike | Iterable[Sequence[int]] | None = None,
    preset: str | None = None,
    threshold: float | None = None,
    resize: bool = False,
    empty_score: float | None = None,
    image_set: PathLike | Iterable[str] | None = None,
    missing: str = "error",
    gt_suffix: str | None = None,
    pred_suffix: str | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> MaskResult:
    """Score semantic segmentation masks.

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
        The void label, or None. Void truth is not scored, and predicting void is a miss. With
        two classes or an inferred count, a side that holds only 0 and 255 is read as 0 and 1.
    reduce_zero_label
        In the truth only, make 0 void and lower the other labels by one.
    label_map, pred_label_map
        New labels for stored values of the truth, and of the prediction: a mapping or a file.
    palette
        For colour masks, the (R, G, B) of each class, or a file with one such line a class.
    preset
        "voc", "cityscapes" or "ade20k": that data set's names, void and numbering.
    threshold
        Make every value above this foreground, on both sides, with no void.
    resize
        Scale a prediction of another size to its truth, by nearest neighbour.
    empty_score
        In per-image figures, the score of a class that an image has on neither side. By default
        it has none, and is left out.
    image_set
        The names of the images to score, or a file that lists them.
    missing
        For a truth with no prediction: "error", "skip" or "empty".
    gt_suffix, pred_suffix
        Use only the files whose names end so, before the extension. By default it is inferred.
    threads
        By default, the cores that the process may use. The result does not depend on it.
    progress
        Called with the images done and their total after each one, on any of the threads.

    Returns
    -------
    MaskResult
        With `summary`, `per_class`, `confusion_matrix`, `image_mean`, `per_image` and
        `worst_images()`.

    Examples
    --------
    >>> result = evaluate_masks([[0, 0, 1, 1, 255]], [[0, 1, 1, 1, 0]])
    >>> result.confusion_matrix.tolist()
    [[1, 1], [0, 2]]
    >>> round(result.summary["mIoU"], 4)
    0.5833
    """
    threads = thread_count(threads)
    settings = mask_settings(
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
    )
    pairs, warnings = mask_pairs(
        gt,
        pred,
        settings,
        image_set=image_set,
        missing=missing,
        gt_suffix=gt_suffix,
        pred_suffix=pred_suffix,
    )
    tally = Tally(settings)
    count_into(tally, pairs, threads, progress)
    result = mask_result(tally.counts(), settings, warnings)
    warn(result.warnings)
    return replace(result, settings=result.settings | {"missing": missing})


def count_into(
    tally: Tally,
    pairs: Sequence[MaskPair],
    threads: int,
    progress: Callable[[int, int], object] | None = None,
) -> None:
    """Count the pairs on several threads, and add them to the tally in order."""
    stop = threading.Event()
    threads_a_pair = max(1, threads // max(1, len(pairs)))
    before = len(tally.images)
    # glibc returns freed memory to the system until it has seen one block this large freed. Each
    # image would then fault its pages in afresh, which doubles the time of the first call.
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)

    def count(pair: MaskPair) -> tuple[MaskPair, Array]:
        try:
            return pair, count_pair(pair, tally.settings, threads_a_pair, stop)
        except KeyboardInterrupt:
            # The other threads are waited for, and may be far from the end of a huge image.
            stop.set()
            raise

    def add(counted: tuple[MaskPair, Array]) -> None:
        tally.add(*counted)
        if progress is not None:
            progress(len(tally.images) - before, len(pairs))

    try:
        stream_tasks(count, pairs, threads, add)
    finally:
        stop.set()
