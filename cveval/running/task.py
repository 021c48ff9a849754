"""The shape of a task: pair the units, reduce each to a small part, and score any set of parts.

A task that has this shape gets threads, executors, a progress bar, slices, intervals, comparisons,
saved results and an evaluator, and writes none of them.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.io.paths import HeldFile
from cveval.results.result import Result


class Unit(NamedTuple):
    """An image, a sequence or a block of samples. A side that is text is a path.

    A task may use any other named tuple that has these fields.
    """

    name: str
    gt: Any
    pred: Any


class MeasuredUnit(NamedTuple):
    """A unit that `pair` has measured already, as on an accelerator. Then all of them are."""

    name: str
    gt: None = None
    pred: None = None
    part: Any = None


class UnitInfo(NamedTuple):
    """What is kept of a unit beside its part. An array, or a missing prediction, has no path."""

    name: str
    gt_path: str | None = None
    pred_path: str | None = None

    @classmethod
    def of(cls, unit: Any) -> "UnitInfo":
        # An open file has no path either, and its content must not be kept.
        gt, pred = (
            side if isinstance(side, str) and not isinstance(side, HeldFile) else None
            for side in (unit.gt, unit.pred)
        )
        return cls(unit.name, gt, pred)


class Paired(NamedTuple):
    """The units to score, and the warnings about how they were found."""

    units: Sequence[Any]
    warnings: Sequence[str] = ()
    # Where the input settles an option: the task that measures and scores these units. An
    # evaluator scores with its own task, so the parts must then hold what was settled.
    task: "Task | None" = None


class Task:
    """The base of every task. A task is a frozen dataclass of its checked options.

    It goes to workers and into saved files, and so do its parts. Both may hold only arrays, plain
    values, named tuples and dataclasses.
    """

    # The class that `Evaluator` gives for this task, as "module:NAME", if it has one of its own.
    evaluator: ClassVar[str | None] = None
    # False if two whole sets are scored. Slices, intervals and comparisons are then refused.
    is_paired: ClassVar[bool] = True

    @classmethod
    def from_options(cls, **options: Any) -> "Task":
        """Check the keyword options, and read the files that they name."""
        return cls(**options)

    @staticmethod
    def recognise(paths: Sequence[str]) -> bool:
        """Tell whether a ground truth and its predictions are plainly of this task."""
        return False

    @staticmethod
    def may_fit(paths: Sequence[str]) -> bool:
        """Tell whether files that a later task recognises could just as well be of this one."""
        return False

    def pair(self, gt: Any, pred: Any, threads: int, **of_batch: Any) -> Paired:
        """Find the units of both sides. `of_batch` is any further keyword of `update`."""
        raise NotImplementedError

    def measure(self, unit: Any, threads: int, stop: threading.Event | None) -> Any:
        """Reduce one unit to a part, which depends on no other unit and shares no caller's array.

        The part's `digest` is that of its ground truth. Long work ends early once `stop` is set.
        """
        raise NotImplementedError

    def measure_together(self, units: Sequence[Any]) -> Sequence[Any]:
        """Measure those units that have a quicker way in batches, and give None for the others."""
        return [None] * len(units)

    def score(self, units: Sequence[UnitInfo], parts: Sequence[Any]) -> Result:
        """Score some parts, or none. The result keeps its warnings, but they are not issued."""
        raise NotImplementedError

    def score_all(self, units: Sequence[UnitInfo], parts: Sequence[Any], threads: int) -> Result:
        """Score a whole evaluation. A task whose result keeps its own units needs no `score`."""
        return self.score(units, parts)

    def content(self, part: Any) -> tuple[Any, Any]:
        """Give the ground truth and the outcome by which two copies of a unit are compared."""
        return part.digest, part

    def ids_in(self, parts: Sequence[Any]) -> Sequence[int | str] | None:
        """Give the ids of the samples of a batch's blocks, if the input states them."""
        return None

    def split(self, part: Any) -> Sequence[Any]:
        """Cut the part of a block into one for each sample, so that each can have an id."""
        return [part]

    def id_of(self, unit: UnitInfo) -> int | str | None:
        """Give the id by which an evaluator knows a repeated unit, if the input states one."""
        return None

    def collector(self) -> "Collector":
        """Start an evaluation. A task whose parts are too large to keep has its own collector."""
        return Collector(self)


@dataclass(frozen=True, eq=False, repr=False)
class KeptParts:
    """The parts that a result keeps, so that any of its units can be scored again."""

    task: Task
    infos: list[UnitInfo]
    parts: list[Any]

    @cached_property
    def units(self) -> Catalog:
        return Catalog([info.name for info in self.infos])

    def score(self, chosen: Array) -> Result:
        indices = chosen.tolist()
        return self.task.score(
            [self.infos[at] for at in indices], [self.parts[at] for at in indices]
        )


class Collector:
    """Takes in parts, in the order that the result lists them."""

    # Whoever runs the task sets this.
    threads = 1

    def __init__(self, task: Task) -> None:
        self.task = task
        self.infos: list[UnitInfo] = []
        self.parts: list[Any] = []

    def add(self, info: UnitInfo, part: Any) -> None:
        self.infos.append(info)
        self.parts.append(part)

    def result(self, warnings: Sequence[str]) -> Result:
        """Score all parts. A result that does not know its own units is given them."""
        result = self.task.score_all(self.infos, self.parts, self.threads)
        result = replace(result, warnings=(*warnings, *result.warnings))
        if result._has_units():
            return result
        digests = np.array([(part.digest,) * 2 for part in self.parts], np.uint64).reshape(-1, 2)
        return replace(
            result, _parts=KeptParts(self.task, self.infos, self.parts), _digests=digests
        )
