"""The `missing=` policy: what becomes of an image that has ground truth and no prediction."""

from collections.abc import Sequence
from typing import get_args

from cveval.base.options import Missing
from cveval.errors import InputError, check_choice, some


def check_missing(missing: str) -> None:
    """Refuse a value that is no policy."""
    check_choice("missing", missing, get_args(Missing))


def missing_warning(
    source: str, absent: Sequence[object], total: int, missing: str, remedy: str = "Add them"
) -> str:
    """The warning that `source` lacks some of `total` images. Under "error", it is raised."""
    found = f"{source} has no prediction for {len(absent)} of {total} images: {some(absent)}."
    if missing == "error":
        raise InputError(f"{found} {remedy}, or pass missing (--missing) as skip or empty.")
    return f"{found} They are {'left out' if missing == 'skip' else 'scored as empty'}."
