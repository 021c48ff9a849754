"""A file that is held as bytes and columns, until somebody asks for its dicts."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.slicing import ByImage
from cveval.arrays.grouping import numbered
from cveval.base.aliases import Array
from cveval.base.threads import thread_count
from cveval.compat.shared.alike import CountedSource, Layout
from cveval.compat.shared.results import complete_results
from cveval.errors import InputError
from cveval.formats.coco.general import load_document
from cveval.formats.coco.reader import SHAPE_KEYS, gt_annotations, pred_annotations, shapes_for
from cveval.formats.coco.records import GT_FIELDS, PRED_FIELDS, Records
from cveval.formats.coco.scanner import scan
from cveval.geometry.registry import GEOMETRIES
from cveval.io.source import Source
from cveval.kernels.json_records import PLACE

# The attributes of a `COCO` that hold the dicts of its annotations.
LAZY = ("dataset", "anns", "imgToAnns", "catToImgs")
_RESULT_FIELDS = PRED_FIELDS | {"caption": PLACE}


class Stored:
    """The content of a COCO file, whose dicts can be made even if the file has since changed.

    For that the bytes are kept, unless the file has a `layout`, under which its columns do.
    """

    layout: Layout | None = None
    _by_image: ByImage | None = None

    def __init__(self, source: Source, is_results: bool, keys: set[str], records: Records) -> None:
        self.source, self.is_results, self.keys, self.records = source, is_results, keys, records
        # The dataset without its annotations. These dicts are live from the start.
        self.header: dict[str, Any] = records.header or {}
        # The lazy attributes of a COCO, once made. Its shallow copies share them.
        self.tables: dict[str, Any] | None = None
        # What evaluations would have written into the dicts by now.
        self.pending: list[Any] = []
        self.sides: dict[str, Annotations] = {}

    @classmethod
    def load(cls, path: Any, is_results: bool) -> "Stored | None":
        """None if the file is not a plain one, so that only its dicts can say what it means."""
        if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
            return None
        try:
            source = Source.open(path)
            # Shapes in results are there to be scored. Those of a ground truth often are not.
            start = source.read(0, 1 << 16) if is_results else b""
            keys = {key for key in SHAPE_KEYS.values() if f'"{key}"'.encode() in start}
            layout = Layout.of_first(start) if is_results else None
            source = (
                CountedSource.around(source) if layout else source.in_memory(thread_count(None))
            )
            records = _scan(source, is_results, keys)
            if records is None or (records.header is None) != is_results:
                return None
            stored = cls(source, is_results, keys, records)
            if not stored._is_plain():
                return None
            if layout and isinstance(source, CountedSource):
                stored.layout = layout if layout.fits(source, records) else None
                plain = Source(source.name, source.size, source.content)
                empty = Source.of(source.name, b"")
                stored.source = empty if stored.layout else plain.in_memory(thread_count(None))
            return stored
        except InputError:
            return None

    def side(self, iou_type: str, as_filed: bool = False) -> Annotations:
        """The columns for one kind of evaluation, or an `InputError` if the file lacks them.

        pycocotools needs "iscrowd", and puts it in place of "ignore"; not so `as_filed`.
        """
        key = SHAPE_KEYS.get(GEOMETRIES[iou_type].column, "bbox")
        if key != "bbox" and key not in self.keys:
            keys = self.keys | {key}
            records = None if self.layout else _scan(self.source, self.is_results, keys)
            if records is None:
                raise InputError(f"{self.source.name}: its {key} needs the general reader.")
            self.records, self.keys, self.sides, self._by_image = records, keys, {}, None
        needed = [name for name in self._needed(key) if name != "iscrowd" or not as_filed]
        if self.is_results:
            iou_type = "bbox"
        elif not all(self.records.all_have(name) for name in needed):
            raise InputError(f"{self.source.name}: an annotation lacks a field.")
        if iou_type not in self.sides:
            self.sides[iou_type] = self._columns(iou_type)
        side = self.sides[iou_type]
        keeps_flags = as_filed or self.is_results or iou_type == "keypoints"
        return side if keeps_flags else replace(side, flagged=side.crowd)

    def by_image(self, side: Annotations) -> ByImage:
        """Finds the rows of an image, which are the same in every side of this file."""
        if self._by_image is None:
            self._by_image = ByImage(side)
        return self._by_image

    @cached_property
    def last_with_id(self) -> Array | None:
        """For each annotation, the last that has its id. None if no id is repeated."""
        ids = self.records.columns.get("id")
        if ids is None or (ids[1:] > ids[:-1]).all():
            return None
        distinct, codes = numbered(ids)
        if len(distinct) == len(ids):
            return None
        last = np.zeros(len(distinct), np.intp)
        np.maximum.at(last, codes, np.arange(len(ids)))
        return last[codes]

    def dataset(self) -> dict[str, Any]:
        """The dicts, made anew."""
        layout = self.layout
        document: Any = layout.results(self.records) if layout else load_document(self.source)
        if not self.is_results:
            return document | self.header
        complete_results(document)
        return self.header | {"annotations": document}

    def _is_plain(self) -> bool:
        records = self.records
        is_empty = self.is_results and not len(records)
        if is_empty or not all(records.all_have(key) for key in ("image_id", "category_id")):
            return False
        if not self.is_results:
            return records.all_have("id")
        kind = next((k for k in ("bbox", "segmentation", "keypoints") if records.has(k)[0]), None)
        if kind is None or records.has("caption")[0] or not records.all_have(kind):
            return False
        if kind == "segmentation":
            from cveval.kernels.instance_masks import TEXT

            return kind in self.keys and bool((records.columns["mask_kind"] == TEXT).all())
        return kind == "bbox" or kind in self.keys

    def _needed(self, key: str) -> list[str]:
        return ["area", "iscrowd", key, *(["num_keypoints", "bbox"] if key == "keypoints" else [])]

    def _columns(self, iou_type: str) -> Annotations:
        """Its catalogs are just the ids in use: the evaluator's parameters say which count."""
        if self.is_results:
            side = pred_annotations(self.records, thread_count(None))
            return replace(side, ids=np.arange(1, len(side) + 1, dtype=np.int32))
        columns = self.records.columns
        used = [numbered(columns[key])[0] for key in ("image_id", "category_id")]
        column = GEOMETRIES[iou_type].column
        return gt_annotations(self.records, column, Catalog(used[0]), Catalog(used[1]), [])


def _scan(source: Source, is_results: bool, keys: set[str]) -> Records | None:
    fields = _RESULT_FIELDS if is_results else GT_FIELDS
    return scan(source, fields, shapes_for(keys), thread_count(None))


def untouched(coco: Any) -> Stored | None:
    """The stored file, as long as nobody can have changed the annotations that it holds."""
    stored = getattr(coco, "__dict__", {}).get("_stored")
    if stored is None or stored.tables is not None or not vars(coco).keys().isdisjoint(LAZY):
        return None
    return stored
