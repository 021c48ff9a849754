"""The ways in which the stored values of one side may stand for classes.

Options alone do not always decide: 255 is the foreground only if a whole folder holds nothing but
0 and 255. So each side has a short list of candidates, which the values seen narrow down.
"""

from dataclasses import dataclass

import numpy as np

from cveval.base.aliases import Array
from cveval.labels.decode import NO_LABEL
from cveval.labels.presets import CITYSCAPES_LABEL_IDS
from cveval.labels.settings import LabelMap, MaskSettings


@dataclass(frozen=True)
class LabelNumbering:
    """One way to turn stored values into labels.

    If `zero_becomes` is set, 0 turns into that void label, void stays, and the rest drop by one.
    Then `changes`, in rising order, replaces values. `allowed` is all that a side so numbered
    may hold, or None for anything.
    """

    name: str
    changes: LabelMap = ()
    zero_becomes: int | None = None
    allowed: frozenset[int] | None = None

    def fits(self, values: Array) -> bool:
        """Whether a side that holds these distinct values can be numbered this way."""
        return self.allowed is None or not self.strays(values)

    def strays(self, values: Array) -> list[int]:
        """Those of the values that a side so numbered cannot hold."""
        held = set(values.tolist()) - {NO_LABEL}
        return [] if self.allowed is None else sorted(held - self.allowed)

    def apply(self, values: Array) -> Array:
        """The label of each stored value. `values` itself is returned if nothing changes."""
        if (void := self.zero_becomes) is not None:
            values = values.astype(np.int64)
            values = np.where(
                (values == 0) | (values == void) | (values == NO_LABEL), void, values - 1
            )
        if self.changes:
            old, new = np.array(self.changes).T
            indices = np.searchsorted(old, values).clip(max=len(old) - 1)
            values = np.where(old[indices] == values, new[indices], values)
        return values


AS_STORED = LabelNumbering("as stored")
BINARY = LabelNumbering("0 and 255", ((255, 1),), allowed=frozenset((0, 255)))


def candidates(settings: MaskSettings, side: str) -> tuple[LabelNumbering, ...]:
    """The numberings that "gt" or "pred" may have, the preferred first. The last fits anything."""
    void = settings.ignore_index
    if settings.multilabel:
        return (AS_STORED,)
    changes = settings.label_map if side == "gt" else settings.pred_label_map
    if side == "gt" and (settings.reduce_zero_label or settings.preset == "ade20k"):
        return (LabelNumbering("from 1", changes, void),)
    if changes:
        return (LabelNumbering("mapped", changes),)
    if settings.preset in ("cityscapes", "ade20k"):
        assert void is not None and settings.labels is not None
        classes = frozenset((*settings.labels, void))
        if settings.preset == "ade20k":
            return LabelNumbering("from 0", allowed=classes), LabelNumbering("from 1", (), void)
        train_ids = dict.fromkeys(range(-1, 34), void)
        train_ids |= {label: index for index, label in enumerate(CITYSCAPES_LABEL_IDS)}
        label_ids = LabelNumbering("label ids", tuple(train_ids.items()))
        return LabelNumbering("train ids", allowed=classes), label_ids
    two_classes = settings.labels is None or max(settings.labels) <= 1
    # White is void where a palette says so, and where a map has made void of other values.
    void_is_made = (
        settings.reduce_zero_label
        or (settings.palette and 255 in settings.palette.labels)
        or (settings.stored_voids and void == 255)
    )
    return (BINARY, AS_STORED) if two_classes and not void_is_made else (AS_STORED,)
