"""The pictures of instances."""

from dataclasses import dataclass

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing import canvas
from cveval.drawing.canvas import Colour
from cveval.images.image import Image
from cveval.labels.pair import MaskPair
from cveval.segmentation.gallery import MISSED, WRONG, Painter, Sides
from cveval.segmentation.instances.matching import object_outcomes

_MATCHED: Colour = (120, 190, 60)


@dataclass
class InstancePainter(Painter):
    """Draws each object in a hue of its own, and what became of it at one IoU threshold."""

    threshold: float

    def read(self, pair: MaskPair, gt: Image, pred: Image | None) -> Sides:
        return Sides(*object_outcomes(pair, self.settings, self.threshold))

    def layers(self, sides: Sides) -> list[Array]:
        # By `object_outcomes`' codes, of which -1 is the last.
        colours = np.array([canvas.BLANK, MISSED, WRONG, _MATCHED], np.uint8)
        return [self.paint(sides.gt), self.paint(sides.pred), colours[sides.errors]]

    def legend(self) -> dict[str, Colour]:
        return {"true positive": _MATCHED, "false positive": WRONG, "false negative": MISSED}
