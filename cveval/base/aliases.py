"""Type aliases shared by the whole package."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
else:
    # Importing numpy.typing would slow every start.
    ArrayLike = np.ndarray | Sequence

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
PathLike: TypeAlias = str | os.PathLike[str]
# An array, a tensor of any framework, nested lists, or the path of a file that holds them.
ArraySource: TypeAlias = ArrayLike | PathLike
