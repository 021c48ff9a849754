"""Narrow views of a protocol and of a match table, for analyses that need one metric only."""

from dataclasses import replace

import numpy as np

from cveval.base.aliases import Array
from cveval.detection.accumulation import accumulate
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol
from cveval.detection.protocols.summaries import class_metrics


def headline_only(protocol: Protocol) -> Protocol:
    """The protocol with just the area range and the cap of its headline metric."""
    return replace(protocol, area_ranges=protocol.area_ranges[:1], max_dets=protocol.max_dets[-1:])


def usual_iou(protocol: Protocol) -> float:
    """The overlap of a true positive, where just one is needed: 0.5, or else the least in use."""
    return 0.5 if 0.5 in protocol.iou_thresholds else min(protocol.iou_thresholds)


def class_ap(table: MatchTable, classes: int, protocol: Protocol, threads: int) -> Array:
    """The AP of each class, or of the one pool of all, with NaN where there is no ground truth."""
    count = 1 if protocol.class_agnostic else classes
    return class_metrics(accumulate(table, count, protocol, threads))["AP"]


def counts_by(groups: Array, chosen: Array, count: int) -> Array:
    """How many chosen rows each group has."""
    return np.bincount(groups[chosen], minlength=count)
