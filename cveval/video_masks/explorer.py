"""Each object's J and F over time, and the frames in which objects do worst."""

import os
from typing import TYPE_CHECKING

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.pictures import MISSED, RIGHT, WRONG, Mark, Panel, Photo, Picture, Raster, hue
from cveval.drawing.timelines import Curve, series
from cveval.errors import InputError
from cveval.running.task import UnitInfo
from cveval.video_masks.frames import read_ids
from cveval.video_masks.objects import ScoredSequence

if TYPE_CHECKING:
    from cveval.drawing.canvas import Photographs

MOST_FRAMES = 3
# By 1 for the ground truth plus 2 for the prediction.
_OUTCOMES = {
    1: Mark("missed", MISSED, is_error=True),
    2: Mark("false", WRONG, is_error=True),
    3: Mark("right", RIGHT),
}


def draw(
    info: UnitInfo, sequence: ScoredSequence, first_row: int, photographs: "Photographs"
) -> list[Picture]:
    """Draw a sequence, whose objects are the table's rows from `first_row` on."""
    if not len(sequence.ids):
        return []
    frames = np.arange(sequence.j.shape[1]) + 1
    marks = [
        Mark(f"object {id}", hue(id), row=row)
        for row, id in enumerate(sequence.ids.tolist(), first_row)
    ]
    views = {}
    for key, scores in ("J", sequence.j), ("F", sequence.f):
        curves = [Curve(frames, own, mark) for own, mark in zip(scores, marks, strict=True)]
        views[key] = [series(curves, 1, len(frames), key)]
    pictures = [Picture(views, "over time")]
    # Arrays are not kept.
    if info.gt_path and info.pred_path:
        scores = sequence.j + sequence.f
        for at in np.argsort(np.nanmean(scores, axis=1), kind="stable")[:MOST_FRAMES].tolist():
            picture = _frame(info, sequence, at, int(np.nanargmin(scores[at])), marks, photographs)
            pictures.append(picture._replace(rows=[first_row + at]))
    return pictures


def _frame(
    info: UnitInfo,
    sequence: ScoredSequence,
    at: int,
    frame: int,
    marks: list[Mark],
    photographs: "Photographs",
) -> Picture:
    """Draw the errors of one object, and all objects of both sides."""
    name, id = sequence.gt_files[frame], sequence.ids[at]
    gt = _read(info.gt_path, name, sequence.ids_of_255[0])
    pred = _read(info.pred_path, sequence.pred_files[frame], sequence.ids_of_255[1])
    if gt.shape != pred.shape:
        raise InputError(f"the size of {name} has changed since it was scored.")
    photograph = photographs.read(f"{info.name}/{os.path.splitext(name)[0]}")
    ground = [] if photograph is None else [Photo(photograph)]

    def panel(labels: Array, key: dict[int, Mark], title: str = "") -> Panel:
        raster = Raster(labels, key, title, 0.55 if ground else 1, has_outlines=bool(title))
        return Panel((gt.shape[1], len(gt)), [*ground, raster], title)

    objects = dict(zip(sequence.ids.tolist(), marks, strict=True))
    views = {
        "errors": [panel((gt == id) + np.uint8(2) * (pred == id), _OUTCOMES)],
        "masks": [panel(gt, objects, "ground truth"), panel(pred, objects, "prediction")],
    }
    note = (
        f"frame {frame + 1}, {name}: J {sequence.j[at, frame]:.3f}, F {sequence.f[at, frame]:.3f}"
    )
    return Picture(views, f"object {id} at its worst", note)


def _read(folder: str | None, name: str, id_of_255: int) -> Array:
    ids = read_ids(os.path.join(folder or "", name))
    return np.where(ids == 255, np.uint8(id_of_255), ids)
