"""`EvaluatorMetric`: any of our evaluators as a metric of torchmetrics."""

import hashlib
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from cveval.base.aliases import Array
from cveval.base.options import Missing
from cveval.base.untraced import untraced
from cveval.compat.torchmetrics.host_metric import HostMetric
from cveval.detection.evaluator import DetectionEvaluator
from cveval.errors import InputError, brief, check_choice, some
from cveval.results.state import State, damage_reported
from cveval.running.merging import BaseEvaluator

# A collection gives all of its metrics the same keywords.
_OUR_NAMES = {"preds": "pred", "target": "gt"}


class EvaluatorMetric(HostMetric):
    """Makes an evaluator a `torchmetrics.Metric`, which joins the ranks when it is computed.

    Parameters
    ----------
    evaluator
        A `DetectionEvaluator`, a `MaskEvaluator` or an `Evaluator` that has no images yet. It gives
        the settings, and is never changed.
    key
        One metric of the result, such as "mIoU" or "AP/dog". `compute` then gives that one tensor,
        which is what Lightning's `self.log` needs of a metric. Without it, `compute` gives a dict.
    per_class
        Whether that dict has the metrics of each class too.
    missing
        As in `DetectionEvaluator.compute`, for one that was built on a ground truth.
    **kwargs
        Those of any `torchmetrics.Metric`, such as `process_group`.

    Examples
    --------
    >>> from cveval import MaskEvaluator
    >>> metric = EvaluatorMetric(MaskEvaluator(num_classes=2), key="pixel_accuracy")
    >>> metric.update(torch.tensor([[0, 1, 1, 1]]), torch.tensor([[0, 0, 1, 1]]))
    >>> metric.compute()
    tensor(0.7500)
    """

    _state_name, _state_type = "batches", torch.uint8
    batches: list[torch.Tensor]

    def __init__(
        self,
        evaluator: BaseEvaluator[Any],
        *,
        key: str | None = None,
        per_class: bool = False,
        missing: Missing = "empty",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(evaluator, BaseEvaluator):
            raise InputError(
                f"evaluator is {brief(evaluator)}, but must be one of cveval's, such as "
                "cveval.MaskEvaluator(num_classes=21)."
            )
        if evaluator._snapshot():
            raise InputError("This evaluator has images already. Call its reset() first.")
        check_choice("missing", missing, ("error", "skip", "empty"))
        self.key, self.per_class, self.missing = key, per_class, missing
        self._evaluator, self._stamp = evaluator._emptied(), _stamp(evaluator)

    @untraced
    def update(self, *batch: Any, **named: Any) -> None:
        """Score a batch, as the evaluator's `update` does. `preds=` and `target=` will do too."""
        evaluator: Any = self._evaluator._emptied()
        evaluator.update(*batch, **{_OUR_NAMES.get(name, name): v for name, v in named.items()})
        self._note_device(*batch, *named.values())
        self.batches.append(torch.from_numpy(_as_bytes(evaluator._images_state(), self._stamp)))

    @untraced
    def forward(self, *batch: Any, **named: Any) -> Any:
        """Add a batch, and give what `compute` would give for its images alone."""
        missing, self.missing = self.missing, "skip"
        try:
            return super().forward(*batch, **named)
        finally:
            self.missing = missing

    @untraced
    def compute(self) -> Any:
        """Give the metrics by the keys of `Result.flatten`, or the one of `key`, in float32."""
        flat = self._result().flatten(per_class=self.per_class or self.key is not None)
        if self.key is not None and self.key not in flat:
            raise InputError(f"key is {brief(self.key)}, but the result has {some(flat, 12)}.")
        names = list(flat) if self.key is None else [self.key]
        values = torch.tensor([flat[n] for n in names], dtype=torch.float32, device=self.device)
        return dict(zip(names, values, strict=True)) if self.key is None else values[0]

    @untraced
    def result(self) -> Any:
        """Give the evaluator's whole result, with its tables. Every rank must call this."""
        should_sync = self.sync_on_compute and not self._is_synced
        with self.sync_context(
            self.dist_sync_fn, should_sync=should_sync, should_unsync=should_sync
        ):
            return self._result()

    def _result(self) -> Any:
        evaluator: Any = self._evaluator._emptied()
        with damage_reported("EvaluatorMetric"):
            held = [one for tensor in self.batches for one in _from_bytes(tensor.cpu().numpy())]
        if any(stamp != self._stamp for stamp, _ in held):
            raise InputError(
                "This state is of an evaluator with other settings. Build it alike on every rank "
                "and for every checkpoint, and put only equal ones into one compute group."
            )
        for _, state in held:
            evaluator._add_images(state)
        # Whether the ranks are joined is for torchmetrics to say.
        evaluator.merge()
        if isinstance(evaluator, DetectionEvaluator):
            return evaluator.compute(missing=self.missing)
        return evaluator.compute()


def _stamp(evaluator: BaseEvaluator[Any]) -> str:
    """Digest the settings and any ground truth, so that only equal evaluators have equal states."""
    digest = hashlib.sha256(repr(evaluator._settings()).encode())
    for array in evaluator._state().arrays.values():
        digest.update(array.tobytes())
    return digest.hexdigest()[:32]


def _as_bytes(state: State, stamp: str) -> Array:
    """Lay out the length of a JSON text, that text, and the arrays that it lists.

    An archive, as `save` writes one, would take longer than scoring the batch did.
    """
    listed = [(name, array.dtype.str, array.shape) for name, array in state.arrays.items()]
    text = json.dumps([stamp, state.header, listed]).encode()
    parts = [len(text).to_bytes(8, "little"), text, *(a.tobytes() for a in state.arrays.values())]
    return np.frombuffer(bytearray().join(parts), np.uint8)


def _from_bytes(flat: Array) -> Iterator[tuple[str, State]]:
    """Read the stamp and the state of each batch, whose bytes lie end to end."""
    while len(flat):
        end = 8 + int.from_bytes(flat[:8].tobytes(), "little")
        stamp, header, listed = json.loads(flat[8:end].tobytes())
        arrays = {}
        for name, dtype, shape in listed:
            # A copy is aligned, as kernels need it.
            arrays[name] = np.frombuffer(flat, dtype, math.prod(shape), end).reshape(shape).copy()
            end += arrays[name].nbytes
        yield stamp, State(header, arrays)
        flat = flat[end:]
