"""The pictures of semantic masks."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing import canvas
from cveval.drawing.canvas import Colour
from cveval.errors import InputError
from cveval.images.image import Image
from cveval.labels.counting import whole_labels
from cveval.labels.decode import NO_LABEL, void_values
from cveval.labels.numbering import AS_STORED, candidates
from cveval.labels.pair import MaskPair
from cveval.labels.planes import PLANE_VOID, plane_settings, read_planes
from cveval.labels.settings import MaskSettings
from cveval.segmentation.base import open_planes
from cveval.segmentation.gallery import VOID, WRONG, Painter, Sides, check_size, hue, shaded

_MOST_IN_LEGEND = 40


@dataclass
class ClassPainter(Painter):
    """Draws each class in a hue of its own. `scored_as` is the settings that the result shows."""

    names: dict[int, str]
    scored_as: dict[str, Any]
    seen: set[int] = field(default_factory=set)

    def read(self, pair: MaskPair, gt: Image, pred: Image | None) -> Sides:
        settings, sides = self.settings, whole_labels(gt, pred, self.settings, 1, set())
        for at, (side, image) in enumerate((("gt", gt), ("pred", pred))):
            chosen = self.scored_as[f"{side}_numbering"]
            numbering = next((n for n in candidates(settings, side) if n.name == chosen), AS_STORED)
            voids, values = void_values(image, settings), sides[at]
            sides[at] = numbering.apply(values)
            if voids:
                sides[at] = np.where(np.isin(values, voids), np.int64(NO_LABEL), sides[at])
        is_scored = ~np.isin(sides[0], (NO_LABEL, *settings.voids))
        return Sides(sides[0], sides[1], (sides[0] != sides[1]) & is_scored)

    def layers(self, sides: Sides) -> list[Array]:
        self.seen.update(np.union1d(sides.gt, sides.pred).tolist())
        return [self.paint(sides.gt), self.paint(sides.pred), shaded(sides.errors, np.array(WRONG))]

    def legend(self) -> dict[str, Colour]:
        labels = sorted(self.seen)[:_MOST_IN_LEGEND]
        return {self.names.get(label, "(void)"): self.colour(label) for label in labels}

    def colour(self, label: int) -> Colour:
        if label not in self.names:
            return VOID
        return hue(label) if self.settings.zero_is_a_thing else super().colour(label)


class PlanePainter(ClassPainter):
    """Draws the class with the lowest IoU, since overlapping ones would hide each other."""

    def __init__(self, settings: MaskSettings, names: dict[int, str], scores: Any) -> None:
        # Every label is raised by 1, so that class 0 differs from the pixels of no class.
        super().__init__(settings, {label + 1: name for label, name in names.items()}, {})
        self.per_image_class, self.label = scores, 0

    def shown(self, pair: MaskPair) -> tuple[MaskPair, MaskSettings, str]:
        scores, names = self.per_image_class[pair.name], list(self.names.values())
        name = min(scores, key=lambda name: scores[name]["IoU"], default=names[0])
        self.label, opened = names.index(name), open_planes(pair, self.settings)[1]
        assert opened is not None
        check_size(opened.gt)
        for gt, pred in islice(read_planes(opened, self.settings)[0], self.label, None):
            return pair._replace(gt=gt, pred=pred), plane_settings(self.settings), f", class {name}"
        raise InputError("its planes have changed.")

    def read(self, pair: MaskPair, gt: Image, pred: Image | None) -> Sides:
        first, second = whole_labels(gt, pred, plane_settings(self.settings), 1, set())
        drawn = np.array([0, self.label + 1, NO_LABEL])
        return Sides(drawn[first], drawn[second], (first != second) & (first != PLANE_VOID))

    def legend(self) -> dict[str, Colour]:
        self.seen.discard(0)
        return super().legend()

    def colour(self, label: int) -> Colour:
        return super().colour(label) if label else canvas.BLANK
