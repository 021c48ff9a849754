"""How occluded a track is, from OVIS's label for each of its frames."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

WORDS = {"no_occlusion": 0.0, "slight_occlusion": 0.25, "severe_occlusion": 0.75}
# The occlusion of a track that is in no frame, and so belongs to no level.
NEVER_SEEN = -1.0


def occlusion_of(labels: Any, words: Mapping[str, float] = WORDS) -> float:
    """Give the mean of the higher half of the labels that are not None, or NaN for other input.

    A number from 0 to 1 stands for that mean.
    """
    if isinstance(labels, Real):
        return float(labels) if 0 <= float(labels) <= 1 else math.nan
    try:
        scores = sorted(words[label] for label in labels if label is not None)
    except (KeyError, TypeError):
        return math.nan
    higher = scores[len(scores) // 2 :]
    return sum(higher) / len(higher) if higher else NEVER_SEEN
