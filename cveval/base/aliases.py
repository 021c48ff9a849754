"""Type aliases shared by the whole package."""

import os
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
PathLike: TypeAlias = str | os.PathLike[str]
# An array, a tensor of any framework, nested lists, or the path of a file that holds them.
ArraySource: TypeAlias = ArrayLike | PathLike
