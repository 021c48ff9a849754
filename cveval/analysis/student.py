"""Student's t distribution, and Holm's correction of p-values."""

import math
from functools import cache

import numpy as np

from cveval.base.aliases import Array


@cache
def _nodes() -> tuple[Array, Array]:
    return np.polynomial.legendre.leggauss(96)


def two_sided_p(t: Array, freedom: float) -> Array:
    """Give the chance that Student's t lies further from 0 than each of these values."""
    # With t = sqrt(freedom) / tan(angle), the density is a power of the angle's sine.
    nodes, weights = _nodes()
    # Below one degree of freedom the power is negative, so the angle must not be 0.
    half = np.maximum(np.arctan2(math.sqrt(freedom), np.abs(t)), 1e-300)[..., None] / 2
    area = (np.sin(half * (nodes + 1)) ** (freedom - 1) * weights * half).sum(axis=-1)
    whole = math.exp(math.lgamma(freedom / 2) - math.lgamma((freedom + 1) / 2)) * math.sqrt(math.pi)
    return np.where(t == 0, 1, np.minimum(2 * area / whole, 1))


def critical_t(confidence: float, freedom: float) -> float:
    """Find the t whose `two_sided_p` is 1 - `confidence`, by bisection."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        is_within = two_sided_p(np.array(math.tan(middle)), freedom) > 1 - confidence
        low, high = (middle, high) if is_within else (low, middle)
    return math.tan(high)


def holm(p_values: Array) -> Array:
    """Correct a family of p-values, so that the chance of any false finding is the level's."""
    order = np.argsort(p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]
    corrected = np.full(len(p_values), np.nan)
    steps = p_values[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return corrected
