"""What a geometry is. Other code asks it, and never tests which one it is."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.kernels.cells import GT_COUNT, PAIR_START, PRED_COUNT, PRED_START, Cells

# Fills a flat array with the matrix of each cell. It is called from several threads at once.
Similarity: TypeAlias = Callable[[Cells, Array], None]


class SimilarityOptions(NamedTuple):
    """The fields of a protocol that a geometry may read, under their names there."""

    sigmas: tuple[float, ...]
    dilation_ratio: float
    on_corners: bool
    pixel_pad: float
    angles: tuple[str, str] | None = None


class OtherReading(NamedTuple):
    """Both sides as they may have been meant, the mistake that this supposes, and its remedy."""

    cause: str
    remedy: str
    sides: Sides


def _flat_boxes(side: Annotations, options: SimilarityOptions) -> Array | bool:
    return not options.pixel_pad and side.boxes[:, 2] * side.boxes[:, 3] == 0


class Geometry(NamedTuple):
    """One kind of shape, and how two of them are compared."""

    # A column of `Annotations`, and the key of a batch's dicts. A format lists those that it gives.
    column: str
    # From ground truth, predictions, options and a floor, below which a pair may be given as 0.
    similarity: Callable[[Annotations, Annotations, SimilarityOptions, float], Similarity]
    # Checks the column, and fills in the boxes and areas that come from it, on some threads.
    complete: Callable[[Annotations, SimilarityOptions, int], Annotations]
    # For some rows, at least one: the columns from which the digest of each shape is made.
    digest: Callable[[Annotations, Array], list[Array]]
    # The work that one prediction makes, in pairs of boxes.
    cost: int
    # The shape of one object in a batch; None for masks and tracks, which have their image's.
    shape: Callable[[SimilarityOptions], tuple[int, ...]] | None = None
    # Derives the other columns of a batch, whose boxes are NaN where none was given.
    from_arrays: Callable[[Annotations], Annotations] = lambda side: side
    # What the ground truth of a batch may hold beside the column, areas and flags.
    gt_keys: tuple[str, ...] = ()
    # What `complete` reads in the entries of images, and an evaluator must therefore keep.
    image_keys: tuple[str, ...] = ()
    label: str = "IoU"
    # What holds the objects, for the title of a result.
    unit: str = "image"
    # The iou_type that its official evaluator has for it, where another geometry has that name.
    also_called: str | None = None
    # What a protocol's own way to compare these shapes is stored as, and called by `explain`.
    name: str = ""
    # The options that only this geometry takes, and that its results list.
    options: tuple[str, ...] = ()
    # Whether only the protocols that list it, or have a variant for it, can score it.
    needs_variant: bool = False
    # Where a batch gives the column as "boxes", in several forms: from one image's array, the
    # options, whether they are predictions, and what messages call the array.
    from_boxes: Callable[[Array, SimilarityOptions, bool, str], Array] | None = None

    # For warnings. It counts the shapes that look wrong, by the fields of a `Survey`.
    count_flaws: Callable[[Annotations], dict[str, int]] = lambda side: {}
    # Which objects have no extent, so that nothing can match them.
    sizeless: Callable[[Annotations, SimilarityOptions], Array | bool] = _flat_boxes
    # Whether the similarity depends on the area that the ground truth states.
    reads_area: bool = False
    check_options: Callable[[SimilarityOptions], list[str]] = lambda options: []
    # The (n, points, 2 or more) coordinates that a writer may have clipped to the image.
    clipped_points: Callable[[Annotations], Array] | None = None
    # What `explain` tries, beside other numberings of the classes and other layouts of boxes.
    other_readings: Callable[[Sides, SimilarityOptions], Iterable[OtherReading]] = lambda *_: ()

    # What some rows add to the table of objects, after their boxes.
    table_columns: Callable[[Annotations, Array], dict[str, Array]] = lambda side, rows: {}
    # How the report draws a shape, and what it needs of one row, rounded to some digits.
    drawn_as: Literal["boxes", "polygons", "keypoints", "masks", "tracks"] = "boxes"
    drawing: Callable[[Annotations, int, int], object] = lambda side, row, digits: 0

    @property
    def is_box(self) -> bool:
        """Whether the upright boxes themselves are compared, and not shapes within them."""
        return self.column == "boxes"


def rounded(coordinates: Array) -> Array:
    """Round for a digest, so that a file and its float32 tensors are one ground truth."""
    return np.rint(coordinates * 1000)


def coordinate_columns(shapes: Array) -> list[Array]:
    """Give the columns to digest, of shapes that all have equally many numbers."""
    return list(rounded(shapes).reshape(len(shapes), -1).T)


def most_truths(cells: Cells) -> int:
    """The number of ground-truth objects in the cell that has the most."""
    return int(cells.spans[:, GT_COUNT].max(initial=0))


def pieces(cells: Cells, most_pairs: int) -> Iterator[tuple[Cells, int]]:
    """Cells in parts of about `most_pairs` pairs, so that no matrix need be held whole.

    Each comes with its number of pairs.
    """
    spans = cells.spans
    sizes = spans[:, PRED_COUNT] * spans[:, GT_COUNT]
    large = sizes > most_pairs
    # A large cell stands alone.
    cuts = (np.diff(np.cumsum(sizes) // most_pairs) > 0) | large[:-1] | large[1:]
    for group in np.split(spans, np.flatnonzero(cuts) + 1) if len(spans) else ():
        step = max(most_pairs // int(group[0, GT_COUNT]), 1)
        for done in range(0, int(group[0, PRED_COUNT]), step):
            part = group.copy()
            part[0, PRED_START] += done
            part[0, PRED_COUNT] = min(step, part[0, PRED_COUNT] - done)
            pairs = part[:, PRED_COUNT] * part[:, GT_COUNT]
            part[:, PAIR_START] = np.cumsum(pairs) - pairs
            yield cells._replace(spans=part), int(pairs.sum())


def one_cell(pred_count: int, gt_count: int) -> Cells:
    """The cell that pairs every prediction with every ground-truth object."""
    spans = np.array([[0, pred_count, 0, gt_count, 0]], np.int64)
    return Cells(spans, np.arange(pred_count, dtype=np.int32), np.arange(gt_count, dtype=np.int32))


def full_matrix(similarity: Similarity, pred_count: int, gt_count: int) -> Array:
    """The similarity of every prediction (rows) to every ground-truth object (columns)."""
    matrix = np.empty((pred_count, gt_count))
    if matrix.size:
        similarity(one_cell(pred_count, gt_count), matrix.reshape(-1))
    return matrix
