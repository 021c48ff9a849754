"""The columns that only a header can point out: of videos, of ignored boxes, and unknown ones."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from cveval.arrays.grouping import grouped, numbered
from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.io.csv_table import as_float, is_missing
from cveval.tracking.mot.headers import ColumnOrder
from cveval.tracking.mot.kitti import is_obscured
from cveval.tracking.mot.rows import RawRows

_FLAG_COLUMN = 6
_NO = ("0", "0.0", "0,0", "false", "no")


def with_named_columns(
    raw: RawRows, order: ColumnOrder, header: Sequence[str], texts: Callable[[int], list[str]]
) -> RawRows:
    """Add what those columns say to the rows. `texts` gives the cells of a column."""
    for at in order.videos:
        cells = texts(at)
        if raw.videos is None:
            if gaps := set(filter(is_missing, set(cells))):
                row = min(map(cells.index, gaps))
                raise InputError(
                    f"{raw.origin.place(row)}: its {brief(header[at])} is missing. Name the video "
                    "in every row, or remove this column."
                )
            raw = raw._replace(videos=cells)
        # A camera divides a scene, but an id beside a name only repeats it.
        elif len(set(zip(raw.videos, cells, strict=True))) > len(set(raw.videos)):
            raw = raw._replace(videos=list(map("/".join, zip(raw.videos, cells, strict=True))))
    if raw.videos and _one_for_each_frame(raw.videos, raw.frames.tolist()):
        raise InputError(
            f"{raw.origin.name}: the column {brief(header[order.videos[0]])} is taken to name "
            "videos, but has another value in each frame. Rename or remove it."
        )
    for at in order.unknown:
        if _could_matter(set(texts(at)), is_flag=at == _FLAG_COLUMN):
            raw = raw._replace(
                ambiguity=f"{raw.origin.name}: the column {brief(header[at])} is not known, but "
                "stands where MOTChallenge has the flag or the class. If it says which boxes "
                "count, name it 'flag', and if it has their classes, 'class'. To leave it unused, "
                "name the protocol (--protocol mot15 or multiclass)."
            )
    if order.unread and not raw.videos:
        raw = raw._replace(unread={header[at]: partial(texts, at) for at in order.unread})
    # KITTI's classes have names, so other tables need not be read for its rules.
    marks = order.truncation, order.occlusion
    if marks != (None, None) and raw.labels is not None and raw.labels.dtype == object:
        levels = (np.zeros(1) if at is None else _levels(texts(at)) for at in marks)
        raw = raw._replace(obscured=is_obscured(*levels))
    if order.ignore is None:
        return raw
    ignored = np.array(
        [cell.lower() not in _NO and not is_missing(cell) for cell in texts(order.ignore)]
    )
    if not ignored.any():
        return raw
    marked = f"{raw.origin.place(int(ignored.argmax()))}: its {brief(header[order.ignore])} is set"
    flags = np.where(ignored, 0, 1 if raw.flags is None else raw.flags)
    return raw._replace(flags=flags, ambiguity=ignored_regions(marked))


def _levels(cells: list[str]) -> Array:
    return np.array([1.0 if cell.lower() == "true" else as_float(cell) for cell in cells])


def ignored_regions(evidence: str) -> str:
    """The refusal of ground truth that has regions to be ignored."""
    return (
        f"{evidence}, which marks an ignored region. VisDrone, KITTI, BDD100K and others drop the "
        "predictions in such regions, each by its own rule. Name the protocol (--protocol kitti or "
        "bdd100k), or use another benchmark's own evaluator. To count those predictions as false, "
        "pass --protocol multiclass, or mot15 for all classes as one."
    )


def by_video(raw: RawRows) -> dict[str, RawRows]:
    """The rows of each sequence that a column of videos names."""
    names, codes = numbered(np.array(raw.videos, object))
    rows, offsets = grouped(codes, len(names), codes)
    found = {name: raw.take(rows[offsets[at] : offsets[at + 1]]) for at, name in enumerate(names)}
    for name, frames in (raw.listed or {}).items():
        found[name] = (found.get(name) or raw.take(rows[:0]))._replace(listed={name: frames})
    return found


def _one_for_each_frame(videos: list[str], frames: list[float]) -> bool:
    return 1 < len(set(videos)) == len(set(frames)) == len(set(zip(videos, frames, strict=True)))


def _could_matter(cells: set[str], *, is_flag: bool) -> bool:
    """Whether the scores would change if these were the values of the flag, or of the class."""
    if is_flag:
        return any(cell.lower() in _NO for cell in cells)
    return len(cells) > 1 and not any(as_float(cell) % 1 > 0 for cell in cells)
