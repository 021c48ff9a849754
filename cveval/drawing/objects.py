"""What the explorers of scored objects share, in images and in 3D."""

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.explorer import Ratios
from cveval.drawing.pictures import IGNORED, MISSED, RIGHT, TRUTH, WRONG, Mark

TRUE_POSITIVE = Mark("true positive", RIGHT)
FALSE_POSITIVE = Mark("false positive", WRONG, is_error=True)
FOUND = Mark("ground truth, found", TRUTH, is_dashed=True)
NOT_FOUND = Mark("ground truth, missed", MISSED, is_error=True, is_dashed=True)
NOT_COUNTED = Mark("ground truth, ignored", IGNORED, is_dashed=True)
RATIOS = Ratios(
    "outcome",
    {
        "precision": ({"TP": 1}, {"TP": 1, "FP": 1}),
        "recall": ({"TP": 1}, {"TP": 1, "FN": 1}),
        "F1": ({"TP": 2}, {"TP": 2, "FP": 1, "FN": 1}),
    },
    within=("class", "range", "distance"),
)
_MOST_EXACT = 30_000


def kept_scores(scores: Array, steps: Array) -> tuple[Array, bool]:
    """Give the scores for the page, and whether they are exact.

    Many are rounded down to the slider's steps, which keeps the page small.
    """
    if len(scores) <= _MOST_EXACT:
        return scores, True
    return np.where(np.isnan(scores), np.nan, steps[steps.searchsorted(scores, "right") - 1]), False
