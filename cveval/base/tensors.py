"""Arrays from the tensors of any framework, none of which is imported."""

import math
import sys
from collections.abc import Sequence
from itertools import chain
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, brief

# One of PyTorch or CuPy. Code for both uses only what they share, and the functions here.
Tensor: TypeAlias = Any


def as_array(values: Any, name: str) -> Array:
    """An array of numbers on the CPU. It may share the caller's memory."""
    if isinstance(values, np.ma.MaskedArray):
        raise InputError(f"{name} is a masked array. Fill it, or remove its masked entries.")
    try:
        array = _converted(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} is {brief(values)}, but must be an array of numbers.")
    return array


def _converted(values: Any) -> Array:
    if hasattr(values, "detach"):
        return np.asarray(widened(values.detach().cpu()).numpy())
    if hasattr(values, "__cuda_array_interface__") and hasattr(values, "get"):
        return np.asarray(values.get())
    if not isinstance(values, list | tuple) or not values:
        return np.asarray(values)
    if not (hasattr(values[0], "detach") or on_device(values[0])):
        try:
            return np.asarray(values)
        except (TypeError, RuntimeError):
            pass  # Some member is a tensor that NumPy cannot take as it is.
    return np.asarray([_converted(member) for member in to_host(values)])


def on_device(values: object) -> bool:
    """Whether this is a dense tensor of PyTorch or CuPy that lies on an accelerator."""
    if getattr(values, "is_cpu", True) is False:
        return not getattr(values, "is_sparse", False)
    return "cupy" in sys.modules and isinstance(values, sys.modules["cupy"].ndarray)


def framework(tensor: Tensor) -> ModuleType:
    """The module `torch` or `cupy`, which the caller has imported."""
    return sys.modules["torch" if hasattr(tensor, "detach") else "cupy"]


def bare(tensor: Tensor) -> Tensor:
    """Without a gradient, and without the metadata that MONAI would carry through every step."""
    tensor = tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor
    return tensor.detach() if hasattr(tensor, "detach") else tensor


def widened(tensor: Tensor) -> Tensor:
    """In a type that NumPy has: float32 holds bfloat16 and float8 exactly."""
    name = str(tensor.dtype)
    return tensor.float() if "bfloat16" in name or "float8" in name else tensor


def comparable(tensor: Tensor) -> Tensor:
    """Give it in a type that has `<` and `max`, which torch lacks for uint16 and wider."""
    wider = {"torch.uint16": "int32", "torch.uint32": "int64", "torch.uint64": "float64"}
    name = str(tensor.dtype)
    return cast(tensor, wider[name]) if name in wider else widened(tensor)


def host_type(tensor: Tensor) -> np.dtype | None:
    """The type that `as_array` would give; None if it is not one of real numbers."""
    name = str(tensor.dtype).removeprefix("torch.")
    if "bfloat16" in name or "float8" in name:
        return np.dtype(np.float32)
    is_real = name.startswith(("bool", "int", "uint", "float")) and name in np.sctypeDict
    return np.dtype(name) if is_real else None


def cast(tensor: Tensor, dtype: str) -> Tensor:
    """In another type, on the same device. It is the tensor itself if that has the type."""
    if hasattr(tensor, "detach"):
        return tensor.to(getattr(framework(tensor), dtype))
    return tensor.astype(dtype, copy=False)


def arange(stop: int, like: Tensor) -> Tensor:
    """0, 1, ... on the device of `like`."""
    where = {"device": like.device} if hasattr(like, "detach") else {}
    return framework(like).arange(stop, **where)


def to_host(values: Sequence[Any]) -> list[Any]:
    """The values, with an array for each that is on a device.

    Every copy waits for the device, so the tensors of one type are joined there and copied once.
    """
    # By device and type, then by the shape of a row: each step on a tensor costs microseconds.
    groups: dict[tuple[object, object], dict[tuple[int, ...] | None, list[int]]] = {}
    arrays, shapes = list(values), {}
    for at, value in enumerate(values):
        if on_device(value):
            device, shape = value.device, tuple(value.shape)
            by_row = groups.setdefault((getattr(device, "id", device), value.dtype), {})
            by_row.setdefault(shape[1:] if shape else None, []).append(at)
            shapes[at] = shape
            if hasattr(value, "as_tensor") or getattr(value, "requires_grad", False):
                arrays[at] = bare(value)
    for by_row in groups.values():
        parts = [
            _joined([arrays[at].reshape(1) if row is None else arrays[at] for at in members])
            for row, members in by_row.items()
        ]
        flat, start = _converted(_joined([part.reshape(-1) for part in parts])), 0
        for at in chain.from_iterable(by_row.values()):
            arrays[at] = flat[start : (start := start + math.prod(shapes[at]))].reshape(shapes[at])
    return arrays


def _joined(tensors: list[Tensor]) -> Tensor:
    return framework(tensors[0]).concatenate(tensors) if len(tensors) > 1 else tensors[0]
