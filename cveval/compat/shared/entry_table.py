"""Entries of `evalImgs` as a match table, whoever made, joined or edited them."""

from itertools import chain, compress, repeat
from operator import attrgetter, is_, is_not, itemgetter
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.slicing import offsets_of, stretches
from cveval.base.aliases import Array
from cveval.compat.shared.entries import CellMatches, LazyEntry
from cveval.detection.matching import MatchTable, as_words

_FIELDS = ("dtScores", "dtMatches", "dtIgnore", "gtIgnore")


class _Part(NamedTuple):
    """Some entries, end to end. The last axis of each array is theirs."""

    pred_counts: Array
    gt_counts: Array
    score: Array
    hit: Array
    ignored: Array
    gt_ignored: Array


def entry_table(cells: list[Any], classes: int, thresholds: int) -> MatchTable:
    """`cells` are the entries of one area range, by image and class."""
    is_filled = list(map(is_not, cells, repeat(None)))
    entries = list(compress(cells, is_filled))
    labels = (np.flatnonzero(np.fromiter(is_filled, bool)) % max(classes, 1)).astype(np.int32)
    is_lazy = np.fromiter(map(is_, map(type, entries), repeat(LazyEntry)), bool)
    lazy = _read_lazy(list(compress(entries, is_lazy.tolist())), thresholds)
    if lazy is None:
        part = _read_dicts(entries, thresholds)
    else:
        dicts = _read_dicts([entries[at] for at in np.flatnonzero(~is_lazy).tolist()], thresholds)
        part = _merged(dicts, lazy, is_lazy)
    rows = np.arange(len(part.score), dtype=np.int32)
    part.score[np.isnan(part.score)] = np.copysign(np.nan, -1)  # NumPy ranks NaN last.
    return MatchTable(
        rows=rows,
        image=rows,
        label=labels.repeat(part.pred_counts),
        score=part.score,
        rank=(rows - offsets_of(part.pred_counts)[:-1].repeat(part.pred_counts)).astype(np.int32),
        hit=part.hit,
        ignored=part.ignored,
        gt_rows=rows[:0],
        gt_image=rows[:0],
        gt_label=labels.repeat(part.gt_counts),
        gt_ignored=part.gt_ignored,
    )


def _read_dicts(entries: list[Any], thresholds: int) -> _Part:
    def words(parts: list[Any]) -> Array:
        return as_words(np.concatenate([np.zeros((thresholds, 0), bool), *parts], axis=1) != 0)

    # There are more entries than the caches hold, so each is visited once.
    fields = list(chain.from_iterable(map(itemgetter(*_FIELDS), entries)))
    scores, matches, ignored, flags = (fields[at :: len(_FIELDS)] for at in range(len(_FIELDS)))
    pred_counts, gt_counts = (np.fromiter(map(len, each), np.intp) for each in (scores, flags))
    score = np.fromiter(chain.from_iterable(scores), np.float64)
    flags = [flags[index] for index in np.flatnonzero(gt_counts).tolist()]
    gt_ignored = -(np.concatenate([np.zeros(0), *flags]) != 0).astype(np.int64)
    gt_ignored = np.tile(gt_ignored, (-(-thresholds // 64), 1))
    return _Part(pred_counts, gt_counts, score, words(matches), words(ignored), gt_ignored)


def _read_lazy(entries: list[LazyEntry], thresholds: int) -> _Part | None:
    """From the tables of their batches. None if they must be read as dicts."""
    try:
        owners: list[CellMatches] = list(map(attrgetter("matches"), entries))
    except AttributeError:
        return None
    numbers = {batch: number for number, batch in enumerate(dict.fromkeys(owners))}
    if {batch.thresholds for batch in numbers} != {thresholds}:
        return None
    owner = np.fromiter(map(numbers.__getitem__, owners), np.intp)
    sizes = np.array([batch.cells.shape[1] for batch in numbers])
    area, cell = np.divmod(np.fromiter(map(attrgetter("index"), entries), np.intp), sizes[owner])
    bounds = np.concatenate([batch.cells[2:] for batch in numbers], axis=1)
    start, stop, first, last = bounds.take(offsets_of(sizes)[owner] + cell, axis=1)

    def taken(name: str, starts: Array, counts: Array) -> Array:
        columns = [getattr(batch.table, name).ravel() for batch in numbers]
        offsets = offsets_of(np.fromiter(map(len, columns), np.intp))
        return np.concatenate(columns).take(stretches(offsets[owner] + starts, counts))

    def lanes(name: str, starts: Array, counts: Array) -> Array:
        shifted = taken(name, starts, counts) >> (area * thresholds).repeat(counts)
        return shifted[None] & (1 << thresholds) - 1

    preds, gts = (start, stop - start), (first, last - first)
    words = lanes("hit", *preds), lanes("ignored", *preds), lanes("gt_ignored", *gts)
    return _Part(preds[1], gts[1], taken("score", *preds), *words)


def _merged(first: _Part, second: _Part, is_second: Array) -> _Part:
    def merged(one: Array, other: Array, is_other: Array) -> Array:
        out = np.empty((*one.shape[:-1], len(is_other)), one.dtype)
        out.reshape(-1)[~is_other], out.reshape(-1)[is_other] = one.ravel(), other.ravel()
        return out

    counts = [merged(first[at], second[at], is_second) for at in range(2)]
    preds, gts = (is_second.repeat(each) for each in counts)
    return _Part(*counts, *map(merged, first[2:], second[2:], (preds, preds, preds, gts)))
