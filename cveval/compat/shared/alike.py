"""Files of results that their columns can stand for, so that their bytes need not be kept.

Columns lack unknown keys, and cannot tell 1 from 1.0. Each key and each text has two quotes, and
no number has two points. So if a file has as many of both as its first result has for each row,
and that result has only known keys and floats, so have all. A tensor's `tolist` gives such files.
"""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.formats.coco.records import Records
from cveval.io.source import Source
from cveval.kernels.byte_counts import PAGE, count_by_page

_MARKS = b'".'


@dataclass(frozen=True, eq=False, repr=False)
class CountedSource(Source):
    """Counts the quotes and the points in what is read, while that is still in the cache."""

    # For each page; -1 until it has been read whole.
    counts: Array = field(kw_only=True)

    @classmethod
    def around(cls, source: Source) -> "CountedSource":
        counts = np.full((source.size // PAGE + 1, 2), -1, np.int64)
        return cls(source.name, source.size, source.content, counts=counts)

    def read_into(self, buffer: Array, start: int) -> None:
        super().read_into(buffer, start)
        pages = self.counts[-(-start // PAGE) :]
        count_by_page(buffer[-start % PAGE :], _MARKS[0], _MARKS[1], pages)

    def totals(self) -> list[int]:
        for page in np.flatnonzero(self.counts[:, 0] < 0).tolist():
            self.counts[page] = list(map(self.read(page * PAGE, (page + 1) * PAGE).count, _MARKS))
        return self.counts.sum(axis=0).tolist()


class Layout(NamedTuple):
    """The keys of a result in their order, those of its RLE, and the length of its keypoints."""

    keys: tuple[str, ...]
    mask_keys: tuple[str, ...]
    keypoints: int

    @classmethod
    def of_first(cls, start: bytes) -> "Layout | None":
        """From the start of a list; None if columns would not hold all of its first result."""
        try:
            text = start.decode(errors="replace").lstrip().removeprefix("[").lstrip()
            first = json.JSONDecoder().raw_decode(text)[0]
        except (ValueError, RecursionError):
            return None
        if type(first) is not dict or not all(_is_held(*member) for member in first.items()):
            return None
        mask, points = first.get("segmentation", ()), first.get("keypoints", ())
        return cls(tuple(first), tuple(mask), len(points))

    def fits(self, source: CountedSource, records: Records) -> bool:
        """Whether every result is laid out so, but for the order of its keys."""
        keys, columns = self.keys, records.columns
        if not all(records.all_have(key) for key in keys):
            return False
        if "keypoints" in keys and (columns["keypoint_count"] != self.keypoints).any():
            return False
        if "segmentation" in keys:
            from cveval.kernels.instance_masks import TEXT

            if (columns["mask_kind"] != TEXT).any():
                return False
        quotes = 2 * len(keys) + 6 * ("segmentation" in keys)
        points = ("score" in keys) + 4 * ("bbox" in keys) + self.keypoints
        return source.totals() == [quotes * len(records), points * len(records)]

    def results(self, records: Records) -> list[dict[str, Any]]:
        """What `json` reads from a file that fits."""
        columns = records.columns

        def values(key: str) -> list[Any]:
            if key == "keypoints":
                return columns["keypoint_numbers"].reshape(len(records), self.keypoints).tolist()
            if key != "segmentation":
                return columns[key].tolist()
            text, ends = columns["mask_text"].tobytes(), columns["mask_text_length"].cumsum()
            counts = [text[start:stop].decode() for start, stop in pairwise([0, *ends.tolist()])]
            fields = {"size": columns["mask_size"].tolist(), "counts": counts}
            return _dicts(self.mask_keys, [fields[name] for name in self.mask_keys])

        return _dicts(self.keys, [values(key) for key in self.keys])


def _dicts(keys: tuple[str, ...], columns: list[list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _is_held(key: str, value: Any) -> bool:
    if key in ("bbox", "keypoints"):
        return type(value) is list and set(map(type, value)) == {float}
    if key == "segmentation":
        return type(value) is dict and type(value.get("counts")) is str
    return type(value) is {"image_id": int, "category_id": int, "score": float}.get(key)
