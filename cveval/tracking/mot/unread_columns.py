"""Notices a column of videos whose name is not known, since its videos would be scored as one."""

import numpy as np

from cveval.arrays.grouping import numbered
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.io.column_names import column_key
from cveval.io.csv_table import as_float
from cveval.tracking.mot.rows import RawRows

_RENAME = "If it names the video of each row, call it 'video'"


def checked_for_videos(sides: dict[str, RawRows]) -> dict[str, RawRows]:
    """Refuse a table that such a column must divide, and mark ground truth that one may divide."""
    for raw in sides.values():
        if raw.unread and len(raw.boxes):
            _refuse_repeats(raw)
    if len(sides) < 2:
        return sides
    gt, pred = sides["gt"], sides["pred"]
    of_pred = {column_key(name): cells for name, cells in (pred.unread or {}).items()}
    for name, cells in (gt.unread or {}).items():
        if (other := of_pred.get(column_key(name))) is None:
            continue
        gt_cells, pred_cells = cells(), other()
        shared = sorted(set(gt_cells).intersection(pred_cells))
        is_split = len(shared) and len({*gt_cells, *pred_cells}) > 1
        if is_split and _may_name_videos(gt, gt_cells) and _may_name_videos(pred, pred_cells):
            finding = (
                f"{gt.origin.name}: the column {brief(name)} is not known, but divides both sides "
                f"alike ({some(shared, 3)}). {_RENAME}, and if it has their classes, 'class'. To "
                "score all rows as one sequence,"
            )
            if _starts_again(pred, pred_cells):
                raise InputError(f"{finding} remove it from one side.")
            ambiguity = f"{finding} name the protocol (--protocol)."
            return sides | {"gt": gt._replace(ambiguity=ambiguity)}
    return sides


def _codes(column: Array) -> Array:
    return np.unique(column, return_inverse=True)[1]


def _cell_codes(cells: list[str]) -> Array:
    return numbered(np.array(cells, object))[1]


def _distinct(*columns: Array) -> int:
    """Count the different rows of some columns of codes."""
    joint = columns[0].astype(np.int64)
    for column in columns[1:]:
        joint = _codes(joint * len(column) + column)
    return int(joint.max(initial=-1)) + 1


def _refuse_repeats(raw: RawRows) -> None:
    """One sequence cannot have an id twice in a frame and a class."""
    keys = [_codes(column) for column in (raw.frames, raw.ids)]
    if _distinct(*keys) == len(raw.boxes):
        return
    keys += [] if raw.labels is None else [_codes(raw.labels)]
    if _distinct(*keys) == len(raw.boxes):
        return
    for name, read in (raw.unread or {}).items():
        cells = read()
        if _may_name_videos(raw, cells) and _distinct(*keys, _cell_codes(cells)) == len(cells):
            raise InputError(
                f"{raw.origin.name}: an id is in a frame twice, and only the column {brief(name)} "
                f"tells those rows apart ({some(dict.fromkeys(cells), 3)}). {_RENAME}."
            )


def _starts_again(raw: RawRows, cells: list[str]) -> bool:
    """Tell whether the frames go back just where the column changes, as between two runs."""
    goes_back, changes = raw.frames[1:] < raw.frames[:-1], np.diff(_cell_codes(cells)) != 0
    return bool(goes_back.any() and (goes_back == changes).all())


def _may_name_videos(raw: RawRows, cells: list[str]) -> bool:
    """A video lasts several frames, and has whole tracks, whole frames or one block of rows."""
    if not cells or any(as_float(cell) % 1 > 0 for cell in set(cells)):
        return False
    values, frames, ids = _cell_codes(cells), _codes(raw.frames), _codes(raw.ids)
    count, of_frames = _distinct(values), _distinct(frames, values)
    if of_frames == count:
        return False
    is_in_blocks = np.count_nonzero(np.diff(values)) < count
    if is_in_blocks or of_frames == _distinct(frames) or _distinct(ids, values) == _distinct(ids):
        return True
    return _distinct(frames, ids) < _distinct(frames, ids, values)
