"""YouTube-VIS and OVIS JSON: COCO's layout, with videos for images and tracks for annotations."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, Id, as_id
from cveval.annotations.occlusion import occlusion_of
from cveval.annotations.slicing import offsets_of
from cveval.annotations.tracks import LENGTH, frame_place
from cveval.arrays.grouping import numbered
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.formats.coco.catalogs import class_catalog, image_catalog
from cveval.formats.coco.general import as_numbers, convert, load_document
from cveval.formats.coco.reader import listed_in, require
from cveval.formats.coco.records import Columns, JsonObject, RaggedField, Records
from cveval.formats.coco.scanner import scan
from cveval.formats.coco.shapes import assemble_shapes, convert_mask_columns, scan_mask_columns
from cveval.formats.common.context import Files, ReadContext
from cveval.io.source import Source
from cveval.kernels.json_lists import find_members
from cveval.kernels.json_records import FLAG, INTEGER, NUMBER, PLACE
from cveval.kernels.mask_tracks import Tracks

Place = Callable[[int], str]
_SHARED = {"video_id": INTEGER, "category_id": INTEGER, "segmentations": PLACE}
_PRED_FIELDS = _SHARED | {"score": NUMBER}
GT_FIELDS = _SHARED | {"id": INTEGER, "iscrowd": FLAG, "areas": PLACE, "occlusion": PLACE}
# A track takes about 50 kB, and one that reaches past the overlap of two blocks is scanned again.
_BLOCK, _OVERLAP = 1 << 22, 1 << 19


def read_ytvis(files: Files, context: ReadContext) -> Annotations:
    """Read one file of ground truth or of results."""
    if len(files) > 1:
        raise InputError(f"{context.source} holds several JSON files: {some(files)}. Give one.")
    (path,) = files.values()
    return read_videos(Source.open(path), context)


def read_videos(given: object, context: ReadContext) -> Annotations:
    """Read an open file, a dataset dict, a list of results, or a loaded `YTVOS`."""
    given = getattr(given, "dataset", given)
    if context.gt is None:
        return _read_gt(given, context)
    if context.gt.tracks is None:
        raise InputError(
            f"{context.source}: it has tracks in videos, but {context.gt.source} is the ground "
            'truth of images. Give the YouTube-VIS or OVIS file, which lists "videos".'
        )
    return _read_pred(given, context, context.gt.images)


def holds_videos(given: object) -> bool:
    """Whether something that is not COCO's has the keys of this format."""
    if isinstance(given, Source):
        keys = _keys_in(given)
    else:
        given = getattr(given, "dataset", given)
        rows = given.get("annotations") if isinstance(given, Mapping) else given
        first = rows[0] if isinstance(rows, list | tuple) and rows else None
        keys = {key for one in (given, first) if isinstance(one, Mapping) for key in one}
    return "segmentations" in keys or ("videos" in keys and "images" not in keys)


def mean_area(areas: Any) -> float:
    """Give the mean of the areas that are neither None nor 0, or 0 if there is none."""
    present = [area for area in areas if area]
    return np.array(present).mean() if present else 0


def _keys_in(source: Source) -> set[str]:
    found: set[str] = set()
    for start in range(0, source.size, _BLOCK):
        text = source.read(start, start + _BLOCK + 64).replace(b"\0", b"")
        found |= {k for k in ("segmentations", "videos", "images") if f'"{k}"'.encode() in text}
        if "segmentations" in found:
            break
    return found


def _read_gt(given: object, context: ReadContext) -> Annotations:
    records = _records(given, context, GT_FIELDS, GT_SHAPES)
    header, source, columns, warnings = records.header, records.source, records.columns, list[str]()
    if header is None or "videos" not in header:
        raise InputError(
            f'{source}: YouTube-VIS ground truth is an object with "videos", "annotations" and '
            '"categories", but this has no "videos". Give the ground truth first, then the '
            "predictions. For images, use another protocol."
        )
    videos = _described(image_catalog(header, source, warnings, "videos"))
    classes = class_catalog(header, source, warnings)
    require(records, "video_id", "category_id", "segmentations")
    is_labelled = len(records) > 0 and not np.isnan(columns["occlusion"]).any()
    return _annotations(
        records,
        images=videos,
        classes=classes,
        image=listed_in(records, "video_id", videos, "videos", warnings),
        label=listed_in(records, "category_id", classes, "categories", warnings),
        area=columns["area"],
        crowd=records.has("iscrowd") & (columns["iscrowd"] != 0),
        ids=columns["id"] if records.all_have("id") else None,
        occlusion=columns["occlusion"] if records.has("occlusion").any() else None,
        protocol="ovis" if is_labelled else "ytvis",
        warnings=warnings,
    )


def _read_pred(given: object, context: ReadContext, known: Catalog) -> Annotations:
    records = _records(given, context, _PRED_FIELDS, [_FRAMES])
    require(records, "video_id", "category_id", "score", "segmentations")
    video_ids, video = numbered(records.columns["video_id"])
    class_ids, label = numbered(records.columns["category_id"])
    header, found = records.header or {}, known.find(video_ids)
    # With the names that the ids stand for, an id cannot be taken for a folder's number.
    videos = known.take(found) if (found >= 0).all() else Catalog(video_ids)
    classes = Catalog(class_ids)
    # A whole dataset says itself what its ids stand for.
    if header.get("videos"):
        videos = _named(video_ids, _described(image_catalog(header, records.source, [], "videos")))
    if header.get("categories"):
        classes = _named(class_ids, class_catalog(header, records.source, []))
    return _annotations(
        records,
        images=videos,
        classes=classes,
        image=video,
        label=label,
        area=np.full(len(records), np.nan),
        crowd=np.zeros(len(records), bool),
        score=records.columns["score"],
    )


def _named(ids: list[Id], listed: Catalog) -> Catalog:
    names = [*(listed.names or ()), None]
    return Catalog(ids, [names[at] for at in listed.find(ids)])


def _annotations(records: Records, **columns: Any) -> Annotations:
    frames = assemble_shapes(records.columns, str)["masks"]
    return Annotations(
        source=records.source,
        boxes=np.zeros((len(records), 4)),
        flagged=np.zeros(len(records), bool),
        tracks=Tracks(offsets_of(records.columns["frame_count"]), frames),
        **columns,
    )


def _records(
    given: object, context: ReadContext, fields: dict[str, int], shapes: list[RaggedField]
) -> Records:
    name = context.source
    if isinstance(given, Source):
        if (found := scan(given, fields, shapes, context.threads, _BLOCK, _OVERLAP)) is not None:
            return found
        name, given = given.name, load_document(given)
    if isinstance(given, Mapping) and "segmentations" in given:
        # These are JSON Lines, with one line.
        given = [given]
    if isinstance(given, Mapping) and "videos" in given and given.get("annotations") is None:
        raise InputError(
            f'{name}: it lists videos, but has no "annotations". The labels of such a split are '
            "kept on its test server. Score a labelled split."
        )
    return convert(given, name, fields, shapes)


def _described(videos: Catalog) -> Catalog:
    """Name each video by the folder of its frames, and give it its length where that is plain."""
    names: list[str | None] = []
    entries: list[JsonObject] = []
    for entry in videos.entries or ():
        files = entry.get("file_names")
        files = files if isinstance(files, list | tuple) else ()
        folder = str(files[0]).replace("\\", "/").rpartition("/")[0] if files else ""
        names.append(folder or None)
        stated = (as_id(entry.get(LENGTH)), len(files))
        lengths = {length for length in stated if isinstance(length, int) and 0 < length < 2**31}
        # Of two lengths, the tracks show which is meant.
        others = {key: value for key, value in entry.items() if key != "file_names"}
        entries.append(others | {LENGTH: lengths.pop() if len(lengths) == 1 else None})
    return replace(videos, names=names, entries=entries)


def _members(text: Array, starts: Array) -> tuple[Array, Array, Array] | None:
    counts, ends = np.empty((2, len(starts)), np.int64)
    members = np.empty(len(text) // 2, np.int64)
    total = find_members(text, starts, counts, ends, members)
    return None if total < 0 else (counts, ends, members[:total])


def _scan_frames(text: Array, starts: Array) -> Columns | None:
    if (found := _members(text, starts)) is None:
        return None
    masks = scan_mask_columns(text, found[2])
    return masks and masks | {"frame_count": found[0]}


def _convert_frames(values: Sequence[Any], place: Place) -> Columns:
    for row, value in enumerate(values):
        if not isinstance(value, list | tuple | None):
            raise InputError(
                f'{place(row)}: its "segmentations" are {brief(value)}, but must be a list with a '
                "mask or null for each frame. Correct or remove this entry."
            )
    counts = np.array([len(value or ()) for value in values], np.int64)
    frames = [None if _is_blank(frame) else frame for value in values for frame in value or ()]
    masks = convert_mask_columns(frames, frame_place(offsets_of(counts), place))
    return masks | {"frame_count": counts}


def _is_blank(frame: object) -> bool:
    return isinstance(frame, dict) and not frame


def _convert_areas(values: Sequence[Any], place: Place) -> Columns:
    """A track that states no areas has NaN, and gets those of its masks."""
    means = np.full(len(values), math.nan)
    for row, areas in enumerate(values):
        if areas is None:
            continue
        is_list = isinstance(areas, list | tuple | np.ndarray)
        numbers = as_numbers([area for area in areas if area is not None]) if is_list else None
        if numbers is None or numbers.ndim != 1:
            raise InputError(
                f'{place(row)}: its "areas" are {brief(areas)}, but must be a finite number or '
                "null for each frame. Correct them, or leave them out, so that they are computed."
            )
        means[row] = mean_area(numbers.tolist())
    return {"area": means}


def _convert_occlusion(values: Sequence[Any], place: Place) -> Columns:
    scores = [occlusion_of(one) if isinstance(one, list | tuple) else math.nan for one in values]
    return {"occlusion": np.array(scores, np.float64)}


def _scan_by_json(
    to_columns: Callable[[Sequence[Any], Place], Columns], text: Array, starts: Array
) -> Columns | None:
    """Leave a short list to `json`, and a fault in it to the general reader, which knows where."""
    if (found := _members(text, starts)) is not None:
        spans = zip(starts.tolist(), found[1].tolist(), strict=True)
        with suppress(ValueError, RecursionError):
            lists = [None if a < 0 else json.loads(text[a:b].tobytes()) for a, b in spans]
            return to_columns(lists, str)
    return None


_FRAMES = RaggedField("segmentations", _scan_frames, _convert_frames)
_AREAS = RaggedField("areas", partial(_scan_by_json, _convert_areas), _convert_areas)
_OCCLUSION = RaggedField(
    "occlusion", partial(_scan_by_json, _convert_occlusion), _convert_occlusion
)
GT_SHAPES = [_FRAMES, _AREAS, _OCCLUSION]
