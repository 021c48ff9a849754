"""The pictures of soft maps."""

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.canvas import Colour
from cveval.images.image import Image
from cveval.labels.counting import whole_labels
from cveval.labels.pair import MaskPair
from cveval.labels.pairs import as_folder
from cveval.labels.settings import MaskSettings
from cveval.segmentation.gallery import MISSED, WRONG, Painter, Sides, shaded
from cveval.segmentation.soft.layouts import SoftPair
from cveval.segmentation.soft.levels import as_probabilities, soft_foreground


class SoftPainter(Painter):
    """Draws a map in grey, and tints its errors by their sign."""

    def shown(self, pair: MaskPair) -> tuple[MaskPair, MaskSettings, str]:
        name, gt, pred = pair.name, str(pair.gt), str(pair.pred)
        return (
            SoftPair(name, gt, pred, bool(as_folder(gt))).opened(self.settings),
            self.settings,
            "",
        )

    def read(self, pair: MaskPair, gt: Image, pred: Image | None) -> Sides:
        labels, levels = whole_labels(gt, pred, self.settings, 1, set())
        is_set, is_void = soft_foreground(labels, gt, self.settings)
        scores = as_probabilities(levels, pred, self.settings)
        return Sides(is_set * 1.0, scores, (scores - is_set) * ~is_void)

    def layers(self, sides: Sides) -> list[Array]:
        gt, pred, errors = sides
        tint = np.where(errors[..., None] > 0, WRONG, MISSED)
        return [shaded(gt, 255), shaded(pred, 255), shaded(abs(errors), tint)]

    def legend(self) -> dict[str, Colour]:
        return {"too high": WRONG, "too low": MISSED}
