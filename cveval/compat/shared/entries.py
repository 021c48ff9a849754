"""The entries of `evalImgs`: as dicts, or as dicts that are filled in when first used.

A batch loop collects half a million entries on COCO, only to hand them back to `accumulate`.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np

from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.detection.matching import MatchTable, in_lane

_ALL = slice(None)


@dataclass(frozen=True, eq=False, repr=False)
class CellMatches:
    """All that the entries of one `evaluate` are made from. It holds no shapes."""

    # Its `matched_gt` has only the rows in `matched`.
    table: MatchTable
    matched: Array
    # For each row of the table.
    dt_ids: Array
    gt_ids: Array
    # For each cell that is not empty: its image and its category as positions, the start and the
    # stop of its predictions up to the cap, and those of its ground truth.
    cells: Array
    image_ids: list[Any]
    categories: list[Any]
    area_ranges: list[Any]
    thresholds: int
    cap: int

    @classmethod
    def of(
        cls, table: MatchTable, dt_ids: Array, gt_ids: Array, params: Any, categories: list[Any]
    ) -> "CellMatches":
        """From a table with `matched_gt`, and the ids of its rows."""
        assert table.matched_gt is not None
        keys = table.image.astype(np.int64) * len(categories) + table.label
        gt_keys = table.gt_image.astype(np.int64) * len(categories) + table.gt_label
        filled, cap = np.union1d(keys, gt_keys), params.maxDets[-1]
        start, stop, first, last = (
            k.searchsorted(filled, side) for k in (keys, gt_keys) for side in ("left", "right")
        )
        stop = start + np.minimum(stop - start, min(int(cap), len(keys)))
        cells = np.array([*divmod(filled, len(categories)), start, stop, first, last])
        matched = np.flatnonzero(table.matched_gt.max(axis=1) >= 0)
        table = replace(table, matched_gt=table.matched_gt[matched])
        axes = params.imgIds, categories, params.areaRng, len(params.iouThrs), cap
        return cls(table, matched, dt_ids, gt_ids, cells, *axes)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "dicts"}

    @collector_paused()
    def entries(self, lazy: bool = False) -> list[Any]:
        """One for each category, area range and image, in that order; None if it is empty."""
        images, areas = len(self.image_ids), len(self.area_ranges)
        indices = (self.cells[1] * areas + np.arange(areas)[:, None]) * images + self.cells[0]
        # `accumulate` reads the lanes of a lazy entry from one word.
        if lazy and areas * self.thresholds < 64:
            made: list[Any] = [lazy_entry(self, index) for index in range(indices.size)]
        else:
            made = self._dicts()
        out: list[Any] = [None] * (len(self.categories) * areas * images)
        for index, entry in zip(indices.ravel().tolist(), made, strict=True):
            out[index] = entry
        return out

    @cached_property
    def dicts(self) -> list[dict[str, Any]]:
        """What the lazy entries are filled from."""
        return self._dicts()

    @collector_paused()
    def _dicts(self) -> list[dict[str, Any]]:
        """The entries that are not empty, by area range and cell."""
        table, thresholds, cap, gt_ids = self.table, self.thresholds, self.cap, self.gt_ids
        assert table.matched_gt is not None
        # All that the area ranges have in common is looked up once.
        spans = [
            (
                self.image_ids[image],
                self.categories[label],
                (preds := slice(start, stop)),
                (_ALL, preds),
                slice(first, last) if last > first else None,
            )
            for image, label, start, stop, first, last in zip(*self.cells.tolist(), strict=True)
        ]
        dt_id_list, scores = self.dt_ids.tolist(), table.score.tolist()
        out: list[dict[str, Any]] = []
        for area, area_range in enumerate(self.area_ranges):
            lanes = range(area * thresholds, (area + 1) * thresholds)
            taken = table.matched_gt[:, lanes.start : lanes.stop].T
            dt_matches = np.zeros((thresholds, len(scores)))
            dt_matches[:, self.matched] = np.append(gt_ids, 0)[taken]
            dt_ignore = np.array([in_lane(table.ignored, lane) for lane in lanes])
            # Of the predictions that share a crowd, the last is the one remembered.
            last, (level, hit) = np.full((thresholds, len(gt_ids)), -1), np.nonzero(taken >= 0)
            np.maximum.at(last, (level, taken[level, hit]), self.matched[hit])
            gt_ignore = in_lane(table.gt_ignored, lanes.start)
            order = np.lexsort((gt_ignore, table.gt_label, table.gt_image))
            gt_matches = np.append(self.dt_ids, 0).astype(np.float64)[last[:, order]]
            gt_id_list, gt_ignore = gt_ids[order].tolist(), gt_ignore[order].astype(int)
            # Most cells have no ground truth, and empty arrays can be shared.
            no_matches, no_flags = np.zeros((thresholds, 0)), np.zeros(0)
            out += [
                {
                    "image_id": image_id,
                    "category_id": category_id,
                    "aRng": area_range,
                    "maxDet": cap,
                    "dtIds": dt_id_list[preds],
                    "gtIds": gt_id_list[gts] if gts else [],
                    "dtMatches": dt_matches[columns],
                    "gtMatches": gt_matches[:, gts] if gts else no_matches,
                    "dtScores": scores[preds],
                    "gtIgnore": gt_ignore[gts] if gts else no_flags,
                    "dtIgnore": dt_ignore[columns],
                }
                for image_id, category_id, preds, columns, gts in spans
            ]
        return out


class Entry(dict[str, Any]):
    """What a `LazyEntry` turns into, since no object can turn into a plain dict."""

    __slots__ = ("index", "matches")
    matches: CellMatches
    # Its position in `matches.dicts`.
    index: int

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


class LazyEntry(Entry):
    """An entry that nobody has looked at, so that its `matches` still say what it holds."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return hasattr(self, "matches") or len(self) > 0

    def __eq__(self, other: object) -> bool:
        return _filled(self) == _filled(other) if isinstance(other, dict) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return _filled(self) != _filled(other) if isinstance(other, dict) else NotImplemented

    def __copy__(self) -> dict[str, Any]:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        return copy.deepcopy(_filled(self), memo)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        if hasattr(self, "matches"):
            return lazy_entry, (self.matches, self.index)
        return super().__reduce_ex__(protocol)


# With one key, `json` asks for the items. C code that asks for nothing meets an unusable value.
_UNREAD = {"image_id": NotImplemented}


def lazy_entry(matches: CellMatches, index: int) -> LazyEntry:
    entry = LazyEntry(_UNREAD)
    entry.matches, entry.index = matches, index
    return entry


def _filled(entry: Any) -> Any:
    if type(entry) is LazyEntry:
        # A caller's `type(entry)(items)` has none.
        if hasattr(entry, "matches"):
            dict.update(entry, entry.matches.dicts[entry.index])
        entry.__class__ = Entry  # type: ignore[assignment]
    return entry


def _filling(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, /, *given, **named: method(_filled(self), *given, **named)


_OPERATORS = "contains delitem getitem ior iter len or repr reversed ror setitem"
_METHODS = "clear copy get items keys pop popitem setdefault update values"
for _name in (*(f"__{name}__" for name in _OPERATORS.split()), *_METHODS.split()):
    setattr(LazyEntry, _name, _filling(getattr(dict, _name)))
