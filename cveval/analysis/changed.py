"""The explorer of a comparison of any task: the units that changed, and their classes."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cveval.analysis.side_by_side import side_by_side
from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.metrics import TALLY
from cveval.drawing.explorer import Coded, Column, Explorer, Items, Link
from cveval.drawing.pictures import IGNORED, RIGHT, WRONG, Mark, Picture
from cveval.results.result import Result

if TYPE_CHECKING:
    from cveval.drawing.canvas import Photographs

_CHANGES = {
    "worse": Mark("under B", WRONG),
    "better": Mark("under B", RIGHT),
    "undefined": Mark("under A or B", IGNORED),
}


def changed_units(a: Result, b: Result, metric: str) -> Explorer:
    """List the units that B scores otherwise than A, and draw them under both."""
    first, second = a._explorer(), b._explorer()
    key, old, new = a._unit_pair(b, metric)
    if a._metric(key).unit == TALLY and np.isfinite([old, new]).all():
        old, new = old.astype(np.int64), new.astype(np.int64)
    moved = _changes("change", np.arange(len(old)), {}, key, old, new, a._metric(key).sign)
    with np.errstate(invalid="ignore"):
        difference = new - old
    gain = np.nan_to_num(a._metric(key).sign * difference)
    has_moved = np.isin(np.arange(len(old)), moved.unit)
    order = np.lexsort((-abs(gain), gain >= 0, ~has_moved))
    tables = [moved, *_class_changes(first, second)]
    is_drawn = np.isin(np.arange(len(old)), np.concatenate([items.unit for items in tables]))

    def draw(unit: int, photographs: "Photographs") -> Sequence[Picture]:
        if not (first.draw and second.draw and is_drawn[unit]):
            return []
        pictures = first.draw(unit, photographs), second.draw(unit, photographs)
        return side_by_side(first, second, *pictures)

    columns = {f"{key} A": old, f"{key} B": new, "B - A": difference}
    # Each other metric leads to the units that it says have lost the most.
    links = {}
    for name in a.summary:
        own = name.removeprefix(f"{a._unit()}_")
        if own != key and own in first.columns and own in second.columns:
            with np.errstate(invalid="ignore"):
                columns[column := f"{own}, B - A"] = second.columns[own] - first.columns[own]
            sort = column if a._metric(name).sign > 0 else f"-{column}"
            links["metric", name] = Link(sort=sort, lists_units=True)
    note = _joined_notes(first.note, second.note)
    return Explorer(
        first.unit,
        first.names,
        columns,
        order,
        tables,
        draw,
        first.drawn,
        first.folder,
        note,
        links,
    )


def _joined_notes(*notes: str) -> str:
    """Say once what holds for both models. Each may be judged at a threshold of its own."""
    a, b = (re.split(r"(?<=\.) ", note) for note in notes)
    own = [f"A: {one}" for one in a if one not in b] + [f"B: {one}" for one in b if one not in a]
    return " ".join([*(one for one in a if one in b), *own])


def _changes(
    noun: str, unit: Array, named: dict[str, Coded], key: str, old: Array, new: Array, sign: int
) -> Items:
    """Make a table of the rows whose score changed."""
    moved = np.flatnonzero((old != new) & ~(np.isnan(old) & np.isnan(new)))
    difference = new[moved] - old[moved]
    change = np.select([sign * difference < 0, sign * difference > 0], [0, 1], 2)
    columns: dict[str, Column] = {
        **{name: Coded(names, codes[moved]) for name, (names, codes) in named.items()},
        f"{key} A": old[moved],
        f"{key} B": new[moved],
        "B - A": difference,
        "change": Coded(list(_CHANGES), change),
    }
    # The largest of the losses first, or of the gains.
    rank = np.argsort(-abs(difference), kind="stable").argsort()
    return Items(
        noun,
        unit[moved],
        columns | {"rank": rank},
        sort="rank",
        errors=change == 0,
        bars=("change",),
        marks=_CHANGES,
        hidden=("rank",),
    )


def _class_changes(first: Explorer, second: Explorer) -> list[Items]:
    """Compare each class in each unit, by the first table of items that has classes."""
    for pair in zip(first.items, second.items, strict=False):
        both = [_by_class(items) for items in pair]
        if both[0] is None or both[1] is None:
            continue
        (key, sign, old), (_, _, new) = both[0], both[1]
        cells = list(old | new)
        names = Catalog(list(dict.fromkeys(name for _, name in cells)))
        unit = np.array([at for at, _ in cells], np.int64)
        named = {"class": Coded(names.labels(), names.find([name for _, name in cells]))}
        lacking = 0 if pair[0].errors is not None else np.nan
        scores = (np.array([side.get(cell, lacking) for cell in cells]) for side in (old, new))
        return [_changes("class change", unit, named, key, next(scores), next(scores), sign)]
    return []


def _by_class(items: Items) -> tuple[str, int, dict[tuple[int, str], float]] | None:
    """Give a metric, its sign, and its value for each class in each unit.

    It is the one that the table is sorted by, if a class has one row in a unit. If it has several,
    it is the number of errors.
    """
    column = items.columns.get(items.either.get("class", ["class"])[0])
    if column is None:
        return None
    if isinstance(column, Coded):
        column = np.array([*column.names, ""], object)[column.codes]
    cells = list(zip(items.unit.tolist(), map(str, column), strict=True))
    if items.errors is not None:
        errors = dict.fromkeys(cells, 0)
        for cell, is_error in zip(cells, (items.errors & items.counted()).tolist(), strict=True):
            errors[cell] += is_error
        return "errors", -1, dict(errors)
    if not items.sort or len(set(cells)) < len(cells):
        return None
    key = items.sort.removeprefix("-")
    scores = np.asarray(items.columns[key], float).tolist()
    return key, 1 if key == items.sort else -1, dict(zip(cells, scores, strict=True))
