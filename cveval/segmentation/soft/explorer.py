"""The report's list of soft maps, and their pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.canvas import Photographs
from cveval.drawing.explorer import Coded, Column, Explorer, Items
from cveval.drawing.label_images import (
    NO_PREDICTION,
    VOID,
    Plane,
    Volume,
    check_size,
    with_photograph,
)
from cveval.drawing.pictures import MISSED, TRUTH, WRONG, Heat, Layer, Mark, Picture, Raster
from cveval.labels.counting import open_pair, whole_labels
from cveval.labels.pairs import as_folder
from cveval.labels.settings import MaskSettings
from cveval.running.task import UnitInfo
from cveval.segmentation.soft.layouts import SoftPair
from cveval.segmentation.soft.levels import as_values, soft_foreground

# A smaller error is left clear, so that the ground truth's outline shows.
_UNSEEN = 1 / 64
_TRUTH = {-1: VOID, 0: Mark("background", "#2b3038"), 1: Mark("foreground", TRUTH)}


@dataclass
class MapExplorer:
    """Lists and draws the maps of one result."""

    settings: MaskSettings
    infos: Sequence[UnitInfo]
    scores: dict[str, Array]
    # The pixels of each image's foreground, unless the result was stored without them.
    foreground: Array | None

    def added_to(self, explorer: Explorer) -> Explorer:
        """Give an explorer its pictures, and a filter if some images have no foreground."""
        note = "An error is the map, stretched from 0 to 1 as for MAE, less the ground truth."
        explorer = explorer._replace(draw=self.draw, drawn=12, note=note)
        if self.foreground is None or self.foreground.all() or not self.foreground.any():
            return explorer
        kinds = Coded(["none", "some"], np.sign(self.foreground))
        columns: dict[str, Column] = {**explorer.columns, "foreground": kinds}
        items = Items("image", np.arange(len(self.infos)), columns, "-MAE", bars=("foreground",))
        return explorer._replace(items=[items])

    def draw(self, unit: int, photographs: Photographs) -> list[Picture]:
        """Draw a map that came from a file. Arrays are not kept."""
        (name, gt_path, pred_path), settings = self.infos[unit], self.settings
        is_good = self.foreground is not None and not self.foreground[unit]
        is_blank = "max_score" in self.scores and self.scores["max_score"][unit] == 0
        if not ((gt_path and (pred_path or is_blank)) or (pred_path and is_good)):
            return []
        pair = SoftPair(name, gt_path, pred_path, bool(as_folder(gt_path))).opened(settings)
        image, other = open_pair(pair, settings)
        check_size(image)
        labels, levels = whole_labels(image, other, settings, 1, set())
        is_set, is_void = soft_foreground(labels, image, settings)
        gt = np.atleast_2d(np.where(is_void, np.int8(-1), is_set))
        pred = np.atleast_2d(np.nan_to_num(as_values(levels, other, settings)))
        scored = pred if is_void.all() else pred[gt >= 0]
        low, high = float(scored.min()), float(scored.max())
        # As for MAE, by which the images are ranked.
        start, span = (low, high - low) if high > low else (low - min(max(low, 0), 1), 1)
        # The maps themselves end at one score, so that a good image looks it.
        limits = min(low, 0), float(np.nanmax([1, high, *self.scores.get("max_score", ())]))

        def errors(gt: Array, pred: Array) -> Array:
            return np.where(gt < 0, np.nan, (pred - start) / span - gt)

        sides = Volume(gt, pred, image) if gt.ndim > 2 else Plane(gt, pred, (gt.shape[1], len(gt)))
        sides = with_photograph(sides, photographs, name)
        plane = sides.cut(lambda *both: np.nan_to_num(abs(errors(*both))))
        signed = errors(plane.gt, plane.pred)
        signed[abs(signed) < _UNSEEN] = np.nan
        layers: list[Layer] = [
            Raster(plane.gt, {-1: VOID, 1: _TRUTH[1]}, opacity=0.1, has_outlines=True),
            Heat(signed, "error", (-1, 1), (MISSED, "#262c36", WRONG), plane.opacity),
        ]
        heat = Heat(plane.pred, "prediction", limits, opacity=plane.opacity)
        truth = plane.raster(plane.gt, _TRUTH, "ground truth")
        return [plane.picture(layers, truth, heat, "" if pred_path else NO_PREDICTION)]
