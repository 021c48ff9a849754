"""One side of a sequence as checked columns, wherever its numbers came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import deflate
import numpy as np

from cveval.annotations.columns import Id
from cveval.arrays.grouping import grouped, numbered
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.kernels.boxes import SURVEY_SIZE, survey_boxes
from cveval.kernels.mot_rows import rank_values

# Below this, a float64 holds every whole number.
EXACT_FLOATS = 2**53
LARGEST_COORDINATE = 1e15
# The range of values for each row, up to which they are numbered by a table.
_SPARSEST = 4
# Stored digests depend on this.
_DIGESTED_ROWS = 1 << 16


class Origin(NamedTuple):
    """Where rows came from."""

    name: str
    # What a row is called there, and the number of each: a first number, or one for each row.
    unit: str
    numbers: int | Array

    def within(self, row: int) -> str:
        number = self.numbers + row if isinstance(self.numbers, int) else self.numbers[row]
        return f"{self.unit} {number}"

    def place(self, row: int) -> str:
        return f"{self.name}, {self.within(row)}"

    def take(self, rows: Array) -> "Origin":
        numbers = self.numbers + rows if isinstance(self.numbers, int) else self.numbers[rows]
        return self._replace(numbers=numbers)


class RawRows(NamedTuple):
    """The columns as they were read. `ids` and `labels` may hold Python objects."""

    origin: Origin
    frames: Array
    ids: Array
    # xywh, as C-contiguous float64.
    boxes: Array
    flags: Array | None
    labels: Array | None
    # The columns that a row has in all.
    width: int
    # The name of each row's sequence, if a column says it.
    videos: list[str] | None = None
    # Why these rows can be scored only by a protocol that the caller names.
    ambiguity: str = ""
    # The boxes as xyxy, if they were given so: left plus width may miss right by a bit.
    corners: Array | None = None
    # True where the ground truth is too truncated or occluded to count for KITTI.
    obscured: Array | None = None
    # The protocol whose own format these rows came in.
    protocol: str = ""
    # The frames of each video, if the format also lists those without boxes.
    listed: dict[str, Array] | None = None
    # For each column of unknown name, what gives its cells.
    unread: dict[str, Callable[[], list[str]]] | None = None
    # The different names of classes, if `labels` holds positions among these.
    label_names: list[str] | None = None

    def video_names(self) -> list[str]:
        """List the videos that the rows name, if any."""
        return [name for name in dict.fromkeys(self.listed or self.videos or ()) if name]

    def take(self, rows: Array) -> "RawRows":
        """Some rows, as one sequence."""
        columns = {name: _taken(getattr(self, name), rows) for name in ROW_COLUMNS}
        return self._replace(origin=self.origin.take(rows), videos=None, unread=None, **columns)


# The fields of `RawRows` that have a value for each row, or are None.
ROW_COLUMNS = ("frames", "ids", "boxes", "flags", "labels", "corners", "obscured")


def _taken(column: Array | None, rows: Array) -> Any:
    return None if column is None else column.take(rows, axis=0)


class Coded(NamedTuple):
    """A column as its different values, in ascending order, and each row's position among them."""

    # int64, or Python's integers where they need more, or ids that are text.
    values: Array
    codes: Array

    @classmethod
    def of(cls, column: Array) -> "Coded":
        # Frames and ids mostly count up, and then a table keeps to the cache where hashing cannot.
        if column.dtype != object:
            table = np.empty(_SPARSEST * len(column) + 1, np.int32)
            values, codes = np.empty(len(column), np.int64), np.empty(len(column), np.int32)
            if (count := rank_values(column, table, values, codes)) >= 0:
                return cls(values[:count].copy(), codes)
        distinct, codes = numbered(column)
        values, ranks = np.unique(np.array(distinct, column.dtype), return_inverse=True)
        return cls(values, ranks.astype(np.int32).take(codes))

    def take(self, rows: Array) -> "Coded":
        used, codes = Coded.of(self.codes[rows].astype(np.int64))
        return Coded(self.values[used], codes)


@dataclass(frozen=True, eq=False)
class TrackRows:
    """The ground truth or the predictions of one sequence, in the order of their file."""

    origin: Origin
    frames: Coded
    ids: Coded
    boxes: Array
    # False where the ground truth's seventh column is zero.
    counted: Array
    # The values of the eighth column, and each row's position among them. There are none if it is
    # absent or has fractions.
    classes: list[Id]
    label: Array
    width: int
    # What `survey_boxes` counts.
    traits: Array
    warnings: tuple[str, ...]
    ambiguity: str
    # As in `RawRows`, where `listed` is of this sequence alone.
    corners: Array | None = None
    obscured: Array | None = None
    protocol: str = ""
    listed: Array | None = None

    def __len__(self) -> int:
        return len(self.boxes)

    def take(self, rows: Array) -> "TrackRows":
        return replace(
            self,
            origin=self.origin.take(rows),
            frames=self.frames.take(rows),
            ids=self.ids.take(rows),
            boxes=self.boxes.take(rows, axis=0),
            counted=self.counted[rows],
            label=self.label[rows],
            corners=_taken(self.corners, rows),
            obscured=_taken(self.obscured, rows),
        )

    def digest(self) -> int:
        """Digest the rows frame by frame, in the order that breaks ties there. It is never 0."""
        # A column of -1 says as little as none.
        classes = [] if self.classes == [-1] else self.classes
        values = self.frames.values.tolist(), self.ids.values.tolist(), classes
        digest = deflate.crc32(repr(values).encode())
        columns = [self.boxes, self.frames.codes, self.ids.codes, self.counted, self.label]
        if self.obscured is not None and self.obscured.any():
            columns.append(self.obscured)
        rows = grouped(self.frames.codes, len(self.frames.values), self.frames.codes)[0]
        for start in range(0, len(rows), _DIGESTED_ROWS):
            for column in columns:
                some = column.take(rows[start : start + _DIGESTED_ROWS], axis=0)
                digest = deflate.crc32(some.reshape(-1).view(np.uint8), digest)
        return (len(self) + 1) << 32 | digest

    def of_class(self, name: Id) -> Array:
        """Which rows have this class."""
        return self.label == (self.classes.index(name) if name in self.classes else -1)


def checked_rows(raw: RawRows, is_gt: bool) -> TrackRows:
    """Refuse what is not finite, and cut off fractions where TrackEval does."""
    origin, count, warnings = raw.origin, len(raw.boxes), list[str]()
    traits, nowhere = np.zeros(SURVEY_SIZE, np.int64), np.zeros(count, np.int32)
    bad = survey_boxes(raw.boxes, nowhere, np.empty((0, 2)), LARGEST_COORDINATE, traits)
    if bad >= 0:
        raise InputError(
            f"{origin.place(bad)}: the box is {brief(raw.boxes[bad])}, but must be four finite "
            f"numbers below {LARGEST_COORDINATE:g}. Correct or remove this row."
        )

    def whole(values: Array, what: str) -> Array:
        numbers = _truncated(values, origin, what)
        if values.dtype.kind == "f" and (fractions := numbers != values).any():
            row = int(fractions.argmax())
            warnings.append(
                f"{origin.place(row)}: the {what} is {values[row]}, and is taken for "
                f"{numbers[row]}, as TrackEval takes it. Check the order of the columns."
            )
        return numbers

    counted = np.ones(count, bool)
    if is_gt and raw.flags is not None:
        counted = whole(raw.flags, "flag (0 ignores a box)") != 0
    frames, ids = Coded.of(whole(raw.frames, "frame")), Coded.of(whole(raw.ids, "id"))
    classes, label = _classes(raw.labels, origin) or ([], nowhere)
    if raw.label_names is not None:
        classes = [raw.label_names[int(at)] for at in classes]
    return TrackRows(
        origin,
        frames,
        ids,
        raw.boxes,
        counted,
        classes,
        label,
        raw.width,
        traits,
        tuple(warnings),
        raw.ambiguity,
        raw.corners,
        raw.obscured,
        raw.protocol,
        next(iter(raw.listed.values())) if raw.listed else None,
    )


def _truncated(values: Array, origin: Origin, what: str) -> Array:
    """As int64, or as Python's integers where they need more."""
    if values.dtype == object or not len(values):
        return values if len(values) else np.empty(0, np.int64)
    if values.dtype.kind in "bi" or (values.min() > -(2.0**63) and values.max() < 2.0**63):
        return values.astype(np.int64)
    if not (finite := np.isfinite(values)).all():
        row = int(finite.argmin())
        raise InputError(
            f"{origin.place(row)}: the {what} is {values[row]}, but must be a whole number. "
            "Correct or remove this row."
        )
    return np.array(list(map(int, values.tolist())), object)


def _classes(labels: Array | None, origin: Origin) -> tuple[list[Id], Array] | None:
    if labels is None:
        return None
    numbers = _truncated(labels, origin, "class")
    return numbered(numbers) if (numbers == labels).all() else None
