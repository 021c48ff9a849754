"""Checks of the options that the analyses share."""

import math
from numbers import Integral, Real
from typing import Any

from cveval.errors import InputError, brief


def number(option: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """A finite number from `least` to `most`."""
    if isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most:
        return float(value)
    span = f" from {least:g} to {most:g}" if most < math.inf else f", {least:g} or more"
    wanted = f"a number{span}" if least > -math.inf else "a finite number"
    raise InputError(f"{option} is {brief(value)}, but must be {wanted}.")


def whole(option: str, value: Any, least: int) -> int:
    """A whole number, `least` or more."""
    if isinstance(value, Integral) and int(value) >= least:
        return int(value)
    raise InputError(f"{option} is {brief(value)}, but must be a whole number, {least} or more.")
