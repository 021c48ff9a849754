"""The saved form of a `MaskEvaluator`. docs/output.md describes it, and it is a promise."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.images.palette import Palette
from cveval.kernels.levels import TOP_LEVEL
from cveval.labels.numbering import candidates
from cveval.labels.settings import MaskSettings
from cveval.results.state import State, require
from cveval.results.tables import plain
from cveval.running.evaluator import KeptUnit
from cveval.running.identity import keys_from_json, keys_to_json
from cveval.running.task import UnitInfo
from cveval.segmentation.base import LabelTask
from cveval.segmentation.instances.matching import ObjectMatches
from cveval.segmentation.instances.task import InstanceTask
from cveval.segmentation.semantic.cityscapes import GROUPS
from cveval.segmentation.semantic.task import ClassCounts, SemanticTask
from cveval.segmentation.soft.histograms import Histogram, unpacked
from cveval.segmentation.soft.maps import SoftMap
from cveval.segmentation.soft.ranks import Ranked
from cveval.segmentation.soft.task import SoftTask
from cveval.segmentation.surface.measure import Contours
from cveval.segmentation.surface.settings import contour_settings

# Listed, and not taken from the class, so that no change to that can change the format.
_PLAIN_SETTINGS = ["ignore_index", "reduce_zero_label", "preset", "threshold", "resize"]
_PLAIN_SETTINGS += ["empty_score", "instances"]
# Saved only where they are set, so that state without them is as earlier releases wrote it.
_LATER_SETTINGS = [
    "reads_nodata",
    "exclude_background",
    "instance_weighted",
    "connectivity",
    "soft",
    "extent",
    "multilabel",
    "void_is_default",
    "protocol",
    "protocol_has_background",
]
_PAIRED_SETTINGS = ("class_names", "label_map", "pred_label_map")


def settings_of(task: LabelTask) -> dict[str, Any]:
    """The settings as JSON holds them."""
    settings, palette = task.settings, task.settings.palette
    return plain(
        {
            "num_classes": settings.labels and len(settings.labels),
            "labels": settings.labels and list(settings.labels),
            **{name: getattr(settings, name) for name in (*_PLAIN_SETTINGS, *_PAIRED_SETTINGS)},
            **{
                name: value
                for name in (*_LATER_SETTINGS, "stored_voids", "regions")
                if (value := getattr(settings, name)) != getattr(MaskSettings, name)
            },
            "palette": palette
            and {"colours": palette.colours, "labels": palette.labels, "names": palette.names},
            "iou_thresholds": vars(task).get("iou_thresholds"),
            "contours": (contours := vars(task).get("contours")) and contours.describe(),
        }
    )


def to_state(task: LabelTask, images: Sequence[KeptUnit]) -> State:
    """Give the saved form of a task and its images."""
    parts = [image.part for image in images]
    header: dict[str, object] = {
        "settings": settings_of(task),
        "image_ids": keys_to_json([image.key for image in images]),
        "files": [list(image.info) for image in images],
    }
    if any(part.warnings for part in parts):
        header["doubts"] = [part.warnings for part in parts]
    digests = np.array([part.digest for part in parts], np.uint64)
    state = State(header, {"gt_digests": digests} if digests.any() else {})
    _CODECS[type(task)][0](state, task, parts)
    return state


def from_state(state: State) -> tuple[LabelTask, list[KeptUnit]]:
    """Rebuild what `to_state` was given."""
    header, task = state.header, _task(state.header["settings"])
    keys, infos = keys_from_json(header["image_ids"]), [UnitInfo(*f) for f in header["files"]]
    state.arrays.setdefault("gt_digests", np.zeros(len(keys), np.uint64))
    digests = state.array("gt_digests", np.uint64, len(keys)).tolist()
    read = _CODECS[type(task)][1](state, task, digests)
    warnings = zip(read, header.get("doubts", [()] * len(keys)), strict=True)
    parts = [part._replace(warnings=tuple(map(str, own))) for part, own in warnings]
    return task, [KeptUnit(*fields) for fields in zip(keys, infos, parts, strict=True)]


def _task(stored: dict[str, Any]) -> LabelTask:
    fields: dict[str, Any] = {name: stored[name] for name in _PLAIN_SETTINGS}
    fields |= {name: stored[name] for name in _LATER_SETTINGS if name in stored}
    fields |= {name: tuple((a, b) for a, b in stored[name]) for name in _PAIRED_SETTINGS}
    fields["stored_voids"] = tuple(stored.get("stored_voids", ()))
    fields["regions"] = tuple((name, tuple(labels)) for name, labels in stored.get("regions", ()))
    if (palette := stored["palette"]) is not None:
        fields["palette"] = Palette(*(tuple(palette[k]) for k in ("colours", "labels", "names")))
    settings = MaskSettings(labels=stored["labels"] and tuple(stored["labels"]), **fields)
    if settings.soft:
        return SoftTask(settings)
    if stored["iou_thresholds"]:
        return InstanceTask(settings, tuple(stored["iou_thresholds"]))
    contours = stored["contours"] and contour_settings(settings, **stored["contours"])
    return SemanticTask(settings, contours)


def _save_soft(state: State, task: SoftTask, parts: list[SoftMap]) -> None:
    pixels, arrays = [part.pixels for part in parts], state.arrays
    rows = [unpacked(own.data) if isinstance(own, Histogram) else None for own in pixels]
    _save_rows(state, "level", rows, 3)
    arrays["regions"] = np.array([part.regions for part in parts], np.float64)
    arrays["overlaps"] = _stacked([own.overlap for own in pixels], np.float64)
    if ranked := [side for own in pixels if isinstance(own, Ranked) for side in own[:2]]:
        counts = [part.counts if isinstance(part.pixels, Ranked) else (0, 0) for part in parts]
        arrays["score_count"] = np.array(counts, np.int64).ravel()
        arrays["scores"] = np.concatenate(ranked)


def _read_soft(state: State, task: SoftTask, digests: list[int]) -> list[SoftMap]:
    images, arrays = _read_rows(state, "level", len(digests), 3), state.arrays
    levels = arrays["levels"]
    require((levels >= 0).all() and (levels[:, 0] <= TOP_LEVEL).all(), "a level")
    arrays.setdefault("score_count", np.zeros(2 * len(images), np.int64))
    counts = state.counts("score_count", 2 * len(images))
    is_wide = arrays.setdefault("scores", np.empty(0)).dtype == np.float64
    scores = state.array("scores", np.float64 if is_wide else np.float32, int(counts.sum()))
    sides = _split(scores, counts)
    require(np.isfinite(scores).all() and all((s[1:] >= s[:-1]).all() for s in sides), "a score")
    weighed = counts[1::2] + _lengths([rows[rows[:, 2] > 0] for rows in images])
    arrays.setdefault("regions", np.full(len(images), np.nan))
    arrays.setdefault("overlaps", np.zeros(weighed.sum()))
    regions = state.array("regions", np.float64, len(images)).tolist()
    overlaps = _split(state.array("overlaps", np.float64, int(weighed.sum())), weighed)
    return [
        SoftMap.of_scores(Ranked(false, true, overlap), count, digest)
        if len(false) + len(true)
        else SoftMap.of_levels(rows, overlap, count, digest)
        for rows, false, true, overlap, count, digest in zip(
            images, sides[::2], sides[1::2], overlaps, regions, digests, strict=True
        )
    ]


def _save_instances(state: State, task: InstanceTask, parts: list[ObjectMatches]) -> None:
    state.header["largest_values"] = [part.largest for part in parts]
    shape = len(parts), len(task.iou_thresholds)
    state.arrays["matches"] = np.reshape([part.counts for part in parts], (*shape, 4))
    aggregated = np.reshape([part.aggregated for part in parts], (-1, 2))
    if not np.isnan(aggregated).all():
        state.arrays["match_dice"] = np.reshape([part.dice for part in parts], shape)
        state.arrays["aggregated"] = aggregated


def _read_instances(state: State, task: InstanceTask, digests: list[int]) -> list[ObjectMatches]:
    images, thresholds = len(digests), len(task.iou_thresholds)
    counts = state.array("matches", np.float64, images, thresholds, 4)
    dice, aggregated = (
        state.array(name, np.float64, images, size)
        if name in state.arrays
        else np.full((images, size), np.nan)
        for name, size in (("match_dice", thresholds), ("aggregated", 2))
    )
    largest = [tuple(map(tuple, sides)) for sides in state.header["largest_values"]]
    rows = zip(counts, largest, dice, map(tuple, aggregated.tolist()), digests, strict=True)
    return [ObjectMatches(*row) for row in rows]


def _save_semantic(state: State, task: SemanticTask, parts: list[ClassCounts]) -> None:
    header, arrays = state
    if any(part.readings for part in parts):
        header["readings"] = [part.readings for part in parts]
    _save_rows(state, "cell", [part.cells for part in parts], 3)
    if any(part.planes is not None for part in parts):
        _save_rows(state, "plane", [part.planes for part in parts], 4)
    if task.settings.instance_weighted:
        weighted = np.array([part.weighted for part in parts])
        arrays["weighted"] = weighted.reshape(len(parts), *_weighted_shape(task))
    if task.contours is not None:
        contours = [part.contours for part in parts if part.contours is not None]
        header["spacings"] = [found.spacing for found in contours]
        if any(found.unit for found in contours):
            header["units"] = [found.unit for found in contours]
        header["numberings"] = [[[a.name, b.name] for a, b in found.tables] for found in contours]
        header["contour_metrics"] = task.contours.metrics
        tables = [table for found in contours for table in found.tables.values()]
        labels, scores = [table[0] for table in tables], [table[1] for table in tables]
        arrays["contour_count"] = _lengths(labels)
        arrays["contour_labels"] = _stacked(labels, np.int64)
        arrays["contour_scores"] = _stacked(scores, np.float64, len(task.contours.metrics))


def _read_semantic(state: State, task: SemanticTask, digests: list[int]) -> list[ClassCounts]:
    images = len(digests)
    cells = _read_rows(state, "cell", images, 3)
    require((state.arrays["cells"][:, 2] > 0).all(), "a count of pixels")
    nothing: list[Any] = [None] * images
    contours = nothing if task.contours is None else _read_contours(state, task)
    weighted = planes = nothing
    if task.settings.instance_weighted:
        weighted = list(state.array("weighted", np.float64, images, *_weighted_shape(task)))
    if "planes" in state.arrays:
        planes = [own if len(own) else None for own in _read_rows(state, "plane", images, 4)]
        require((state.arrays["planes"] >= 0).all(), "a count of pixels")
    readings = [tuple(map(str, own)) for own in state.header.get("readings", [()] * images)]
    rows = zip(cells, digests, contours, weighted, planes, readings, strict=True)
    parts = (ClassCounts(*row) for row in rows)
    return [part if part.planes is None else part._replace(cells=None) for part in parts]


def _weighted_shape(task: SemanticTask) -> tuple[int, int, int]:
    return len(candidates(task.settings, "pred")), len(GROUPS), 3


def _read_contours(state: State, task: SemanticTask) -> list[Contours]:
    assert task.contours is not None
    header, settings = state.header, task.settings
    lengths = state.counts("contour_count", sum(map(len, header["numberings"])))
    rows, metrics = int(lengths.sum()), header["contour_metrics"]
    labels = state.array("contour_labels", np.int64, rows)
    scores = state.array("contour_scores", np.float64, rows, len(metrics))
    scores = scores[:, [metrics.index(name) for name in task.contours.metrics]]
    tables = zip(_split(labels, lengths), _split(scores, lengths), strict=True)
    allowed = product(candidates(settings, "gt"), candidates(settings, "pred"))
    units = header.get("units", [""] * len(header["spacings"]))
    by_name = {(of_gt.name, of_pred.name): (of_gt, of_pred) for of_gt, of_pred in allowed}
    return [
        Contours({by_name[a, b]: next(tables) for a, b in names}, spacing and tuple(spacing), unit)
        for names, spacing, unit in zip(
            header["numberings"], header["spacings"], units, strict=True
        )
    ]


def _save_rows(state: State, name: str, images: Sequence[Array | None], width: int) -> None:
    """Save the integer rows of each image as NAMEs, and how many it has as NAME_count."""
    rows = [np.empty((0, width), np.int64) if own is None else own for own in images]
    state.arrays[f"{name}_count"] = _lengths(rows)
    state.arrays[f"{name}s"] = _stacked(rows, np.int64, width)


def _read_rows(state: State, name: str, images: int, width: int) -> list[Array]:
    lengths = state.counts(f"{name}_count", images)
    return _split(state.array(f"{name}s", np.int64, int(lengths.sum()), width), lengths)


def _lengths(arrays: list[Array]) -> Array:
    return np.array([len(array) for array in arrays], np.int64)


def _stacked(arrays: list[Array], dtype: type, *shape: int) -> Array:
    return np.concatenate([np.empty((0, *shape), dtype), *arrays], dtype=dtype)


def _split(array: Array, lengths: Array) -> list[Array]:
    return np.split(array, np.cumsum(lengths))[:-1]


# How the parts of each task are saved, and read.
_CODECS: dict[type, tuple[Callable[..., None], Callable[..., list[Any]]]] = {
    SemanticTask: (_save_semantic, _read_semantic),
    InstanceTask: (_save_instances, _read_instances),
    SoftTask: (_save_soft, _read_soft),
}
