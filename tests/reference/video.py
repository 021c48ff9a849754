"""Tracks as stacks of bitmaps: their IoU, their area and their occlusion."""

import math

import numpy as np


def track_iou(first, second):
    """Both are (frames, height, width) booleans."""
    union = int((first | second).sum())
    return int((first & second).sum()) / union if union else 0.0


def track_area(track):
    areas = track.sum(axis=(1, 2))
    return areas[areas > 0].mean() if areas.any() else 0.0


def occlusion(labels):
    values = {"no_occlusion": 0, "slight_occlusion": 1, "severe_occlusion": 3}
    worst_first = sorted((values[label] / 4 for label in labels if label), reverse=True)
    return np.mean(worst_first[: math.ceil(len(worst_first) / 2)])
