"""The ranks of `torch.distributed`, if the caller has started them. This never imports torch."""

import sys
from typing import TypeVar

Value = TypeVar("Value")


def rank_and_count(group: object = None) -> tuple[int, int]:
    """This process's rank in a process group, and the size of that; (0, 1) outside of any."""
    dist = sys.modules.get("torch.distributed")
    if dist is None or not (dist.is_available() and dist.is_initialized()):
        return 0, 1
    rank = dist.get_rank(group)
    return (0, 1) if rank < 0 else (rank, dist.get_world_size(group))


def gathered(value: Value, group: object = None) -> list[Value]:
    """The value of every rank, in their order. All must call this.

    Under NCCL the bytes pass through the current CUDA device, and under gloo through none.
    """
    values = [value] * rank_and_count(group)[1]
    if len(values) > 1:
        sys.modules["torch.distributed"].all_gather_object(values, value, group=group)
    return values
