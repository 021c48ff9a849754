"""The saved form of a `MaskEvaluator`. docs/training.md describes it, and it is a promise."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.io.images.palette import Palette
from cveval.result import plain
from cveval.segmentation.labels.numbering import candidates
from cveval.segmentation.pipeline import MaskJob, Measured
from cveval.segmentation.semantic.tally import ImageInfo
from cveval.segmentation.settings import MaskSettings
from cveval.segmentation.surface.settings import contour_settings
from cveval.streaming.identity import Key, keys_from_json, keys_to_json
from cveval.streaming.state import State, require

if TYPE_CHECKING:
    from cveval.segmentation.surface.measure import Contours

# Listed, and not taken from the class, so that no change to that can change the format.
_PLAIN_SETTINGS = ["ignore_index", "reduce_zero_label", "preset", "threshold", "resize"]
_PLAIN_SETTINGS += ["empty_score", "instances"]
_PAIRED_SETTINGS = ("class_names", "label_map", "pred_label_map")


class ScoredImage(NamedTuple):
    """One image of an evaluator. Its name is that of its file, or else empty."""

    key: Key
    info: ImageInfo
    measured: Measured


def settings_of(job: MaskJob) -> dict[str, Any]:
    """The settings as JSON holds them."""
    settings, palette = job.settings, job.settings.palette
    return plain(
        {
            "num_classes": settings.labels and len(settings.labels),
            "labels": settings.labels and list(settings.labels),
            **{name: getattr(settings, name) for name in (*_PLAIN_SETTINGS, *_PAIRED_SETTINGS)},
            "palette": palette
            and {"colours": palette.colours, "labels": palette.labels, "names": palette.names},
            "iou_thresholds": job.iou_thresholds,
            "contours": job.contours and job.contours.describe(),
        }
    )


def to_state(job: MaskJob, images: Sequence[ScoredImage]) -> State:
    """The saved form of a job and its images."""
    header: dict[str, object] = {
        "settings": settings_of(job),
        "image_ids": keys_to_json([image.key for image in images]),
        "files": [[image.info.name, image.info.gt_path, image.info.pred_path] for image in images],
    }
    measured = [image.measured for image in images]
    if job.iou_thresholds is not None:
        matches = [one.matches for one in measured if one.matches is not None]
        header["largest_values"] = [found.largest for found in matches]
        counts = np.array([found.counts for found in matches], np.float64)
        return State(header, {"matches": counts.reshape(-1, len(job.iou_thresholds), 4)})
    cells = [one.cells for one in measured if one.cells is not None]
    arrays = {"cell_count": _lengths(cells), "cells": _stacked(cells, np.int64, 3)}
    if job.contours is not None:
        contours = [one.contours for one in measured if one.contours is not None]
        header["spacings"] = [found.spacing for found in contours]
        header["numberings"] = [[[a.name, b.name] for a, b in found.tables] for found in contours]
        header["contour_metrics"] = job.contours.metrics
        tables = [table for found in contours for table in found.tables.values()]
        labels, scores = [table[0] for table in tables], [table[1] for table in tables]
        arrays["contour_count"] = _lengths(labels)
        arrays["contour_labels"] = _stacked(labels, np.int64)
        arrays["contour_scores"] = _stacked(scores, np.float64, len(job.contours.metrics))
    return State(header, arrays)


def from_state(state: State) -> tuple[MaskJob, list[ScoredImage]]:
    """The reverse of `to_state`."""
    header, job = state.header, _job(state.header["settings"])
    keys, infos = keys_from_json(header["image_ids"]), [ImageInfo(*f) for f in header["files"]]
    if job.iou_thresholds is not None:
        from cveval.segmentation.instances import ObjectMatches

        counts = state.array("matches", np.float64, len(keys), len(job.iou_thresholds), 4)
        measured = [
            Measured(matches=ObjectMatches(found, tuple(map(tuple, largest))))
            for found, largest in zip(counts, header["largest_values"], strict=True)
        ]
    else:
        lengths = state.counts("cell_count", len(keys))
        cells = state.array("cells", np.int64, int(lengths.sum()), 3)
        require((cells[:, 2] > 0).all(), "a count of pixels")
        contours = [None] * len(keys) if job.contours is None else _contours(state, job)
        measured = [Measured(*both) for both in zip(_split(cells, lengths), contours, strict=True)]
    return job, [ScoredImage(*fields) for fields in zip(keys, infos, measured, strict=True)]


def _job(stored: dict[str, Any]) -> MaskJob:
    fields: dict[str, Any] = {name: stored[name] for name in _PLAIN_SETTINGS}
    fields |= {name: tuple((a, b) for a, b in stored[name]) for name in _PAIRED_SETTINGS}
    if (palette := stored["palette"]) is not None:
        fields["palette"] = Palette(*(tuple(palette[k]) for k in ("colours", "labels", "names")))
    return MaskJob(
        MaskSettings(labels=stored["labels"] and tuple(stored["labels"]), **fields),
        stored["contours"] and contour_settings(**stored["contours"]),
        stored["iou_thresholds"] and tuple(stored["iou_thresholds"]),
    )


def _contours(state: State, job: MaskJob) -> "list[Contours]":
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
    by_name = {(of_gt.name, of_pred.name): (of_gt, of_pred) for of_gt, of_pred in allowed}
    return [
        Contours({by_name[a, b]: next(tables) for a, b in names}, spacing and tuple(spacing))
        for names, spacing in zip(header["numberings"], header["spacings"], strict=True)
    ]


def _lengths(arrays: list[Array]) -> Array:
    return np.array([len(array) for array in arrays], np.int64)


def _stacked(arrays: list[Array], dtype: type, *shape: int) -> Array:
    return np.concatenate([np.empty((0, *shape), dtype), *arrays], dtype=dtype)


def _split(array: Array, lengths: Array) -> list[Array]:
    return np.split(array, np.cumsum(lengths))[:-1]
