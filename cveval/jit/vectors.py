"""Vectors of eight integers, on which a kernel works with one or two instructions.

Here a vector is a NumPy array, and the bodies define the operations. In a kernel it is held in
registers (`cveval.jit.vector_lowering`), and has the same bits on every target. A signed vector
takes the operators `+ - * & | << >> < >`, with another of its type or with a number that fits
that type. Sums and products wrap. `load` and `store` check their bounds only under
NUMBA_BOUNDSCHECK=1, and never wrap a negative position.
"""

from typing import TypeAlias

import numpy as np

from cveval.base.aliases import Array

Vector: TypeAlias = Array
LANES = 8


def lane_numbers() -> Vector:
    """Return the numbers 0 to 7, as int32."""
    return np.arange(LANES, dtype=np.int32)


def load(array: Array, position: int) -> Vector:
    """Return eight members of a flat array."""
    return array[position : position + LANES].copy()


def store(array: Array, position: int, vector: Vector) -> None:
    """Set eight members of a flat array, converting to its type."""
    array[position : position + LANES] = vector


def convert(vector: Vector, dtype: type[np.integer]) -> Vector:
    """Convert each lane to another type of integer."""
    return vector.astype(dtype)


def take(vector: Vector, lanes: Vector) -> Vector:
    """Return the lanes that the lowest three bits of `lanes` name."""
    return vector[lanes & LANES - 1]


def where(flags: Vector, vector: Vector, other: Vector | int) -> Vector:
    """Return `vector` in the lanes whose flag is set, and `other` in the rest."""
    return np.where(flags, vector, other).astype(vector.dtype)


def flag_bits(flags: Vector) -> int:
    """Return a number whose bit i is the flag of lane i."""
    return int(np.packbits(flags, bitorder="little")[0])


def lane_sum(vector: Vector) -> int:
    """Add up the lanes, in the vector's own type."""
    return int(vector.sum(dtype=vector.dtype))
