"""CVAT's COCO export has a rotated box before its turn in "bbox", and the angle in "attributes"."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from cveval.base.aliases import Array
from cveval.formats.coco.records import Columns, RaggedField, Records

_NOT_ZERO = re.compile(rb'"rotation"\s*:\s*(?!\s|0(\.0)?\s*[,}])')


def check_turns(records: Records) -> list[str]:
    """Warn of rotated boxes whose "bbox" is scored as it stands, as pycocotools scores it."""
    if not records.any_has(TURNS.key) or not (
        count := np.count_nonzero(records.columns["turn"] % 180)
    ):
        return []
    return [
        f'{records.source}: {count} boxes have a "rotation" in their "attributes", but their '
        '"bbox" is the box before that turn, and is scored as it stands. To score them as drawn, '
        "set iou_type (--iou-type) to obb."
    ]


def _degrees(attributes: object) -> float:
    turn = attributes.get("rotation") if isinstance(attributes, Mapping) else None
    if isinstance(turn, str):
        with suppress(ValueError):
            turn = float(turn)
    return turn if isinstance(turn, int | float) and abs(turn) < 2**53 else 0.0


def _scan(text: Array, starts: Array) -> Columns | None:
    turns, rows = np.zeros(len(starts)), np.flatnonzero(starts >= 0)
    if not len(rows):
        return {"turn": turns}
    edges = np.append(starts[rows], len(text))
    found = [match.start() for match in _NOT_ZERO.finditer(text.data, edges[0])]
    for at in np.unique(edges.searchsorted(found, "right") - 1).tolist():
        value = text[edges[at] : edges[at + 1]].tobytes().decode(errors="replace")
        try:
            turns[rows[at]] = _degrees(json.JSONDecoder().raw_decode(value)[0])
        except (ValueError, RecursionError):
            return None
    return {"turn": turns}


def _convert(values: Sequence[object], _: Callable[[int], str]) -> Columns:
    return {"turn": np.array([_degrees(value) if value else 0 for value in values], np.float64)}


# Gives the column "turn": clockwise degrees about the centre of the box.
TURNS = RaggedField("attributes", _scan, _convert)
