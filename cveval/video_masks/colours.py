"""Notices masks whose palette was put in another order, so that an index is no id."""

import numpy as np

from cveval.errors import InputError
from cveval.images.open import open_image
from cveval.images.palette import pack_colours
from cveval.kernels.video_masks import AREA
from cveval.video_masks.frames import Counts, Frame, read_ids

_GREYS = np.arange(256, dtype=np.uint8).repeat(3).reshape(-1, 3)


def check_background(counts: Counts, frames: list[tuple[Frame, Frame | None]]) -> None:
    """Refuse a side whose largest object fills most of its frame and is black, while 0 is not."""
    pixels = counts.digests[counts.frame, 1:].prod(axis=1)
    for side in range(2 if len(pixels) else 0):
        share = counts.values[:, side, AREA] / pixels
        row = share.argmax()
        path, index = frames[counts.frame[row]][side], counts.id[row]
        if share[row] > 0.5 and isinstance(path, str):
            table = open_image(path).colour_table
            if table is not None and index < len(table) and table[0].any() > table[index].any():
                raise InputError(
                    f"{path}: its black background has the index {index} of its palette, as after "
                    "quantising, but the index is an object's id. Save the ids as grey values, "
                    "with 0 for the background."
                )


def check_colours(true: Frame, given: Frame | None, ids: set[int], given_ids: set[int]) -> None:
    """Refuse a frame that fits its ground truth better by its colours than by its indices.

    Quantising or optimising a PNG renumbers its colours. The ids are those of the whole sequence.
    """
    if not (isinstance(true, str) and isinstance(given, str)):
        return
    gt_table, table = (open_image(path).colour_table for path in (true, given))
    if table is None:
        return
    gt_table = _GREYS if gt_table is None else gt_table
    gt_colours, colours = (pack_colours(one).tolist() for one in (gt_table, table))
    id_of = {colour: at for at, colour in enumerate(gt_colours) if at in ids or not at}
    by_colour = np.arange(256, dtype=np.uint8)
    for at in {0, *given_ids}.intersection(range(len(colours))):
        by_colour[at] = id_of.get(colours[at], at)
    if len(id_of) <= len(ids) or (by_colour == np.arange(256)).all():
        return
    gt, pred = read_ids(true), read_ids(given)
    is_object = gt != 0
    if ((by_colour[pred] == gt) & is_object).sum() > ((pred == gt) & is_object).sum():
        raise InputError(
            f"{given} has the colours of {true} at other indices of its palette, as after "
            "quantising, but the index is an object's id. Save the ids with the ground truth's "
            "palette, or as grey values."
        )
