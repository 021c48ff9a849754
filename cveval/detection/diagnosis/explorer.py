"""What the page's explorer of detections holds: the counts of all images, and the objects of some.

The page only adds up these counts. A score is given by its level: the number of the slider's
thresholds that keep it. So the counts at each position are those of the library.
"""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.text import printable
from cveval.detection.diagnosis.breakdown import Breakdown
from cveval.detection.diagnosis.tables import image_names, score_grid
from cveval.detection.diagnosis.verdicts import ERROR_TYPES, NO_ERROR
from cveval.detection.prepare import Inputs
from cveval.drawing import canvas
from cveval.drawing.canvas import Photographs
from cveval.drawing.charts import Explorer
from cveval.io.paths import is_folder
from cveval.results.result import SliceScores

# A prediction's kind is its error type, or NO_ERROR for a true positive. An object's is this.
_GT = NO_ERROR + 1
_PLAIN_IMAGES, _RICH_IMAGES, _MOST_OBJECTS, _PHOTOGRAPH_SIDE = 500, 100, 60_000, 1024


class _Marks(NamedTuple):
    """The scored predictions and then the objects that count, with their rows in their side."""

    kind: Array
    label: Array
    level: Array
    cell: Array
    score: Array
    overlap: Array
    image: Array
    row: Array


def explorer(
    inputs: Inputs,
    parts: Breakdown,
    slices: dict[str, SliceScores],
    folder: str | None,
    count: int | None,
) -> Explorer:
    """`count` is the number of images to hold."""
    verdicts, images = parts.verdicts, inputs.gt.images
    folder = folder or inputs.gt.image_folder
    photographs = Photographs(folder if folder and is_folder(folder) else None)
    grid = score_grid(verdicts.table.score[verdicts.hit | verdicts.false])
    start = parts.shown_threshold()
    grid = grid if start is None else np.union1d(grid, [start])
    marks = _marks(parts, grid)
    memberships, membership = _memberships(slices, len(images))

    is_rich = bool(photographs.paths) or inputs.protocol.geometry.drawn_as == "masks"
    usual = _RICH_IMAGES if is_rich else _PLAIN_IMAGES
    held = _choose(inputs, parts, marks, slices, usual if count is None else count)
    order = np.argsort(marks.image, kind="stable")
    offsets = np.searchsorted(marks.image[order], np.arange(len(images) + 1))
    if count is None:
        held = held[: 1 + np.searchsorted(np.diff(offsets)[held].cumsum(), _MOST_OBJECTS)]

    names, scenes, uris = image_names(images), [], []
    for place in held:
        photograph = photographs.read(names[place])
        own = _Marks(*(column[order[offsets[place] : offsets[place + 1]]] for column in marks))
        named = {"name": printable(names[place]), "membership": int(membership[place])}
        scenes.append(named | _scene(inputs, place, own, photograph))
        uris.append("" if photograph is None else _embedded(photograph))
    data = {
        "classes": [printable(name) for name in parts.names],
        "errorTypes": list(ERROR_TYPES.items())[:NO_ERROR],
        "similarity": inputs.protocol.geometry.label,
        "shape": inputs.protocol.geometry.drawn_as,
        "grid": grid.tolist(),
        "start": 0 if start is None else int(np.searchsorted(grid, start)),
        "slices": [printable(name) for name in slices],
        "memberships": memberships,
        "counts": _counts(membership[marks.image], marks.label, marks.kind, marks.level),
        "scenes": scenes,
    }
    packed = zlib.compress(json.dumps(data, separators=(",", ":")).encode())
    caption = (
        f"The counts are of all {len(images):,} images, at {data['similarity']} "
        f"{parts.settings['hit_iou']:g}."
    )
    if len(held) < len(images):
        caption += (
            f" This page holds {len(held):,} of them: the worst, and examples of the confusions. "
            "--report-images sets how many."
        )
    else:
        caption += " This page holds them all."
    return Explorer(base64.b64encode(packed).decode(), uris, caption, photographs.notes())


def _marks(parts: Breakdown, grid: Array) -> _Marks:
    verdicts, table = parts.verdicts, parts.verdicts.table
    assert parts.cells is not None and verdicts.overlap is not None
    scored, counted = verdicts.hit | verdicts.false, verdicts.counted
    nothing = np.zeros(len(counted))
    sides = (
        (verdicts.kind, np.full(len(counted), _GT)),
        (table.label, table.gt_label),
        [np.searchsorted(grid, score, "right") for score in (table.score, verdicts.found_from())],
        parts.cells,
        (table.score, nothing),
        (np.nan_to_num(verdicts.overlap), nothing),
        (table.image, table.gt_image),
        (table.rows, table.gt_rows),
    )
    return _Marks(*(np.concatenate([pred[scored], gt[counted]]) for pred, gt in sides))


def _memberships(slices: dict[str, SliceScores], images: int) -> tuple[list[list[int]], Array]:
    """Each set of slices that some image is in, and the place of each image's among those."""
    own: list[list[int]] = [[] for _ in range(images)]
    for place, one in enumerate(slices.values()):
        for image in one.images.tolist():
            own[image].append(place)
    places: dict[tuple[int, ...], int] = {}
    codes = np.array([places.setdefault(tuple(each), len(places)) for each in own], np.intp)
    return list(map(list, places)), codes


def _counts(*columns: Array) -> list[list[int]]:
    """The columns' distinct rows, and then how often each occurs."""
    shape = [int(column.max(initial=0)) + 1 for column in columns]
    codes, counts = np.unique(np.ravel_multi_index(columns, shape), return_counts=True)
    return [column.tolist() for column in (*np.unravel_index(codes, shape), counts)]


def _choose(
    inputs: Inputs, parts: Breakdown, marks: _Marks, slices: dict[str, SliceScores], count: int
) -> list[int]:
    """In turns: the worst images, those of each slice, and an example of each confusion."""
    images = inputs.gt.images
    worst = [images.positions[image["image_id"]] for image in parts.worst_images]
    ranked = np.array(list(dict.fromkeys([*worst, *range(len(images))])), np.intp)
    of_slices = [ranked[np.isin(ranked, one.images)][:count].tolist() for one in slices.values()]
    in_cell = np.flatnonzero(marks.cell >= 0)
    in_cell = in_cell[np.argsort(-marks.score[in_cell], kind="stable")]
    cell, image = marks.cell[in_cell], marks.image[in_cell]
    cells, surest = np.unique(cell, return_index=True)
    largest_first = surest[np.argsort(-parts.confusion[cells, 2], kind="stable")].tolist()
    shown = np.zeros(len(parts.confusion), bool)
    # Lazy, so that a cell that a chosen image shows already needs no example.
    examples = (int(image[at]) for at in largest_first if not shown[cell[at]])
    chosen: dict[int, None] = {}
    for place in _in_turns(ranked.tolist(), _in_turns(*of_slices), examples):
        if len(chosen) == count:
            break
        chosen[place], shown[cell[image == place]] = None, True
    return list(chosen)


def _in_turns(*sources: Iterable[int]) -> Iterator[int]:
    return (one for one in chain.from_iterable(zip_longest(*sources)) if one is not None)


def _scene(inputs: Inputs, place: int, own: _Marks, photograph: Array | None) -> dict[str, object]:
    """One image's size, and its marks as columns."""
    sides = [inputs.gt if kind == _GT else inputs.pred for kind in own.kind.tolist()]
    rows = list(zip(sides, own.row.tolist(), strict=True))
    boxes = np.vstack(
        [inputs.pred.boxes[own.row[own.kind != _GT]], inputs.gt.boxes[own.row[own.kind == _GT]]]
    )
    boxes = np.nan_to_num(boxes).clip(-1e9, 1e9)
    sizes = inputs.gt.images.sizes
    size = np.zeros(2) if sizes is None else sizes[place]
    if not (size > 0).all() and photograph is not None:
        size = np.array(photograph.shape[1::-1])
    elif not (size > 0).all():
        size = 1.05 * (boxes[:, :2] + boxes[:, 2:]).max(axis=0, initial=1)
    digits = 1 if size.max() > 100 else 4
    columns = (
        *own[:4],
        own.score.clip(-1e9, 1e9).round(4),
        own.overlap.round(3),
        boxes.round(digits),
    )
    shapes = [inputs.protocol.geometry.drawing(side, row, digits) for side, row in rows]
    marks = [*(each.tolist() for each in columns), shapes]
    return {"size": size.tolist(), "marks": marks}


def _embedded(photograph: Array) -> str:
    height, width = photograph.shape[:2]
    scale = min(1, _PHOTOGRAPH_SIDE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return canvas.data_uri(canvas.backdrop(photograph, size), is_photograph=True)
