"""One dict of arrays for each image, as torchvision has them, checked and copied into columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cveval.annotations.boxes import BOX_FORMATS, to_xywh, to_xyxy
from cveval.annotations.columns import Annotations, Catalog
from cveval.base.aliases import Array
from cveval.base.lazy import LazyTable
from cveval.base.tensors import as_array
from cveval.detection.checks import LARGEST_COORDINATE
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, brief, check_choice, some
from cveval.formats.arrays.entries import Entries

if TYPE_CHECKING:
    from cveval.detection.batches.ragged import RaggedReader

# The value of each optional column where an image lacks it. NaN is filled in from the shape.
_DEFAULTS = {"area": np.nan, "iscrowd": 0, "difficult": 0, "boxes": np.nan}
_LARGEST = {"boxes": LARGEST_COORDINATE, "keypoints": LARGEST_COORDINATE, "labels": 2.0**53}
_FINITE = float(np.finfo(np.float64).max)
_RAGGED_READERS: "LazyTable[RaggedReader]" = LazyTable(
    {
        "masks": "cveval.detection.batches.ragged:MASKS",
        "tracks": "cveval.detection.batches.ragged:TRACKS",
    }
)


class BatchSide(NamedTuple):
    """One side of a batch. Its columns are copies, in the caller's types; text is `object`."""

    # The number of objects in each image.
    counts: list[int]
    columns: dict[str, Array]
    # For each object, what the reader of a ragged column gave.
    ragged: list[Any]
    # For each image, the format that its boxes came with, if any.
    box_formats: list[str | None]


def read_objects(entries: Entries, side: str, protocol: Protocol) -> BatchSide:
    """Check "pred" or "gt". Boxes that pass cannot fail later, so their matching can wait."""
    texts = _text_labels(entries, side)
    labels = texts or _arrays(entries, side, "labels")
    counts = [array.size for array in labels]
    shapes: dict[str, tuple[int, ...]] = {"scores": ()} if side == "pred" else {}
    optional = ["area"] if side == "pred" else ["area", "iscrowd", "difficult"]
    geometry = protocol.geometry
    if geometry.shape is not None:
        shapes[geometry.column] = geometry.shape(protocol.similarity_options)
    optional += geometry.gt_keys if side == "gt" else ()
    label = np.concatenate(texts) if texts else _column(labels, counts, side, "labels", ())
    columns = {"labels": label}
    for key, shape in shapes.items():
        given_as = "boxes" if key == geometry.column and geometry.from_boxes else key
        arrays = _arrays(entries, side, given_as)
        if given_as != key:
            arrays = [_from_boxes(one, side, at, protocol) for at, one in enumerate(arrays)]
        columns[key] = _column(arrays, counts, side, given_as, shape)
    given = set(chain.from_iterable(entries))
    for key in given.intersection(optional, _DEFAULTS):
        columns[key] = _optional_column(entries, counts, side, key)
    ragged: list[Any] = []
    if geometry.shape is None:
        key, reader = geometry.column, _RAGGED_READERS[geometry.column]
        columns |= reader.gt_columns(entries, counts) if side == "gt" else {}
        for at, (entry, count) in enumerate(zip(entries, counts, strict=True)):
            if count and key not in entry:
                raise _lacks(entries, side, key, at)
            ragged += reader.read(entry.get(key, []), count, f'{side}[{at}]["{key}"]')
    box_formats = [entry.get("box_format") for entry in entries]
    for box_format in filter(None, box_formats):
        check_choice(f'The "box_format" in {side}', box_format, BOX_FORMATS)
    return BatchSide(counts, columns, ragged, box_formats)


def _from_boxes(boxes: Array, side: str, at: int, protocol: Protocol) -> Array:
    """One image's "boxes", in the one form of a geometry that takes several."""
    name, convert = f'{side}[{at}]["boxes"]', protocol.geometry.from_boxes
    assert convert is not None
    return convert(as_array(boxes, name), protocol.similarity_options, side == "pred", name)


def _text_labels(entries: Entries, side: str) -> list[Array]:
    """The labels of each image, if the first label of all is text; or else nothing."""
    given: list[Any] = [entry.get("labels") for entry in entries]
    first = next((labels for labels in given if _has_members(labels)), [0])
    if hasattr(first, "detach") or not isinstance(next(iter(first)), str):
        return []
    texts = []
    for at, labels in enumerate(given):
        members = list(labels) if _has_members(labels) else []
        is_sequence = hasattr(labels, "__len__") and not isinstance(labels, str)
        if not is_sequence or not all(isinstance(member, str) for member in members):
            raise InputError(
                f'{side}[{at}]["labels"] is {brief(labels)}, but must be a list of names, as other '
                "labels are. Give every object a name, or every object a number."
            )
        texts.append(np.array(list(map(str, members)), object))
    return texts


def _has_members(labels: Any) -> bool:
    return getattr(labels, "ndim", 1) == 1 and hasattr(labels, "__len__") and len(labels) > 0


def _arrays(entries: Entries, side: str, key: str) -> list[Array]:
    try:
        values = [entry[key] for entry in entries]
    except KeyError:
        raise _lacks(entries, side, key, [key in e for e in entries].index(False)) from None
    return [
        value if type(value) is np.ndarray else as_array(value, f'{side}[{at}]["{key}"]')
        for at, value in enumerate(values)
    ]


def _lacks(entries: Entries, side: str, key: str, at: int) -> InputError:
    remedy = "Add it; for an image without objects, as an empty array."
    if key == "scores":
        remedy = "Check that the predictions are given as pred, and the ground truth as gt."
    elif key != "labels" and "tracks" in entries[at]:
        remedy = "To score tracks of masks, set protocol to ytvis or ovis."
    return InputError(f'{side}[{at}] has no "{key}", only {some(entries[at], 8) or "{}"}. {remedy}')


def _optional_column(entries: Entries, counts: list[int], side: str, key: str) -> Array:
    shape = (4,) if key == "boxes" else ()
    has = [entry.get(key) is not None for entry in entries]
    if all(has):
        return _column(_arrays(entries, side, key), counts, side, key, shape)
    given = [entry if found else {key: ()} for entry, found in zip(entries, has, strict=True)]
    column = np.full((sum(counts), *shape), _DEFAULTS[key], np.float64)
    lengths = np.multiply(counts, has).tolist()
    column[np.repeat(has, counts)] = _column(_arrays(given, side, key), lengths, side, key, shape)
    return column


def _column(
    arrays: list[Array], counts: list[int], side: str, key: str, shape: tuple[int, ...]
) -> Array:
    """The arrays end to end. All are checked at once, and one by one only if that fails."""
    try:
        column = np.concatenate(arrays)
        if column.shape[1:] == shape and list(map(len, arrays)) == counts and _sound(column, key):
            return column
    except (ValueError, TypeError):
        pass
    pairs = enumerate(zip(arrays, counts, strict=True))
    checked = [_checked(one, (n, *shape), key, f'{side}[{at}]["{key}"]') for at, (one, n) in pairs]
    return np.concatenate([array for array in checked if len(array)] or [np.empty((0, *shape))])


def _sound(values: Array, key: str) -> bool:
    kind = values.dtype.kind
    if kind not in "buif":
        return False
    if not values.size or (kind != "f" and key not in ("boxes", "keypoints") and kind != "u"):
        return True
    largest = _LARGEST.get(key, _FINITE)
    if not (-largest <= float(values.min()) and float(values.max()) <= largest):
        return False
    return key != "labels" or bool((values % 1 == 0).all())


def _checked(given: Array, shape: tuple[int, ...], key: str, name: str) -> Array:
    array = as_array(given, name)
    if key == "keypoints" and array.shape == (*shape[:2], 2) and name.startswith("pred"):
        array = np.concatenate([array, np.ones_like(array[..., :1])], axis=2)
    is_flat = key == "keypoints" and array.shape == (shape[0], 3 * shape[1])
    if array.shape != shape and (is_flat or array.size == shape[0] == 0):
        array = array.reshape(shape)
    if array.shape != shape:
        remedy = " For another skeleton, give its sigmas." if key == "keypoints" else ""
        if key in ("area", "iscrowd", "difficult"):
            remedy = " If a transform removes objects, have it filter this key too."
        raise InputError(
            f"{name} has shape {array.shape}, but must have shape {shape}, with one row for each "
            f"of the image's labels.{remedy}"
        )
    if not _sound(array, key):
        row = [_sound(array[at : at + 1], key) for at in range(len(array))].index(False)
        wanted = "a whole number" if key == "labels" else "finite"
        limit = f", of size {_LARGEST[key]:g} at most" if key in _LARGEST else ""
        raise InputError(
            f"{name}[{row}] is {brief(array[row])}, but must be {wanted}{limit}. Check where it "
            "comes from."
        )
    return array


def joined_labels(batches: Sequence[BatchSide]) -> Array:
    """The labels of some batches: int64, or objects if any is text."""
    labels = [batch.columns["labels"] for batch in batches]
    if any(part.dtype == object for part in labels):
        parts = [part if part.dtype == object else part.astype(np.int64) for part in labels]
        return np.concatenate(parts, dtype=object)
    return np.concatenate(labels, dtype=np.int64, casting="unsafe")


def as_annotations(
    batches: Sequence[BatchSide],
    side: str,
    box_format: str,
    protocol: Protocol,
    images: Catalog,
    classes: Catalog,
    label: Array,
) -> Annotations:
    """One side of some batches, with the classes that `joined_labels` was turned into."""
    count = len(label)

    def column(key: str, dtype: type, *shape: int) -> Array:
        parts = [
            batch.columns[key]
            if key in batch.columns
            else np.full((len(batch.columns["labels"]), *shape), _DEFAULTS[key], dtype)
            for batch in batches
        ]
        # Arrays that were in column order are still so, which no kernel takes.
        return np.concatenate(parts, out=np.empty((count, *shape), dtype), casting="unsafe")

    given, geometry = column("boxes", np.float64, 4), protocol.geometry
    counts = list(chain.from_iterable(batch.counts for batch in batches))
    formats = [own or box_format for batch in batches for own in batch.box_formats]
    own: dict[str, Any] = {"boxes": _converted(given, formats, counts, to_xywh)}
    has_corners = protocol.on_corners and "xyxy" in formats
    if geometry.shape is not None and geometry.column not in own:
        shape = geometry.shape(protocol.similarity_options)
        own[geometry.column] = column(geometry.column, np.float64, *shape)
    if side == "gt":
        own |= {key: column(key, np.float64) for key in geometry.gt_keys if key not in own}
    annotations = Annotations(
        source=side,
        format="arrays",
        images=images,
        classes=classes,
        image=np.arange(len(counts), dtype=np.int32).repeat(counts),
        label=label,
        corners=_converted(given, formats, counts, to_xyxy) if has_corners else None,
        area=column("area", np.float64),
        crowd=column("iscrowd", bool),
        flagged=column("difficult", bool),
        score=column("scores", np.float64) if side == "pred" else None,
        **own,
    )
    annotations = geometry.from_arrays(annotations)
    area, boxes = annotations.area, annotations.boxes
    np.multiply(boxes[:, 2], boxes[:, 3], out=area, where=np.isnan(area))
    if geometry.shape is not None:
        return annotations
    ragged = [one for batch in batches for one in batch.ragged]
    built = _RAGGED_READERS[geometry.column].build(ragged, annotations.place)
    return replace(annotations, **{geometry.column: built})


def _converted(
    boxes: Array, formats: list[str], counts: list[int], convert: Callable[[Array, str], Array]
) -> Array:
    """The boxes of images that may each have their own format."""
    first, *others = dict.fromkeys(formats or ["xyxy"])
    converted = convert(boxes, first)
    for other in others:
        rows = np.repeat([one == other for one in formats], counts)
        converted[rows] = convert(boxes[rows], other)
    return converted


def no_objects(images: int, protocol: Protocol) -> BatchSide:
    """Predictions for some images in which nothing was found."""
    return read_objects([], "pred", protocol)._replace(
        counts=[0] * images, box_formats=[None] * images
    )
