"""`Evaluator`: scores any task batch by batch."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from cveval.annotations.ids import image_id
from cveval.base.aliases import PathLike
from cveval.base.lazy import imported
from cveval.base.options import listed
from cveval.base.threads import thread_count
from cveval.base.urls import secrets_of
from cveval.errors import InputError, check_choice, warn
from cveval.io.given import takes_files
from cveval.io.text import read_bytes
from cveval.results.packing import pack_value, unpack_value
from cveval.results.state import State, kind_of
from cveval.running.identity import Key, Unnamed, as_keys, count_once
from cveval.running.merging import STATE_LOCK, BaseEvaluator
from cveval.running.runner import Runner
from cveval.running.task import Task, UnitInfo
from cveval.running.tasks import TASKS


class KeptUnit(NamedTuple):
    """One unit of an evaluator. Its name is empty unless its input gave it one."""

    key: Key
    info: UnitInfo
    part: Any


class TaskEvaluator(BaseEvaluator[KeptUnit]):
    """Keeps the part of each unit of a task."""

    _task: Task

    @takes_files
    def update(self, pred: Any, gt: Any, *, image_ids: object = None, **of_batch: Any) -> None:
        """Score one more batch. If that fails, the evaluator is as it was.

        Parameters
        ----------
        pred, gt
            Whatever the task's own function takes. Arrays are not changed, and none is kept.
        image_ids
            A number or a name for each image, sequence or sample, by which a repeated one counts
            once. Without these, only a unit that its input names is recognised.
        **of_batch
            For "track", `frame=` says that this is one frame, and `sequence=` names its video.
        """
        task, runner = self._task, Runner(thread_count(self._threads))
        units, warnings, settled = task.pair(gt, pred, runner.threads, **of_batch)
        parts: list[Any] = []
        runner.measure(settled or task, units, lambda _, part: parts.append(part))
        infos = list(map(UnitInfo.of, units))
        image_ids = task.ids_in(parts) if image_ids is None else image_ids
        if image_ids is not None:
            parts = [one for part in parts for one in task.split(part)]
            infos = infos if len(infos) == len(parts) else [UnitInfo("")] * len(parts)
        ids = checked_ids(image_ids, len(parts)) or [_own_id(task, one, gt) for one in infos]
        warn(warnings)
        self._keep(ids, infos, parts)

    def compute(self) -> Any:
        """Give the result for all units so far. More may be added afterwards.

        Units are listed by id, and those without one come last, in the order of their arrival.
        A unit that came more than once counts once.

        Raises
        ------
        InputError
            If one id came with different ground truths; or on one of several ranks, unless `sync`
            or `merge` has joined them.
        """
        self._check_joined()
        kept = self._snapshot()
        order, warnings = count_once([one.key for one in kept], lambda at: self._content(kept[at]))
        kept, collector = [kept[at] for at in order], self._task.collector()
        collector.threads = thread_count(self._threads)
        for name, (_, info, part) in zip(_names(kept), kept, strict=True):
            collector.add(info._replace(name=name), part)
        result = collector.result(warnings)
        warn(result.warnings)
        return result

    def _keep(
        self, ids: Sequence[int | str | None], infos: Sequence[UnitInfo], parts: Sequence[Any]
    ) -> None:
        named = (info if info.gt_path else info._replace(name="") for info in infos)
        batch = list(map(KeptUnit, as_keys(ids), named, parts))
        with STATE_LOCK:
            self._parts.extend(batch)

    def _content(self, unit: KeptUnit) -> tuple[Any, Any]:
        """The ground truth and the outcome of one unit, as values that can be ordered."""
        gt, outcome = self._task.content(unit.part)
        header, arrays = pack_value(outcome)
        return gt, (repr(header), *(array.tobytes() for array in arrays.values()))

    def _settings(self) -> dict[str, object]:
        return {"task": type(self._task).__name__, **vars(self._task)}

    def _state(self) -> State:
        return pack_value((self._task, self._snapshot()))

    def _restore(self, state: State) -> None:
        self._task, self._parts = unpack_value(state)


class Evaluator(TaskEvaluator):
    """Scores any task batch by batch, as its own function would score all batches at once.

    The result does not depend on how units with ids were batched, ordered or shared among
    evaluators. Several threads may call one evaluator at once.

    Parameters
    ----------
    task
        The name of a command that scores, such as "detect", "masks", "classify" or "restore".
        The first two give a `DetectionEvaluator` and a `MaskEvaluator`.
    threads, **options
        Those of the task's own function, such as `evaluate_classification`.

    Examples
    --------
    >>> evaluator = Evaluator("masks", num_classes=2)
    >>> evaluator.update(pred=[[0, 1, 1, 1]], gt=[[0, 0, 1, 1]])
    >>> evaluator.compute().summary["pixel_accuracy"]
    0.75
    """

    _kind = "Evaluator"

    def __new__(cls, task: str | None = None, **options: Any) -> Any:
        # Unpickling names no task.
        own = TASKS[task].evaluator if isinstance(task, str) and task in TASKS else None
        return imported(own)(**options) if own else super().__new__(cls)

    @takes_files
    def __init__(self, task: str, *, threads: int | None = None, **options: Any) -> None:
        check_choice("task", task, TASKS)
        super().__init__(threads)
        self._task = TASKS[task].from_options(**options)

    @classmethod
    @takes_files
    def load(cls, path: PathLike, *, threads: int | None = None) -> Any:
        """Open what any evaluator's `save` wrote, in this release or an earlier one."""
        if (kind := kind_of(read_bytes(path))) not in (cls._kind, None):
            for own in (task.evaluator for task in TASKS.values()):
                if own and own.endswith(f":{kind}"):
                    return imported(own).load(path, threads=threads)
        return super().load(path, threads=threads)


def checked_ids(given: object, count: int) -> list[int | str | None]:
    """Check the value of `image_ids=`. The list is empty if none are given."""
    values = [] if given is None else listed(given)
    if given is not None and len(values) != count:
        raise InputError(
            f"There are {len(values)} image_ids for {count} images. Give one for each. An array "
            "of three axes is a stack of images: for one volume, pass [volume]."
        )
    return [image_id(value, f"image_ids[{at}]") for at, value in enumerate(values)]


def _own_id(task: Task, info: UnitInfo, gt: object) -> int | str | None:
    """Two URLs may differ in their queries alone, which are then told apart without being shown."""
    own, path = task.id_of(info), info.gt_path or gt
    if isinstance(own, str) and isinstance(path, str) and (query := secrets_of(path)[0]):
        return f"{own}#{zlib.crc32(ascii(query).encode()):08x}"
    return own


def _names(units: list[KeptUnit]) -> list[str]:
    """A different name for each unit: its id, or else its file's name or its index."""
    names = [
        (unit.info.name or str(at)) if isinstance(unit.key, Unnamed) else str(unit.key)
        for at, unit in enumerate(units)
    ]
    if len(set(names)) == len(names):
        return names
    return [f"{name} ({at})" for at, name in enumerate(names)]
