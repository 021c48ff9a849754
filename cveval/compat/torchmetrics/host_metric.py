"""What our metrics share: a state that stays on the host, whatever device the model is on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch
import torch.distributed as dist
from torchmetrics import Metric
from torchmetrics.utilities.distributed import gather_all_tensors

from cveval.base.untraced import untraced


class HostMetric(Metric):
    """Its one state is a list of flat tensors, which never change and can be laid end to end."""

    is_differentiable = False
    full_state_update = False

    _state_name: ClassVar[str]
    _state_type: ClassVar[torch.dtype]
    _batch_device = torch.device("cpu")

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state(self._state_name, default=[], dist_reduce_fx=None)

    @untraced
    def forward(self, *batch: Any, **named: Any) -> Any:
        """Add a batch, and give the value of that alone. If that fails, nothing changes."""
        # torchmetrics puts the earlier batches aside meanwhile, and would lose them.
        before = vars(self) | self._copy_state_dict()
        try:
            return super().forward(*batch, **named)
        except BaseException:
            self.__dict__.update(before)
            raise

    def reset(self) -> None:
        """Forget all batches."""
        # torchmetrics empties the list in place, although its `Running` has just taken that list.
        setattr(self, self._state_name, [])
        super().reset()

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one result or a list of them, by default that of `compute`."""
        return self._plot(val, ax)

    def _note_device(self, *sides: object) -> None:
        """Remember where a batch lies, since the ranks may be unable to talk anywhere else."""
        self._batch_device = next(filter(None, map(_accelerator, sides)), self._batch_device)

    def _apply(self, fn: Callable, exclude_state: Sequence[str] = "") -> torch.nn.Module:
        return super()._apply(fn, exclude_state=(self._state_name,))

    def _copy_state_dict(self) -> dict[str, Any]:
        # Copying the tensors too would make each `forward` cost as much as the epoch so far.
        return {self._state_name: list(getattr(self, self._state_name))}

    def _sync_dist(self, dist_sync_fn: Any = gather_all_tensors, process_group: Any = None) -> None:
        """Gather one tensor a rank, so that the ranks may have had different numbers of batches."""
        group, held = process_group or self.process_group, getattr(self, self._state_name)
        nothing = torch.empty(0, dtype=self._state_type, device="cpu")
        own = torch.cat([nothing, *(tensor.cpu() for tensor in held)])
        ranks = dist_sync_fn(own.to(self._gathering_device(group)), group=group)
        setattr(self, self._state_name, [tensor.cpu() for tensor in ranks])

    def _gathering_device(self, group: Any) -> torch.device:
        for device in self.device, self._batch_device:
            if device.type != "cpu":
                return device
        # NCCL takes no tensor of the CPU, not even from a rank that had no batch.
        if dist.is_available() and dist.is_initialized() and dist.get_backend(group) == "nccl":
            return torch.device("cuda", torch.cuda.current_device())
        return self.device


def _accelerator(value: object) -> torch.device | None:
    """Find a device other than the CPU in a tensor, or in the first image of a batch."""
    if isinstance(value, torch.Tensor):
        return None if value.device.type == "cpu" else value.device
    if isinstance(value, Mapping):
        return next(filter(None, map(_accelerator, value.values())), None)
    return _accelerator(value[0]) if isinstance(value, list | tuple) and value else None
