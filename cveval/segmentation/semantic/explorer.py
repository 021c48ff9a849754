"""The report's tables of semantic masks: each class of each image, and the pixels of each pair."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.explorer import Coded, Column, Items
from cveval.drawing.pictures import MISSED, RIGHT, WRONG, Mark
from cveval.labels.cells import sum_by_pair
from cveval.labels.decode import NO_LABEL
from cveval.labels.numbering import AS_STORED, candidates
from cveval.labels.settings import MaskSettings
from cveval.segmentation.base import ImageCells

_OUTCOMES = {
    "both": Mark("true and predicted", RIGHT),
    "missed": Mark("only in the ground truth", MISSED),
    "false": Mark("only predicted", WRONG),
}


@dataclass(frozen=True)
class Labels:
    """The classes of a result. Their indices are followed by one for void."""

    settings: MaskSettings
    # The settings that the result shows, which name the numbering of each side.
    scored_as: dict[str, Any]
    labels: Array
    # With that of void.
    names: list[str]

    @property
    def void(self) -> int:
        return len(self.labels)

    @cached_property
    def _numberings(self) -> list[Any]:
        chosen = {side: self.scored_as.get(f"{side}_numbering") for side in ("gt", "pred")}
        return [
            next((one for one in candidates(self.settings, side) if one.name == name), AS_STORED)
            for side, name in chosen.items()
        ]

    def indices(self, gt: Array, pred: Array) -> tuple[Array, Array]:
        """Give the class of stored values, in which `NO_LABEL` is void, as the scores take it."""
        ignored = NO_LABEL if self.settings.ignore_index is None else self.settings.ignore_index
        nothing = ignored if self.settings.threshold is None else 0
        true = np.where(gt == NO_LABEL, NO_LABEL, self._numberings[0].apply(gt))
        predicted = np.where(pred == NO_LABEL, nothing, self._numberings[1].apply(pred))
        return self._index(np.where(true == ignored, NO_LABEL, true)), self._index(predicted)

    def _index(self, labels: Array) -> Array:
        at = np.searchsorted(self.labels, labels)
        return np.where(np.r_[self.labels, NO_LABEL][at] == labels, at, self.void)


def class_items(
    noun: str, counts: Array, names: list[str], scores: dict[str, Array], is_judged: Array
) -> Items:
    """List the rows of `image_counts`. The first of their `scores` says which are the worst.

    A class that is not `is_judged` has no outcome, as the counts of one-sided cases leave it out.
    """
    image, index, _, gt, pred = counts.T
    outcome = np.where(is_judged[index], np.select([pred == 0, gt == 0], [1, 2]), -1)
    columns: dict[str, Column] = {"class": Coded(names, index), **scores}
    columns |= {"gt_pixels": gt, "pred_pixels": pred, "outcome": Coded(list(_OUTCOMES), outcome)}
    return Items(noun, image, columns, next(iter(scores)), bars=("outcome",), marks=_OUTCOMES)


def pair_counts(cells: ImageCells, labels: Labels) -> Array:
    """Give sorted rows of (image, true index, predicted index, pixels), for scored pixels."""
    image, (gt, pred, pixels) = cells.images(), cells.cells.T
    true, predicted = labels.indices(gt, pred)
    scored, width = true != labels.void, len(labels.names)
    image, pair, pixels = sum_by_pair(
        image[scored], (true * width + predicted)[scored], pixels[scored]
    ).T
    return np.column_stack([image, *np.divmod(pair, width), pixels])


def pair_items(noun: str, pairs: Array, labels: Labels) -> Items:
    """List those rows, the largest confusions first."""
    image, true, predicted, pixels = pairs.T
    sides = {"true": Coded(labels.names, true), "predicted": Coded(labels.names, predicted)}
    return Items(
        noun,
        image,
        {**sides, "size": pixels},
        "-size",
        errors=true != predicted,
        hidden=("size",),
        # With regions, a class of the other table is no label.
        either={} if labels.settings.regions else {"class": tuple(sides)},
        amounts=pixels,
    )
