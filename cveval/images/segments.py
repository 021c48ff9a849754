"""The named segments of 3D Slicer's `.seg.nrrd` files."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, brief

_NAME_KEY = re.compile(r"Segment(\d+)_Name")


class Segment(NamedTuple):
    """A segment, where it is stored, and its `label` once all layers are one volume."""

    name: str
    layer: int
    value: int
    label: int


def read_segments(fields: Mapping[str, str]) -> list[Segment]:
    """From the key-value pairs of a header. Before Slicer 4.11, each segment had its own layer."""
    found = []
    for number in sorted(int(key[1]) for key in map(_NAME_KEY.fullmatch, fields) if key):
        layer = int(fields.get(f"Segment{number}_Layer", number))
        value = int(fields.get(f"Segment{number}_LabelValue", 1))
        found.append(Segment(fields[f"Segment{number}_Name"].strip(), layer, value, value))
    if len({segment.value for segment in found}) < len(found):
        return [segment._replace(label=label) for label, segment in enumerate(found, 1)]
    return found


def flattened(layers: Array, segments: list[Segment], name: str) -> Array:
    """One volume of labels from layers, which are the last axis."""
    names = {segment.label: segment.name for segment in segments}
    labels = np.zeros_like(layers[..., 0], np.min_scalar_type(max(names)))
    for segment in segments:
        inside = layers[..., segment.layer] == segment.value
        if other := int(labels[inside].max(initial=0)):
            raise InputError(
                f"{name}: the segments {brief(names[other])} and {brief(segment.name)} overlap, "
                "but a voxel has one label. Export a labelmap, and score what overlaps with "
                "regions (--regions)."
            )
        labels[inside] = segment.label
    return labels
