"""The saved form of a `MaskEvaluator`. docs/training.md describes it, and it is a promise."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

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
from cveval.segmentation.semantic.cityscapes import GROUPS
from cveval.segmentation.surface.settings import contour_settings
from cveval.segmentation.task import MaskTask, Measured

if TYPE_CHECKING:
    from cveval.segmentation.surface.measure import Contours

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
]
_PAIRED_SETTINGS = ("class_names", "label_map", "pred_label_map")


def settings_of(job: MaskTask) -> dict[str, Any]:
    """The settings as JSON holds them."""
    settings, palette = job.settings, job.settings.palette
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
            "iou_thresholds": job.iou_thresholds,
            "contours": job.contours and job.contours.describe(),
        }
    )


def to_state(job: MaskTask, images: Sequence[KeptUnit]) -> State:
    """The saved form of a job and its images."""
    header: dict[str, object] = {
        "settings": settings_of(job),
        "image_ids": keys_to_json([image.key for image in images]),
        "files": [[image.info.name, image.info.gt_path, image.info.pred_path] for image in images],
    }
    measured = [image.part for image in images]
    if any(one.doubts for one in measured):
        header["doubts"] = [one.doubts for one in measured]
    if any(one.readings for one in measured):
        header["readings"] = [one.readings for one in measured]
    if job.settings.soft:
        levels = [one.levels for one in measured if one.levels is not None]
        arrays = {"level_count": _lengths(levels), "levels": _stacked(levels, np.int64, 3)}
        return State(header, arrays)
    if job.iou_thresholds is not None:
        matches = [one.matches for one in measured if one.matches is not None]
        header["largest_values"] = [found.largest for found in matches]
        shape = len(matches), len(job.iou_thresholds)
        arrays = {
            "matches": np.reshape([found.counts for found in matches], (*shape, 4)),
            "match_dice": np.reshape([found.dice for found in matches], shape),
            "aggregated": np.reshape([found.aggregated for found in matches], (-1, 2)),
        }
        is_known = not np.isnan(arrays["aggregated"]).all()
        return State(header, arrays if is_known else {"matches": arrays["matches"]})
    cells = [np.empty((0, 3), np.int64) if one.cells is None else one.cells for one in measured]
    arrays = {"cell_count": _lengths(cells), "cells": _stacked(cells, np.int64, 3)}
    if any(one.planes is not None for one in measured):
        planes = [np.empty((0, 4), np.int64) if m.planes is None else m.planes for m in measured]
        arrays |= {"plane_count": _lengths(planes), "planes": _stacked(planes, np.int64, 4)}
    if job.settings.instance_weighted:
        weighted = [one.weighted for one in measured if one.weighted is not None]
        arrays["weighted"] = np.reshape(weighted, (len(weighted), *_weighted_shape(job)))
    if job.contours is not None:
        contours = [one.contours for one in measured if one.contours is not None]
        header["spacings"] = [found.spacing for found in contours]
        if any(found.unit for found in contours):
            header["units"] = [found.unit for found in contours]
        header["numberings"] = [[[a.name, b.name] for a, b in found.tables] for found in contours]
        header["contour_metrics"] = job.contours.metrics
        tables = [table for found in contours for table in found.tables.values()]
        labels, scores = [table[0] for table in tables], [table[1] for table in tables]
        arrays["contour_count"] = _lengths(labels)
        arrays["contour_labels"] = _stacked(labels, np.int64)
        arrays["contour_scores"] = _stacked(scores, np.float64, len(job.contours.metrics))
    return State(header, arrays)


def from_state(state: State) -> tuple[MaskTask, list[KeptUnit]]:
    """The reverse of `to_state`."""
    header, job = state.header, _job(state.header["settings"])
    keys, infos = keys_from_json(header["image_ids"]), [UnitInfo(*f) for f in header["files"]]
    if job.settings.soft:
        lengths = state.counts("level_count", len(keys))
        levels = state.array("levels", np.int64, int(lengths.sum()), 3)
        require((levels >= 0).all() and (levels[:, 0] <= TOP_LEVEL).all(), "a level")
        measured = [Measured(levels=rows) for rows in _split(levels, lengths)]
    elif job.iou_thresholds is not None:
        measured = _matches(state, len(keys), len(job.iou_thresholds))
    else:
        lengths = state.counts("cell_count", len(keys))
        cells = state.array("cells", np.int64, int(lengths.sum()), 3)
        require((cells[:, 2] > 0).all(), "a count of pixels")
        contours = [None] * len(keys) if job.contours is None else _contours(state, job)
        measured = [Measured(*both) for both in zip(_split(cells, lengths), contours, strict=True)]
    if job.settings.instance_weighted:
        weighted = state.array("weighted", np.float64, len(keys), *_weighted_shape(job))
        measured = [one._replace(weighted=own) for one, own in zip(measured, weighted, strict=True)]
    if "planes" in state.arrays:
        lengths = state.counts("plane_count", len(keys))
        planes = state.array("planes", np.int64, int(lengths.sum()), 4)
        require((planes >= 0).all(), "a count of pixels")
        measured = [
            one._replace(cells=None, planes=own) if len(own) else one
            for one, own in zip(measured, _split(planes, lengths), strict=True)
        ]
    readings = zip(measured, header.get("readings", [()] * len(keys)), strict=True)
    measured = [one._replace(readings=tuple(map(str, own))) for one, own in readings]
    doubts = zip(measured, header.get("doubts", [()] * len(keys)), strict=True)
    measured = [one._replace(doubts=tuple(map(str, own))) for one, own in doubts]
    return job, [KeptUnit(*fields) for fields in zip(keys, infos, measured, strict=True)]


def _job(stored: dict[str, Any]) -> MaskTask:
    fields: dict[str, Any] = {name: stored[name] for name in _PLAIN_SETTINGS}
    fields |= {name: stored[name] for name in _LATER_SETTINGS if name in stored}
    fields |= {name: tuple((a, b) for a, b in stored[name]) for name in _PAIRED_SETTINGS}
    fields["stored_voids"] = tuple(stored.get("stored_voids", ()))
    fields["regions"] = tuple((name, tuple(labels)) for name, labels in stored.get("regions", ()))
    if (palette := stored["palette"]) is not None:
        fields["palette"] = Palette(*(tuple(palette[k]) for k in ("colours", "labels", "names")))
    settings = MaskSettings(labels=stored["labels"] and tuple(stored["labels"]), **fields)
    return MaskTask(
        settings,
        stored["contours"] and contour_settings(settings, **stored["contours"]),
        stored["iou_thresholds"] and tuple(stored["iou_thresholds"]),
    )


def _weighted_shape(job: MaskTask) -> tuple[int, int, int]:
    return len(candidates(job.settings, "pred")), len(GROUPS), 3


def _matches(state: State, images: int, thresholds: int) -> list[Measured]:
    from cveval.segmentation.object_matching import ObjectMatches

    counts = state.array("matches", np.float64, images, thresholds, 4)
    dice, aggregated = (
        state.array(name, np.float64, images, size)
        if name in state.arrays
        else np.full((images, size), np.nan)
        for name, size in (("match_dice", thresholds), ("aggregated", 2))
    )
    largest = [tuple(map(tuple, sides)) for sides in state.header["largest_values"]]
    rows = zip(counts, largest, dice, map(tuple, aggregated.tolist()), strict=True)
    return [Measured(matches=ObjectMatches(*row)) for row in rows]


def _contours(state: State, job: MaskTask) -> "list[Contours]":
    from cveval.segmentation.surface.measure import Contours

    assert job.contours is not None
    header, settings = state.header, job.settings
    lengths = state.counts("contour_count", sum(map(len, header["numberings"])))
    rows, metrics = int(lengths.sum()), header["contour_metrics"]
    labels = state.array("contour_labels", np.int64, rows)
    scores = state.array("contour_scores", np.float64, rows, len(metrics))
    scores = scores[:, [metrics.index(name) for name in job.contours.metrics]]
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


def _lengths(arrays: list[Array]) -> Array:
    return np.array([len(array) for array in arrays], np.int64)


def _stacked(arrays: list[Array], dtype: type, *shape: int) -> Array:
    return np.concatenate([np.empty((0, *shape), dtype), *arrays], dtype=dtype)


def _split(array: Array, lengths: Array) -> list[Array]:
    return np.split(array, np.cumsum(lengths))[:-1]
