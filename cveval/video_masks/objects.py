"""Decides which ids of a sequence are objects, and gives their J and F in each frame."""

import threading
from typing import NamedTuple

import numpy as np

from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.text import counted
from cveval.errors import InputError, some
from cveval.kernels.video_masks import AREA, CONTOUR, HITS, IDS, SHARED
from cveval.video_masks.frames import Counts, count_frames, frame_name
from cveval.video_masks.sequences import SequencePair

_VOID = 255
_UNSWAPPED = (0, 0)
OTHER_PROTOCOL = "pass protocol (--protocol vos-benchmark)"


class ScoredSequence(NamedTuple):
    """The objects of one sequence. Its frames are all but the first and the last."""

    ids: Array
    # Shape (objects, frames). Both are NaN before an object's first scored frame.
    j: Array
    f: Array
    # The name of each frame's file, on a side that has files.
    gt_files: list[str]
    pred_files: list[str]
    # Ids of the ground truth that are not scored, and scored ids that it does not have.
    unscored_ids: list[int]
    unused_ids: list[int]
    digest: int


def score_sequence(
    pair: SequencePair, protocol: str, threads: int, stop: threading.Event | None
) -> ScoredSequence:
    """Read a sequence, check its ids, and score each object in each frame."""
    frames = pair.frames()
    # The first frames nearly always tell whether 255 on one side is the other side's only id.
    guess = _swapped(count_frames(frames[:2], _UNSWAPPED, 1, stop), len(frames))
    counts = count_frames(frames, guess, threads, stop)
    if (swapped := _swapped(counts, len(frames))) != guess:
        counts = count_frames(frames, swapped, threads, stop)

    is_scored = _is_scored(counts, len(frames))
    true, given = _objects(counts.ids(0)), counts.ids(1, is_scored)
    # For each stored value of each side, its id. It stays 0 for void.
    id_of = np.zeros((2, IDS), np.int64)
    id_of[:, [*true]] = [1 if one == _VOID else one for one in true]
    if swapped != _UNSWAPPED:
        id_of[1, swapped[1]] = id_of[0, swapped[0]]
    elif given > {_VOID} and _VOID in counts.ids(0) - true:
        given.remove(_VOID)

    def ids_in(rows: Array | bool) -> set[int]:
        return {int(id_of[0, one]) for one in counts.ids(0, rows) & true}

    everywhere = ids_in(True)
    if protocol == "davis":
        ids = set(range(1, 1 + max(ids_in(counts.frame == 0), default=0)))
        if len(ids - everywhere) > len(everywhere):
            raise InputError(
                f"{pair.where[0]} has the ids {some(sorted(everywhere))}. DAVIS would score all of "
                f"1 to {max(ids)}, and count each unused one as perfect. Number the objects from "
                f"1, or {OTHER_PROTOCOL}. If these are brightnesses, save the palette's indices."
            )
        id_of[1, [*ids - everywhere]] = [*ids - everywhere]
    else:
        ids = ids_in(is_scored)
    if unknown := {one for one in given if not id_of[1, one]}:
        raise InputError(
            f"{_first_with(counts, unknown, is_scored, pair)} has an id that is no object of its "
            f"ground truth. The predictions have {some(sorted(given))}, and the objects are "
            f"{some(sorted(everywhere)) or 'none'}. Give each object the id that it has there: "
            "ids are not matched."
        )
    if protocol == "davis" and (late := {one for one in given if id_of[1, one] not in ids}):
        raise InputError(
            f"{_first_with(counts, late, is_scored, pair)} has an object that is not in the first "
            f"frame of the ground truth, which DAVIS does not allow: {some(sorted(late))}. To "
            f"score such objects from where they appear, {OTHER_PROTOCOL}."
        )
    objects = np.array(sorted(ids), np.int64)
    gt, pred = (
        _by_object(counts, side, id_of[side], objects, len(frames))[:, 1:-1] for side in (0, 1)
    )
    j, f = _scores(gt, pred)
    if protocol != "davis":
        is_early = (gt[..., AREA] + pred[..., AREA]).cumsum(axis=1) == 0
        j[is_early] = f[is_early] = np.nan
    rows = digests.of_rows(*counts.digests.T, np.arange(len(frames)))
    return ScoredSequence(
        objects,
        j,
        f,
        list(pair.gt_files[1:-1]),
        list(pair.pred_files[1:-1]),
        unscored_ids=sorted(ids_in(is_scored) - ids),
        unused_ids=sorted(ids - everywhere),
        digest=int(rows.sum()) or 1,
    )


def _is_scored(counts: Counts, frames: int) -> Array:
    return (counts.frame > 0) & (counts.frame < frames - 1)


def _objects(values: set[int]) -> set[int]:
    """255 is void beside other ids, and is the object of a mask that has no other."""
    return values - {_VOID} or values


def _swapped(counts: Counts, frames: int) -> tuple[int, int]:
    """Give the true and the predicted value of a lone object, if one is 255 and the other not."""
    true, given = _objects(counts.ids(0)), counts.ids(1, _is_scored(counts, frames))
    if len(true) == len(given) == 1 and true != given:
        both = (*true, *given)
        if both == (_VOID, 1) or both[1] == _VOID:
            return both[0], both[1]
    return _UNSWAPPED


def _first_with(counts: Counts, values: set[int], is_scored: Array, pair: SequencePair) -> str:
    rows = np.isin(counts.id, [*values]) & (counts.values[:, 1, AREA] > 0) & is_scored
    frame = pair.frames()[counts.frame[rows][0]][1]
    assert frame is not None
    return frame_name(frame)


def _by_object(counts: Counts, side: int, id_of: Array, objects: Array, frames: int) -> Array:
    """Give the counts of one side, with the shape (objects, frames, 4)."""
    ids = id_of[counts.id]
    rows = np.isin(ids, objects) & (counts.values[:, side, AREA] > 0)
    dense = np.zeros((len(objects), frames, 4), np.int64)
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
            f"{some(late)}. To score late objects, {OTHER_PROTOCOL}."
        )
    if unused:
        warnings.append(
            f"The ground truth skips {counted(len(unused), 'id')}: {some(unused)}. DAVIS scores "
            f"each as an object, which is perfect unless it is predicted. To leave them out, "
            f"{OTHER_PROTOCOL}."
        )
    if empty:
        warnings.append(f"The ground truth has no object to score in {some(empty)}.")
    return warnings
