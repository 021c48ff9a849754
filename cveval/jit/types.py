"""The annotations with which a kernel declares its arrays: `F64_2D` is float64 with two axes.

An array is read-only to the kernel unless it is wrapped in `Out`. Around a named tuple, `Out`
applies to all of its arrays. A union, such as `F32_2D | F64_2D`, is compiled once for each member.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

T = TypeVar("T")


class Writes(NamedTuple):
    """`Annotated[Masks, Writes("reach")]` lets one kernel write one field of a named tuple."""

    field: str | None = None


Out: TypeAlias = Annotated[T, Writes()]

Bool_1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.bool_]], 1]
Bool_2D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.bool_]], 2]
Bool_3D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.bool_]], 3]
U8_1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.uint8]], 1]
U8_2D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.uint8]], 2]
U8_3D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.uint8]], 3]
U16_1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.uint16]], 1]
U16_2D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.uint16]], 2]
I8_1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int8]], 1]
I8_2D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int8]], 2]
I16_1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int16]], 1]
I32_1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int32]], 1]
I32_2D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int32]], 2]
I32_3D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int32]], 3]
I64_1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int64]], 1]
I64_2D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int64]], 2]
I64_3D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int64]], 3]
I64_4D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.int64]], 4]
F32_1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.float32]], 1]
F32_2D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.float32]], 2]
F32_3D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.float32]], 3]
F64_1D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.float64]], 1]
F64_2D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.float64]], 2]
F64_3D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.float64]], 3]
F64_4D: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.float64]], 4]
