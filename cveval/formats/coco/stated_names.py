"""The "file_name" that Ultralytics writes into each result, and SAHI's "category_name"."""

import json
from collections.abc import Callable, Sequence

import numpy as np

from cveval.annotations.columns import Catalog, Id
from cveval.base.aliases import Array
from cveval.formats.buffers import new_words, word_texts
from cveval.formats.coco.records import Columns, RaggedField
from cveval.kernels.json_names import number_strings


def name_field(key: str) -> RaggedField:
    """A column of objects: each row's text, or None."""

    def scan(text: Array, starts: Array) -> Columns | None:
        words, codes = new_words(len(starts)), np.empty(len(starts), np.int32)
        if number_strings(text, starts, words, codes) < 0:
            return None
        try:
            names = json.loads(f"[{','.join(word_texts(text, words))}]")
        except ValueError:
            return None
        return {key: np.array([*names, None], object)[codes]}

    def convert(values: Sequence[object], _: Callable[[int], str]) -> Columns:
        names = [value if isinstance(value, str) else None for value in values]
        return {key: np.array(names, object)}

    return RaggedField(key, scan, convert)


def named_catalog(ids: list[Id], codes: Array, names: Array) -> tuple[Catalog, Array]:
    """The ids with their names, and each row's position. An id with two names is two entries."""
    stated = names.astype(bool)
    usual = np.full(len(ids), None, object)
    usual[codes[stated]] = names[stated]
    others = np.flatnonzero(stated & (usual[codes] != names))
    added: dict[tuple[Id, str], int] = {}
    codes = codes.copy()
    for row in others.tolist():
        codes[row] = added.setdefault((ids[codes[row]], names[row]), len(ids) + len(added))
    return Catalog(ids + [pair[0] for pair in added], [*usual, *(pair[1] for pair in added)]), codes
