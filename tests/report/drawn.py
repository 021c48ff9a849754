"""A result whose explorer has every kind of table, link and layer."""

from dataclasses import dataclass

import numpy as np

from cveval.base.metrics import SCORE
from cveval.drawing import pictures
from cveval.drawing.charts import ConfusionChart, ScatterChart, SpreadChart
from cveval.drawing.explorer import Coded, Explorer, Items, Link
from cveval.drawing.pictures import Heat, Mark, Panel, Photo, Picture, Raster, Shape, Shapes, hue
from cveval.drawing.timelines import Curve, Lane, series, timeline
from cveval.errors import InputError
from cveval.results.result import Result

NAMES = ["crack", "cells", "video", "heat", "lost", "bare"]
CLASSES = ["road", "crack", "cell"]
# A row for each class that is in a unit.
UNIT, CLASS = np.array([[0, 0, 1, 2, 3, 5], [0, 1, 2, 0, 0, 0]])
IOU = np.array([0.99, 0.0, 0.3, 0.6, 0.7, 0.8])
# Pixels: unit, true class, predicted class, count.
CONFUSED = np.array([[0, 1, 0, 6000], [0, 0, 0, 999_700], [1, 2, 0, 30], [5, 2, 0, 12]])


def crack():
    gt = np.zeros((3000, 4000), np.uint8)
    gt[:, 2001:2003] = 1
    key = {at: Mark(name, hue(at), row=at) for at, name in enumerate(CLASSES[:2])}
    errors = Raster(gt, {1: Mark("wrong", pictures.WRONG, row=1, is_error=True)})
    layers = {"errors": errors, "ground truth": Raster(gt, key, "ground truth")}
    layers["prediction"] = Raster(0 * gt, key, "prediction")
    return [Picture({name: [Panel((4000, 3000), [layer])] for name, layer in layers.items()})]


def cells():
    ids = np.pad(np.arange(1, 4).repeat(20)[None].repeat(40, 0), 10)
    key = {at: Mark("missed", pictures.MISSED, f"cell {at}", is_error=True) for at in (1, 2, 3)}
    return [Picture({"errors": [Panel((80, 60), [Raster(ids, key, has_outlines=True)])]})]


def video():
    found, switch = Mark("tracked", pictures.RIGHT), Mark("switch", pictures.WRONG, "at 40", 0)
    lanes = [Lane("track 7", [(1, 39, found), (45, 100, found)], [(40, switch)]), Lane("8", [])]
    frames = np.arange(1, 101)
    curve = Curve(frames, np.where(frames % 40, frames / 100, np.nan), Mark("J", hue(0)))
    box = Shapes([Shape("box", (10, 10, 30, 50), Mark("switch", pictures.WRONG, row=0), "id 3")])
    panels = [Panel((160, 90), [box], f"frame {frame}") for frame in (39, 40)]
    views = {"tracks": [timeline(lanes, 1, 100)], "J": [series([curve], 1, 100)]}
    return [
        Picture(views, items="switch"),
        Picture({"frames": panels}, "frame 40", rows=[0], items="switch"),
    ]


def heat():
    values = np.linspace(-1, 1, 64)[None].repeat(48, 0)
    photo = Photo(np.full((48, 64, 3), (200, 0, 0), np.uint8))
    layers = {"image": photo, "error": Heat(values, "error", (-1, 1))}
    return [Picture({"pair": [Panel((64, 48), [one], name) for name, one in layers.items()]})]


def draw(unit, photographs):
    if NAMES[unit] == "lost":
        raise InputError("its file is gone.")
    return [crack, cells, video, heat, None, list][unit]()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DrawnResult(Result):
    task = "drawn"
    _METRICS = dict.fromkeys(["mIoU", "IoU"], SCORE)

    def _has_units(self):
        return True

    def _charts(self):
        own = {name: at == CLASS for at, name in enumerate(CLASSES)}
        values, units = ({name: one[own[name]] for name in own} for one in (IOU, UNIT))
        cells = np.array([[0, 0, 999_700], [1, 0, 6000], [2, 0, 42]])
        return super()._charts() | {
            "spread": SpreadChart("Spread", "", "IoU", values, units),
            "scatter": ScatterChart("Scatter", "", ("x", "y"), IOU, IOU**2, np.arange(6)),
            "confusion": ConfusionChart("Pixels.", CLASSES, cells),
        }

    def _explorer(self):
        unit, true, predicted, pixels = CONFUSED.T
        confused = {"true": Coded(CLASSES, true), "predicted": Coded(CLASSES, predicted)}
        items = [
            Items("region", UNIT, {"class": Coded(CLASSES, CLASS), "IoU": IOU}, sort="IoU"),
            Items("pixel", unit, confused, amounts=pixels),
            Items("switch", np.array([2]), {"track": [7], "frame": np.array([40])}),
        ]
        scores = {"mIoU": np.array([0.1, 0.3, 0.6, 0.7, 0.75, 0.8])}
        counts = {"IoU": Link(sort="-IoU")}
        return Explorer("image", NAMES, scores, np.arange(6), items, draw, counts=counts)


RESULT = DrawnResult(
    summary={"mIoU": 0.5}, per_class={name: {"IoU": 0.5} for name in CLASSES}, settings={}
)
