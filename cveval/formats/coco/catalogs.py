"""The "images" and "categories" of a COCO dataset."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cveval.annotations.columns import Catalog, Details, Id, as_id, id_order
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.formats.coco.general import as_numbers
from cveval.formats.coco.records import JsonObject, ScannedImages

_SIDES = "width", "height"


def image_catalog(
    header: JsonObject, source: str, warnings: list[str], key: str = "images"
) -> Catalog:
    if isinstance(scanned := header.get(key), ScannedImages):
        records = scanned.records
        order = np.argsort(records.columns["id"], kind="stable")
        numbers = records.columns["id"][order]
        if records.all_have("id") and (numbers[1:] > numbers[:-1]).all():
            sides = [
                np.where(records.has(side), records.columns[side], 0)[order] for side in _SIDES
            ]
            details = partial(_scanned_details, scanned, order)
            return Catalog.deferred(numbers.tolist(), _known(np.array(sides)), details)
        header = {key: scanned.entries(np.arange(len(records)))}
    ids, entries = _sorted_entries(header, key, source, warnings)
    return Catalog(ids, _file_names(entries), _sizes(entries), entries)


def _scanned_details(scanned: ScannedImages, order: Array, positions: Array) -> Details:
    entries = scanned.entries(order[positions])
    return _file_names(entries), entries


def _file_names(entries: list[JsonObject]) -> list[str | None]:
    # LVIS gives an address in place of a file name.
    return _texts([entry.get("file_name") or entry.get("coco_url") for entry in entries])


def class_catalog(header: JsonObject, source: str, warnings: list[str]) -> Catalog:
    ids, entries = _sorted_entries(header, "categories", source, warnings)
    return Catalog(ids, _texts([entry.get("name") for entry in entries]), None, entries)


def _sorted_entries(
    header: JsonObject, key: str, source: str, warnings: list[str]
) -> tuple[list[Id], list[JsonObject]]:
    entries = header.get(key)
    if not isinstance(entries, list | tuple):
        raise InputError(
            f'{source}: COCO ground truth needs a list named "{key}", whose members each have an '
            '"id". Check that the ground truth comes first and the predictions second.'
        )
    ids: list[Any] = [entry.get("id") if type(entry) is dict else None for entry in entries]
    all_integers = set(map(type, ids)) <= {int}
    if not all_integers:
        ids = [as_id(entry.get("id")) if isinstance(entry, Mapping) else None for entry in entries]
        if None in ids:
            row = ids.index(None)
            raise InputError(
                f'{source}, "{key}" entry {row}: {brief(entries[row])} needs an "id" that is a '
                "whole number or text. Correct this entry."
            )
    by_id = dict(zip(ids, entries, strict=True))
    if len(by_id) < len(ids):
        repeated = [value for value, uses in Counter(ids).items() if uses > 1]
        warnings.append(
            f'{source}: "{key}" repeats the ids {some(repeated)}, so their entries are scored as '
            "one. If they are different, give each its own id."
        )
    ordered = sorted(by_id) if all_integers else sorted(by_id, key=id_order)
    return ordered, [by_id[value] for value in ordered]


def _texts(values: list[object]) -> list[str | None]:
    return [value if value is None or type(value) is str else str(value) for value in values]


def _sizes(entries: list[JsonObject]) -> Array:
    """Boxes need no sizes, so one that is absent or senseless is unknown, not an error."""
    sides = [[entry.get(key, 0) for entry in entries] for key in _SIDES]
    sizes = as_numbers(sides, (2, len(entries)))
    if sizes is None:
        sizes = np.array([[as_numbers(value, ()) or 0 for value in side] for side in sides], float)
    return _known(sizes)


def _known(sizes: Array) -> Array:
    return np.ascontiguousarray(np.where((sizes > 0).all(axis=0), sizes, 0).T)
