"""FID and KID: how far apart two distributions of features are."""

import math
from collections.abc import Callable

import numpy as np

from cveval.base.aliases import Array
from cveval.generation.features import Features, Statistics, blocks

# Those of torch-fidelity.
KID_SUBSETS, KID_SEED, KID_SUBSET_SIZE = 100, 2020, 1000


def frechet_distance(real: Features, fake: Features) -> float:
    """Give FID with no root of a matrix, so that it is real for any rank.

    If each covariance is F.T @ F, the trace of the root of their product is the sum of the singular
    values of one factor times the other's transpose.
    """
    (real_mean, first), (fake_mean, second) = _factored(real), _factored(fake)
    shared = np.linalg.svd(first @ second.T, compute_uv=False).sum()
    spread = np.square(first).sum() + np.square(second).sum() - 2 * shared
    return float(np.square(real_mean - fake_mean).sum() + max(spread, 0.0))


def _factored(features: Features) -> tuple[Array, Array]:
    """Give the mean, and a factor of the covariance."""
    if isinstance(features, Statistics):
        mean, covariance = features
    else:
        count, columns = features.shape
        mean, covariance = features.mean(axis=0, dtype=np.float64), np.zeros((columns, columns))
        if count <= columns:
            return mean, (features - mean) / math.sqrt(count - 1)
        for block in blocks(features):
            centred = features[block] - mean
            covariance += centred.T @ centred
        covariance /= count - 1
    try:
        return mean, np.linalg.cholesky(covariance).T
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(covariance)
    # The root of an eigenvalue that is only rounding would be 1e-8 of the largest.
    values[values < 16 * np.finfo(np.float64).eps * values[-1]] = 0
    return mean, (vectors * np.sqrt(values)).T


def kernel_distances(real: Array, fake: Array, size: int, advance: Callable[[], None]) -> Array:
    """Give the unbiased squared MMD of each pair of subsets that torch-fidelity would draw."""
    random, found = np.random.RandomState(KID_SEED), []
    for _ in range(KID_SUBSETS):
        x, y = (
            side[random.choice(len(side), size, replace=False)].astype(np.float64)
            for side in (fake, real)
        )
        own = sum(((np.square(side).mean(axis=1) + 1) ** 3).sum() for side in (x, y))
        within = _kernel_sum(x, x) + _kernel_sum(y, y) - own
        found.append(within / (size * (size - 1)) - 2 * _kernel_sum(x, y) / size**2)
        advance()
    return np.array(found)


def _kernel_sum(x: Array, y: Array) -> float:
    total = 0.0
    for block in blocks(x):
        base = x[block] @ y.T
        base /= x.shape[1]
        base += 1
        total += float(np.vdot(base, np.square(base)))
    return total
