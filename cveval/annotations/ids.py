"""The id of an image, from whatever a caller gives as one."""

import os
from numbers import Real

from cveval.base.tensors import as_array
from cveval.errors import InputError, brief


def image_id(value: object, name: str) -> int | str:
    """An id from text, a whole number, or an array or tensor of one number."""
    if type(value) is int:
        return value
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    number: object = value
    if hasattr(value, "shape") or isinstance(value, list | tuple):
        array = as_array(value, name)
        number = array.item() if array.size == 1 else None
    if not isinstance(number, Real) or not float(number).is_integer():
        raise InputError(f"{name} is {brief(value)}, but must be one whole number, or text.")
    return int(number)  # type: ignore[call-overload]
