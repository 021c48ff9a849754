"""Tensors that lie on the CPU but act as if on an accelerator, and count what leaves them."""

import numpy as np
import torch

_READS = {"cpu", "tolist", "item", "__bool__", "__int__", "__float__", "__index__"}


class Far(torch.Tensor):
    """`copied` and `copies` are the bytes that went to the host, and in how many steps."""

    copied = copies = 0

    @property
    def is_cpu(self):
        return False

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a device's tensor to numpy. Use Tensor.cpu() first.")
        if name not in _READS:
            return super().__torch_function__(func, types, args, kwargs)
        near = args[0].as_subclass(torch.Tensor)
        Far.copied += near.numel() * near.element_size()
        Far.copies += 1
        return func(near.clone(), *args[1:], **(kwargs or {}))

    @staticmethod
    def forget():
        Far.copied = Far.copies = 0


def far(values):
    """An array or a tensor as a `Far`. In a dict, list or tuple, every such member."""
    if isinstance(values, dict):
        return {key: far(value) for key, value in values.items()}
    if isinstance(values, list | tuple):
        return [far(value) for value in values]
    if isinstance(values, np.ndarray):
        values = torch.from_numpy(values.copy())
    return values.as_subclass(Far) if torch.is_tensor(values) else values
