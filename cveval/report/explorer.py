"""Packs an explorer for the page, and chooses which of its units are listed and drawn."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.text import counted, printable
from cveval.drawing.canvas import Photographs
from cveval.drawing.explorer import Coded, Explorer, Items
from cveval.errors import InputError, some
from cveval.io.paths import is_folder
from cveval.report.arrays import Store
from cveval.report.columns import coded, is_text
from cveval.report.layers import Pictures

# Beyond these, the page counts rows but does not list them.
MOST_UNITS, MOST_ITEMS = 50_000, 600_000


class Packed(NamedTuple):
    """What the page holds of an explorer."""

    data: str
    # Data URIs.
    photos: list[str]
    caption: str
    # What could not be drawn, and why. They name paths, so they are not for the page.
    warnings: list[str]


def pack_explorer(
    explorer: Explorer, slices: Mapping[str, Array], folder: str | None, count: int | None
) -> Packed:
    """`slices` has the indices of each one's units, and `count` is the number of units to draw."""
    store, total = Store(), len(explorer.names)
    tables = list(explorer.items) or [Items(explorer.unit, np.arange(total), {})]
    sizes = sum(np.bincount(items.unit, minlength=total) for items in tables)
    fitting = np.searchsorted(np.cumsum(np.take(sizes, explorer.order)), MOST_ITEMS, "right")
    ranked = explorer.order[: min(MOST_UNITS, max(1, int(fitting)))]
    listed = np.sort(ranked)
    new_units = _renumbered(listed, slices, total)
    texts = [_texts(items, new_units[items.unit] < len(listed)) for items in tables]
    packed, new_rows = zip(
        *(_table(*each, new_units, len(listed), store) for each in zip(tables, texts, strict=True)),
        strict=True,
    )

    where = folder or explorer.folder
    photographs = Photographs(where if where and is_folder(where) else None, is_guess=not folder)
    packer, pictures, failures, drawn = Pictures(store), [], {}, 0
    nouns = [items.noun for items in tables]
    usual = explorer.drawn(photographs) if callable(explorer.drawn) else explorer.drawn
    most = usual if count is None else count
    for unit in _chosen(ranked, slices, tables, texts, most) if explorer.draw else ():
        try:
            own = explorer.draw(unit, photographs) if explorer.draw else ()
        except (InputError, OSError) as error:
            failures[explorer.names[unit]] = str(error)
            continue
        drawn += bool(own)
        for picture in own:
            table = nouns.index(picture.items or nouns[0])
            about = {"unit": int(new_units[unit]), "table": table}
            pictures.append(about | packer.pack(picture, new_rows[table]))

    columns = {name: coded(column[listed]) for name, column in explorer.columns.items()}
    data = {
        "unit": _nouns(explorer.unit),
        "names": [printable(explorer.names[at]) for at in listed.tolist()],
        "total": total,
        "groups": int(new_units.max(initial=-1)) + 1,
        "order": store.add(new_units[ranked]),
        "columns": [_column(name, column, store) for name, column in columns.items()],
        "slices": [
            {
                "name": printable(name),
                "size": len(own),
                "units": store.add(np.unique(new_units[own])),
            }
            for name, own in slices.items()
        ],
        "tables": packed,
        "pictures": pictures,
        "styles": list(packer.styles),
    }
    notes, warnings = _not_drawn(explorer.unit, failures, photographs)
    coverage = _coverage(explorer.unit, total, len(listed), drawn, most)
    caption = " ".join(filter(None, [explorer.note, coverage, *notes]))
    return Packed(store.text(data), list(packer.photos), caption, warnings)


def _not_drawn(
    unit: str, failures: dict[str, str], photographs: Photographs
) -> tuple[list[str], list[str]]:
    """Give notes for the page, and warnings. `failures` has the cause for each unit's name."""
    notes, warnings = [], []
    if failures:
        (name, cause), *others = failures.items()
        notes.append(f"{some(failures)} could not be drawn from the files.")
        more = f" {counted(len(others), f'other {unit}')} could not be drawn either."
        warnings.append(f"{name} is not drawn: {cause}" + (more if others else ""))
    if missed := photographs.missed():
        notes.append(f"There is no readable photograph for {some(missed)}.")
        warnings.append(f"{photographs.folder} has no readable photograph for {some(missed)}.")
    return notes, warnings


def _coverage(unit: str, total: int, listed: int, drawn: int, most: int) -> str:
    text = f"The counts are of all {counted(total, unit)}." if total > 1 else ""
    if listed < total:
        text += f" The {listed:,} worst are listed."
    if 0 < drawn < total:
        text += f" {drawn:,} have pictures" if drawn > 1 else " One has pictures"
        text += "; --report-images sets how many." if drawn == most else "."
    return text


def _nouns(noun: str) -> list[str]:
    return [noun, counted(2, noun)[2:]]


def _renumbered(listed: Array, slices: Mapping[str, Array], total: int) -> Array:
    """Number the listed units from 0. The others share a number if they share their slices."""
    groups = np.zeros(total, np.int64)
    for own in slices.values() if len(listed) < total else ():
        groups[own] = groups.max() + 1 + np.unique(groups[own], return_inverse=True)[1]
    groups[listed] = np.arange(-len(listed), 0)
    return np.unique(groups, return_inverse=True)[1]


def _texts(items: Items, is_listed: Array) -> dict[str, Coded]:
    """Give each column as text. Rows that are only counted keep just what is filtered by."""
    texts = {}
    for name, column in items.columns.items():
        if is_text(column) or (items.threshold and name == items.threshold.column):
            texts[name] = coded(column)
        else:
            names, codes = coded(np.asarray(column)[is_listed])
            texts[name] = Coded(names, np.full(len(is_listed), -1))
            texts[name].codes[is_listed] = codes
    return texts


def _column(name: str, column: Coded, store: Store) -> dict[str, object]:
    return {"name": name, "texts": ["", *column.names], "codes": store.add(column.codes + 1)}


def _table(
    items: Items, texts: dict[str, Coded], new_units: Array, listed: int, store: Store
) -> tuple[dict[str, object], Array]:
    """Pack a table, and give the page's row for each of its own, followed by -1."""
    unit, threshold = new_units[items.unit], items.threshold
    nothing = np.zeros(len(unit), bool)
    errors = nothing if items.errors is None else items.errors
    inverted = nothing if threshold is None or threshold.inverted is None else threshold.inverted
    amounts = np.ones(len(unit), np.int64) if items.amounts is None else items.amounts
    kept, rest = np.flatnonzero(unit < listed), np.flatnonzero(unit >= listed)
    # Equal rows of units that are not listed become one.
    keys = [unit, errors, inverted, *(column.codes for column in texts.values())]
    rest = rest[np.lexsort([key[rest] for key in keys])]
    starts = np.flatnonzero(np.any([np.diff(key[rest] + 0, prepend=-2) for key in keys], axis=0))
    rows = np.r_[kept, rest[starts]]
    amounts = np.r_[amounts[kept], np.add.reduceat(amounts[rest], starts)]
    new_rows = np.full(len(unit) + 1, -1)
    new_rows[kept] = np.arange(len(kept))
    columns = [
        _column(name, Coded(names, codes[rows]), store)
        | {"isText": is_text(items.columns[name]), "isHidden": name in items.hidden}
        for name, (names, codes) in texts.items()
    ]
    return {
        "noun": _nouns(items.noun),
        "unit": store.add(unit[rows]),
        "amounts": store.add(amounts),
        "hasAmounts": items.amounts is not None,
        "errors": store.add(errors[rows]),
        "inverted": store.add(inverted[rows]),
        "columns": columns,
        "sort": items.sort,
        "bars": list(items.bars),
        "marks": [[value, mark.meaning, mark.colour] for value, mark in items.marks.items()],
        "either": [[name, list(names)] for name, names in items.either.items()],
        "threshold": threshold
        and {
            "column": threshold.column,
            "values": _distinct(np.asarray(items.columns[threshold.column])),
            "steps": threshold.steps.tolist(),
            "start": float(threshold.start),
            "isExact": bool(threshold.is_exact),
        },
        "ratios": items.ratios and items.ratios._asdict(),
    }, new_rows


def _distinct(scores: Array) -> list[float]:
    return np.nan_to_num(np.unique(scores[~np.isnan(scores)])).tolist()


def _chosen(
    ranked: Array,
    slices: Mapping[str, Array],
    tables: list[Items],
    texts: list[dict[str, Coded]],
    count: int,
) -> list[int]:
    """Take in turns: the worst units, those of each slice, and those behind each filter."""
    of_slices = (ranked[np.isin(ranked, own)][:count].tolist() for own in slices.values())
    examples = [
        units
        for items, columns in zip(tables, texts, strict=True)
        for units in _examples(items, columns, ranked, count)
    ]
    chosen: dict[int, None] = {}
    for unit in _in_turns(ranked[:count].tolist(), _in_turns(*of_slices), _in_turns(*examples)):
        if len(chosen) == count:
            break
        chosen[unit] = None
    return list(chosen)


def _examples(
    items: Items, texts: dict[str, Coded], ranked: Array, count: int
) -> Iterator[list[int]]:
    """For each filter, give the units of the rows that its values would list first."""
    rows = np.flatnonzero(np.isin(items.unit, ranked))
    rank = np.zeros(ranked.max(initial=0) + 1, np.int64)
    rank[ranked] = np.arange(len(ranked))
    keys = [rank[items.unit[rows]]]
    if items.sort:
        codes = texts[items.sort.removeprefix("-")].codes[rows]
        keys += [-codes if items.sort.startswith("-") else codes, codes < 0]
    rows = rows[np.lexsort(keys if items.errors is None else [*keys, ~items.errors[rows]])]
    for name, column in texts.items():
        if is_text(items.columns[name]):
            own = rows[column.codes[rows] >= 0]
            codes = column.codes[own]
            order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
            nth = np.empty(len(own), np.int64)
            nth[order] = np.arange(len(own)) - (sizes.cumsum() - sizes).repeat(sizes)
            yield items.unit[own[np.argsort(nth, kind="stable")[:count]]].tolist()


def _in_turns(*sources: Iterable[int]) -> Iterator[int]:
    return (one for one in chain.from_iterable(zip_longest(*sources)) if one is not None)
