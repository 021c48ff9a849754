"""Decides which ids of a sequence are objects, and gives their J and F in each frame."""

import threading
from typing import NamedTuple

import numpy as np

from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.text import counted
from cveval.errors import InputError, some
from cveval.kernels.video_masks import AREA, CONTOUR, HITS, IDS, SHARED
from cveval.video_masks.colours import check_background, check_colours
from cveval.video_masks.frames import Counts, Frame, count_frames, frame_name
from cveval.video_masks.sequences import SequencePair

_VOID = 255
_UNSWAPPED = (0, 0)
_OTHER_PROTOCOL = "pass protocol (--protocol vos-benchmark)"


class ScoredSequence(NamedTuple):
    """The objects of one sequence. Its frames are all but the first and the last."""

    ids: Array
    # Shape (objects, frames). Both are NaN before an object's first scored frame.
    j: Array
    f: Array
    # The name of each frame's file, on a side that has files.
    gt_files: list[str]
    pred_files: list[str]
    # The object that the value 255 stands for on each side, or 0.
    ids_of_255: list[int]
    # Ids of the ground truth that are not scored, and scored ids that it does not have.
    unscored_ids: list[int]
    unused_ids: list[int]
    digest: int


def score_sequence(
    pair: SequencePair, protocol: str | None, threads: int, stop: threading.Event | None
) -> ScoredSequence:
    """Read a sequence, check its ids, and score each object in each frame.

    With no `protocol`, the rules are DAVIS', but only for a sequence whose objects are as in DAVIS.
    """
    frames = pair.frames()
    # The first frames nearly always tell whether 255 on one side is the other side's only id.
    guess = _swapped(count_frames(frames[:2], _UNSWAPPED, 1, stop))
    counts = count_frames(frames, guess, threads, stop)
    if (swapped := _swapped(counts)) != guess:
        counts = count_frames(frames, swapped, threads, stop)

    check_background(counts, frames)
    if protocol is None:
        _check_void(counts, pair.where[0])
    id_of = _ids_of_values(counts, swapped)
    everywhere, given = set(id_of[0].tolist()) - {0}, counts.ids(1, counts.is_scored)
    scored, first = (
        {int(id_of[0, value]) for value in counts.ids(0, rows)} - {0}
        for rows in (counts.is_scored, counts.frame == 0)
    )
    if protocol is None and (late := scored - first):
        raise InputError(
            f"{pair.where[0]} has objects that are not in its first frame: {some(sorted(late))}. "
            f"DAVIS has none such. To score them from where they appear, {_OTHER_PROTOCOL}; to "
            "score by the first frame alone, name davis (--protocol davis)."
        )
    is_davis = protocol in (None, "davis")
    ids = set(range(1, 1 + max(first, default=0))) if is_davis else scored
    unused = sorted(ids - everywhere)
    if len(unused) > len(everywhere):
        raise InputError(
            f"{pair.where[0]} has the ids {some(sorted(everywhere))}. DAVIS would score all of "
            f"1 to {max(ids)}, and count each unused one as perfect. Number the objects from "
            f"1, or {_OTHER_PROTOCOL}. If these are brightnesses, save the palette's indices."
        )
    id_of[1, unused] = unused
    if given > {_VOID} and _VOID in counts.ids(0) and not id_of[0, _VOID]:
        # The predictions have copied the ground truth's void.
        given.remove(_VOID)
    if unknown := {value for value in given if not id_of[1, value]}:
        raise InputError(
            f"{_first_with(counts, unknown, frames)} has an id that is no object of its ground "
            f"truth. The predictions have {some(sorted(given))}, and the objects are "
            f"{some(sorted(everywhere)) or 'none'}. Give each object the id that it has there: "
            "ids are not matched."
        )
    if is_davis and (late := {value for value in given if id_of[1, value] not in ids}):
        raise InputError(
            f"{_first_with(counts, late, frames)} has an object that is not in the first frame of "
            f"the ground truth, which DAVIS does not allow: {some(sorted(late))}. To score such "
            f"objects from where they appear, {_OTHER_PROTOCOL}."
        )

    objects = np.array(sorted(ids), np.int64)
    gt, pred = (_by_object(counts, side, id_of[side], objects)[:, 1:-1] for side in (0, 1))
    j, f = _scores(gt, pred)
    if swapped == _UNSWAPPED and j.size:
        worst = frames[1 + int(j.sum(axis=0).argmin())]
        check_colours(*worst, everywhere, given)
    if not is_davis:
        is_early = (gt[..., AREA] + pred[..., AREA]).cumsum(axis=1) == 0
        j[is_early] = f[is_early] = np.nan
    return ScoredSequence(
        objects,
        j,
        f,
        list(pair.gt_files[1:-1]),
        list(pair.pred_files[1:-1]),
        ids_of_255=id_of[:, _VOID].tolist(),
        unscored_ids=sorted(scored - ids),
        unused_ids=unused,
        digest=int(digests.of_rows(*counts.digests.T, np.arange(len(frames))).sum()) or 1,
    )


def _check_void(counts: Counts, where: str) -> None:
    """Refuse masks of 0 and 255 with a few other values, whose object DAVIS would take for void."""
    areas = np.bincount(counts.id, counts.values[:, 0, AREA], IDS)
    if areas[_VOID] > areas[:_VOID].sum() > 0:
        raise InputError(
            f"{where} has more pixels of 255 than of {some(np.flatnonzero(areas[:_VOID]).tolist())}"
            ", but beside other ids, 255 is void. If it is an object, give each object one id "
            "below 255, and resize masks by nearest neighbour. If it is void, name the protocol "
            "(--protocol davis or vos-benchmark)."
        )


def _ids_of_values(counts: Counts, swapped: tuple[int, int]) -> Array:
    """Give the id of each stored value of each side. It is 0 for void, and for what is unknown."""
    id_of, true = np.zeros((2, IDS), np.int64), [*_objects(counts.ids(0))]
    id_of[:, true] = [1 if value == _VOID else value for value in true]
    id_of[1, swapped[1]] = id_of[0, swapped[0]]
    return id_of


def _objects(values: set[int]) -> set[int]:
    """255 is void beside other ids, and is the object of a mask that has no other."""
    return values - {_VOID} or values


def _swapped(counts: Counts) -> tuple[int, int]:
    """Give the true and the predicted value of a lone object, if one is 255 and the other not."""
    true, given = _objects(counts.ids(0)), counts.ids(1, counts.is_scored)
    if len(true) == len(given) == 1 and true != given:
        both = (*true, *given)
        if both == (_VOID, 1) or both[1] == _VOID:
            return both[0], both[1]
    return _UNSWAPPED


def _first_with(counts: Counts, values: set[int], frames: list[tuple[Frame, Frame | None]]) -> str:
    rows = np.isin(counts.id, [*values]) & (counts.values[:, 1, AREA] > 0) & counts.is_scored
    frame = frames[counts.frame[rows][0]][1]
    assert frame is not None
    return frame_name(frame)


def _by_object(counts: Counts, side: int, id_of: Array, objects: Array) -> Array:
    """Give the counts of one side, with the shape (objects, frames, 4)."""
    ids = id_of[counts.id]
    rows = np.isin(ids, objects) & (counts.values[:, side, AREA] > 0)
    dense = np.zeros((len(objects), len(counts.digests), 4), np.int64)
    dense[objects.searchsorted(ids[rows]), counts.frame[rows]] = counts.values[rows, side]
    return dense


def _scores(gt: Array, pred: Array) -> tuple[Array, Array]:
    """Give J and F, in the official order of operations."""
    union = gt[..., AREA] + pred[..., AREA] - gt[..., SHARED]
    j = _share(gt[..., SHARED], union)
    precision, recall = (_share(side[..., HITS], side[..., CONTOUR]) for side in (pred, gt))
    total = precision + recall
    return j, 2 * precision * recall / np.where(total > 0, total, 1)


def _share(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.ones(part.shape), where=whole > 0)


def warnings_about(names: list[str], sequences: list[ScoredSequence]) -> list[str]:
    """Word each kind of mistake in the ground truth's ids once."""
    named = list(zip(names, sequences, strict=True))
    late = [f"{name}_{id}" for name, one in named for id in one.unscored_ids]
    unused = [f"{name}_{id}" for name, one in named for id in one.unused_ids]
    empty = [name for name, one in named if not len(one.ids) and not one.unscored_ids]
    warnings = []
    if late:
        warnings.append(
            f"DAVIS leaves out {counted(len(late), 'object')} that the first frame does not have: "
            f"{some(late)}. To score late objects, {_OTHER_PROTOCOL}."
        )
    if unused:
        warnings.append(
            f"The ground truth skips {counted(len(unused), 'id')}: {some(unused)}. DAVIS scores "
            f"each as an object, which is perfect unless it is predicted. To leave them out, "
            f"{_OTHER_PROTOCOL}."
        )
    if empty:
        warnings.append(f"The ground truth has no object to score in {some(empty)}.")
    return warnings
