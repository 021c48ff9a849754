"""Arrays from the tensors of any framework, none of which is imported."""

from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, brief


def as_array(values: Any, name: str) -> Array:
    """An array of numbers on the CPU. It may share the caller's memory."""
    if isinstance(values, np.ma.MaskedArray):
        raise InputError(f"{name} is a masked array. Fill it, or remove its masked entries.")
    try:
        if hasattr(values, "detach"):
            values = values.detach().cpu()
            # NumPy has neither of these types, and float32 holds both exactly.
            is_narrow = "bfloat16" in (kind := str(values.dtype)) or "float8" in kind
            values = (values.float() if is_narrow else values).numpy()
        elif hasattr(values, "__cuda_array_interface__") and hasattr(values, "get"):
            values = values.get()
        elif isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
            values = [as_array(member, name) for member in values]
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} is {brief(values)}, but must be an array of numbers.")
    return array
