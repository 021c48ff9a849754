"""Names a true class together with the one that it was taken for."""

from collections.abc import Sequence
from unicodedata import bidirectional

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.explorer import Coded

_RIGHT_TO_LEFT, _DIGITS = {"R", "AL"}, {"EN", "AN"}


def confusion_name(true: str, predicted: str) -> str:
    """Join two names by an arrow that points at the second, in any script.

    Between right-to-left words the second is shown on the left, and an arrow is not mirrored.
    """
    letters = {"L", *_RIGHT_TO_LEFT}
    before = next((kind for kind in map(bidirectional, reversed(true)) if kind in letters), "L")
    after = next((kind for kind in map(bidirectional, predicted) if kind in letters | _DIGITS), "L")
    return f"{true} {'→' if 'L' in (before, after) else '←'} {predicted}"


def confusion_column(names: Sequence[str], true: Array, predicted: Array, is_wrong: Array) -> Coded:
    """Name the confusion of each wrong row, from indices into `names`. The others are blank."""
    pairs = true[is_wrong].astype(np.int64) * len(names) + predicted[is_wrong]
    distinct, pair = np.unique(pairs, return_inverse=True)
    codes = np.full(len(is_wrong), -1)
    codes[is_wrong] = pair
    both = (divmod(one, len(names)) for one in distinct.tolist())
    return Coded([confusion_name(names[first], names[second]) for first, second in both], codes)
