"""Reads and checks a set of features, or the statistics of one."""

import io
import os
import zlib
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.base.digests import of_rows
from cveval.base.tensors import as_array
from cveval.errors import InputError, some
from cveval.images.image import damage_reported
from cveval.io.npy import NPY_MAGIC, NpyFile
from cveval.io.paths import check_exists, is_folder, read_start
from cveval.io.text import read_bytes

# No step holds more than this many rows in float64, or more than its square of distances.
BLOCK_ROWS = 1024


class Statistics(NamedTuple):
    """The mean and the covariance of a set, which are all that FID needs."""

    mean: Array
    covariance: Array


# An array has a row for each image.
Features: TypeAlias = Array | Statistics


def blocks(rows: Array) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, len(rows), BLOCK_ROWS)]


def width(features: Features) -> int:
    return len(features.mean) if isinstance(features, Statistics) else features.shape[1]


def read_features(given: Any, name: str) -> Features:
    """Read an array, a tensor or a file. The result may share the caller's memory."""
    if not isinstance(given, str | os.PathLike):
        return _checked(as_array(given, name), name)
    check_exists(path := os.fspath(given))
    start = b"" if is_folder(path) else read_start(path, len(NPY_MAGIC))
    if start == NPY_MAGIC:
        return _checked(as_array(NpyFile(path).read(), path), path)
    if not start.startswith(b"PK"):
        raise InputError(
            f"{path}: this is no .npy or .npz file. Generation scores features, and not images: "
            "put the images through a network, and save its outputs with numpy.save."
        )
    with damage_reported(path, ".npz"), np.load(io.BytesIO(read_bytes(path))) as archive:
        if {"mu", "sigma"} <= set(archive.files):
            return _statistics(archive["mu"], archive["sigma"], path)
        if len(archive.files) == 1:
            return _checked(as_array(archive[archive.files[0]], path), path)
        raise InputError(
            f"{path}: it holds {some(archive.files)}, but must hold mu and sigma, or one array of "
            "features. Save the features with numpy.save."
        )


def _checked(rows: Array, name: str) -> Array:
    # A network's last pooling leaves a height and a width of 1.
    if rows.ndim < 2 or not rows.shape[1] or any(side != 1 for side in rows.shape[2:]):
        raise InputError(
            f"{name} has the shape {rows.shape}, but must have a row of features for each image. "
            "Put the images through a network, and pool its outputs."
        )
    rows = rows.reshape(rows.shape[:2])
    for block in blocks(rows):
        if not (is_finite := np.isfinite(rows[block])).all():
            row, column = divmod(block.start * rows.shape[1] + is_finite.argmin(), rows.shape[1])
            raise InputError(
                f"{name}, row {row}, column {column}: the value is {rows[row, column]}, but must "
                "be a finite number. Extract this image's features again, in float32."
            )
    return rows


def _statistics(mu: Array, sigma: Array, path: str) -> Statistics:
    mean, covariance = (as_array(one, path).astype(np.float64) for one in (mu, sigma))
    mean, covariance = np.atleast_1d(mean), np.atleast_2d(covariance)
    is_sound = mean.ndim == 1 and mean.size and covariance.shape == mean.shape * 2
    if not (is_sound and np.isfinite(mean).all() and np.isfinite(covariance).all()):
        raise InputError(
            f"{path}: mu and sigma have the shapes {mean.shape} and {covariance.shape}, but must "
            "be a vector and a square matrix of finite numbers. Compute them again."
        )
    if abs(covariance - covariance.T).max() > 1e-4 * covariance.diagonal().max():
        raise InputError(f"{path}: sigma is not symmetric, so it is no covariance. Save it again.")
    return Statistics(mean, covariance)


def digest(features: Features | None) -> int:
    """Digest the values of a set, whatever their type and the order of the rows."""
    if isinstance(features, Statistics):
        features = np.vstack(features)
    rows = () if features is None else features
    checksums = np.array([zlib.crc32(row.astype("<f8")) for row in rows], np.uint64)
    return int(of_rows(checksums).sum()) or 1
