"""Errors for a set of labels that can be read in two ways, where no option says which."""

from itertools import product

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.labels.cells import distinct
from cveval.labels.decode import SIDES
from cveval.labels.numbering import BINARY, LabelNumbering, candidates
from cveval.labels.settings import MaskSettings
from cveval.segmentation.semantic.counts import LabelCounts

USE_THRESHOLD = "If these are soft or smoothed masks, pass threshold (--threshold 127)."
_SAY_WHAT_255_IS = "If 255 is a class, pass --ignore-index none; if it is void, --ignore-index 255."
_MAPS = ("label_map (--label-map)", "pred_label_map (--pred-label-map)")
# Labels that lie this far apart on average are grey levels, and white is then one of them.
_GREY_STEP = 16


def refuse_void_among_labels(counts: LabelCounts, settings: MaskSettings) -> None:
    """Refuse to take 255 for void by default if labels lie on both sides of it."""
    is_open = settings.void_is_default and settings.labels is None and any(_has_255(counts))
    if is_open and (largest := counts.cells[:, :2].max()) > 255:
        raise InputError(
            f"The masks hold 255, and labels up to {largest}, so 255 may be a class or void. "
            f"{_SAY_WHAT_255_IS} Or state the classes (--num-classes). If each value is an object, "
            "pass instances (--instances)."
        )


def refuse_ambiguous(counts: LabelCounts, settings: MaskSettings) -> None:
    """Refuse what only the whole set can show to be ambiguous."""
    if settings.preset and len(counts.stored):
        _refuse_two_numberings(counts, settings)
    if settings.labels is not None:
        return
    sides = list(SIDES.values())
    for column, numbering in enumerate((counts.gt_numbering, counts.pred_numbering)):
        others = {n for n in counts.cells[:, 1 - column].tolist() if n > 1} - {*settings.voids}
        if numbering == BINARY and 255 in counts.stored[:, column] and others:
            raise InputError(
                f"The {sides[column]} holds only 0 and 255, but the {sides[1 - column]} also holds "
                f"{some(sorted(others))}, so 255 may be the foreground or void. If void, pass "
                f"num_classes (--num-classes); if a class, {_MAPS[column]}. {USE_THRESHOLD}"
            )
    if settings.void_is_default and any(has_255 := _has_255(counts)):
        labels = distinct(counts.cells[:, :2])
        labels = labels[labels != 255]
        largest = labels.max(initial=0)
        if largest >= 252 or (all(has_255) and largest >= _GREY_STEP * len(labels) > 0):
            raise InputError(
                f"The masks hold {some(labels.tolist())} and 255, so 255 may be one more grey "
                f"level, or void. {_SAY_WHAT_255_IS} {USE_THRESHOLD}"
            )


def _has_255(counts: LabelCounts) -> list[bool]:
    """For each side, whether it stores 255 and that is taken for void."""
    return [255 in counts.stored[:, n] and 255 in counts.cells[:, n] for n in (0, 1)]


def _refuse_two_numberings(counts: LabelCounts, settings: MaskSettings) -> None:
    """Refuse where a preset's other numbering of a side fits about as well as the one chosen."""
    gt, pred, pixels = counts.stored.T
    keeps = "list the class of each value, or give 0:0 if the values are the classes"
    if counts.gt_numbering.name.endswith("ids") and gt.max() <= 18:
        raise InputError(
            "The ground truth has no value above 18, so it could hold label ids or train ids. "
            f"Pass {_MAPS[0]}: {keeps}."
        )

    def hits(numberings: tuple[LabelNumbering, ...]) -> int:
        labels = numberings[0].apply(gt)
        is_hit = (labels == numberings[1].apply(pred)) & np.isin(labels, settings.labels or ())
        return int(pixels[is_hit].sum())

    chosen = counts.gt_numbering, counts.pred_numbering
    of_pred = [chosen[1]] if counts.pred_is_indices else _likely(settings, "pred", pred)
    likely = _likely(settings, "gt", gt), of_pred
    rival = max((pair for pair in product(*likely) if pair != chosen), key=hits, default=None)
    if rival is None or 2 * hits(rival) < hits(chosen):
        return
    column = int(chosen[0] == rival[0])
    strays = rival[column].strays(counts.stored[:, column])
    but = f", but for its value {strays[0]}" if strays else ""
    raise InputError(
        f'The {list(SIDES.values())[column]} fits the numbering "{chosen[column].name}", with '
        f'{hits(chosen):,} pixels right, and "{rival[column].name}" too{but}, with '
        f"{hits(rival):,}. Pass {_MAPS[column]}: {keeps}."
    )


def _likely(settings: MaskSettings, side: str, values: Array) -> list[LabelNumbering]:
    """The numberings that fit a side, or would if one value were its writer's own void."""
    has_void = settings.ignore_index in values
    return [
        numbering
        for numbering in candidates(settings, side)
        if len(numbering.strays(values)) <= 1 and not (has_void and numbering.name == "label ids")
    ]
