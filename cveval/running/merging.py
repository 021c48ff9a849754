"""What every evaluator can do with its parts: merge them, join ranks, save and load."""

import json
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

from cveval.base.aliases import PathLike
from cveval.base.atomic import write_bytes
from cveval.base.threads import thread_count
from cveval.base.untraced import untraced
from cveval.base.urls import without_marked
from cveval.errors import InputError, brief
from cveval.io.given import takes_files
from cveval.io.text import read_bytes
from cveval.results.state import State, header_array, pack, reading
from cveval.running.ranks import gathered, rank_and_count

Part = TypeVar("Part")
Self = TypeVar("Self", bound="BaseEvaluator[Any]")

# Guards the state of all evaluators, and is never held while a kernel loads or runs. With one
# lock, two merges cannot wait for each other, and a fork cannot copy an evaluator halfway through
# a change.
STATE_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=STATE_LOCK.acquire,
        after_in_parent=STATE_LOCK.release,
        after_in_child=STATE_LOCK.release,
    )


class BaseEvaluator(ABC, Generic[Part]):
    """Collects parts, which never change, so that evaluators can share them."""

    # The name in saved state.
    _kind: ClassVar[str]

    def __init_subclass__(cls, **named: Any) -> None:
        # Compiling a LightningModule compiles the steps that call these.
        super().__init_subclass__(**named)
        for name in vars(cls).keys() & {"update", "compute"}:
            setattr(cls, name, untraced(vars(cls)[name]))

    def __init__(self, threads: int | None) -> None:
        thread_count(threads)
        self._threads = threads
        self.reset()

    def reset(self) -> None:
        """Forget all images. The settings stay, and so does a ground truth that was read."""
        with STATE_LOCK:
            self._parts: list[Part] = []
            # The parts that came by `sync`, and the number of all when ranks were last joined.
            self._of_other_ranks: list[Part] = []
            self._joined: int | None = None

    def merge(self: Self, *others: Self | Iterable[Self]) -> Self:
        """Add the images of other evaluators, or of a list of them, and return this one.

        The others are not changed. An image that several have counts once. If any has other
        settings, an `InputError` names the difference and nothing is added.
        """
        listed = [
            one for some in others for one in (some if isinstance(some, Iterable) else [some])
        ]
        parts = []
        for other in listed:
            self._check_mergeable(other)
            parts += other._snapshot()
        with STATE_LOCK:
            # A part that is here already, as when merging itself, would double with each merge.
            self._parts = list({id(part): part for part in self._snapshot() + parts}.values())
            self._joined = len(self._parts)
        return self

    def sync(self: Self, group: object = None) -> Self:
        """Add the images of all ranks of `torch.distributed`, and return this evaluator.

        Every rank of the process group must call it, and then all give the same result. It may be
        called again after more batches. Without several ranks, it does nothing.
        """
        rank, count = rank_and_count(group)
        if count == 1:
            return self
        with STATE_LOCK:
            before, own = self._snapshot(), self._emptied()
            received = set(map(id, self._of_other_ranks))
            own._parts = [part for part in before if id(part) not in received]
        ranks = gathered(own, group)
        ranks[rank] = own
        for other in ranks:
            self._check_mergeable(other)
        parts = [other._parts for other in ranks]
        with STATE_LOCK:
            # In the order of the ranks, which breaks the ties of images without an id.
            joined = [part for some in parts for part in some]
            self._parts = joined + self._snapshot()[len(before) :]
            self._of_other_ranks = [p for some in parts if some is not own._parts for p in some]
            self._joined = len(joined)
        return self

    def save(self, path: PathLike) -> None:
        """Write the settings and all images so far, whole or not at all, and without pickle."""
        write_bytes(path, self._packed())

    @classmethod
    @takes_files
    def load(cls: type[Self], path: PathLike, *, threads: int | None = None) -> Self:
        """The evaluator that `save` wrote, in this release or an earlier one, ready for more."""
        evaluator = cls.__new__(cls)
        evaluator._unpack(read_bytes(path), os.fspath(path), threads)
        return evaluator

    # A pickle holds the saved form too, so a checkpoint outlives the layout of these classes.
    def __getstate__(self) -> dict[str, object]:
        return {"state": self._packed(), "threads": self._threads}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        self._unpack(pickled["state"], f"The pickled {self._kind}", pickled["threads"])

    def _emptied(self: Self) -> Self:
        """Make an evaluator without images that shares the settings of this one."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.reset()
        return other

    def _images_state(self) -> State:
        """Give the saved form for `_add_images`, which may lack what `_emptied` shares."""
        header, arrays = self._state()
        return State(json.loads(header_array(header).tobytes()), arrays)

    def _add_images(self, state: State) -> None:
        """Add the images of an evaluator with the same settings."""
        other = self._emptied()
        other._restore(state)
        self._parts += other._snapshot()

    def _unpack(self, data: bytes, source: str, threads: int | None) -> None:
        BaseEvaluator.__init__(self, threads)
        with reading(data, self._kind, source) as state:
            self._restore(state)
        self._joined = None if state.header.get("one_rank") else len(self._parts)

    def _check_mergeable(self: Self, other: Self) -> None:
        if not isinstance(other, BaseEvaluator) or other._kind != self._kind:
            raise InputError(f"A {self._kind} can merge only another, not {brief(other)}.")
        if difference := self._difference(other):
            raise InputError(
                f"These evaluators cannot be merged: {difference}. Build them all with the "
                "same arguments."
            )

    def _lacks_ranks(self) -> bool:
        """Whether this is one rank of several, and their images were not joined."""
        return rank_and_count()[1] > 1 and self._joined != len(self._snapshot())

    def _check_joined(self) -> None:
        if self._lacks_ranks():
            rank, count = rank_and_count()
            raise InputError(
                f"This is rank {rank} of {count}, and it has only its own images. Call sync() on "
                "every rank before compute(); or, if this rank saw all images, merge()."
            )

    def _packed(self) -> bytes:
        state = self._state()
        if self._lacks_ranks():
            state.header["one_rank"] = True
        return pack(self._kind, state)

    def _snapshot(self) -> list[Part]:
        with STATE_LOCK:
            return list(self._parts)

    def _difference(self: Self, other: Self) -> str | None:
        """What keeps two evaluators from being merged."""
        first, second = self._settings(), other._settings()
        for name in first | second:
            here, there = first.get(name), second.get(name)
            # As text, since the order of a mapping can be the order of an axis. Either
            # evaluator may have been saved, or have come from another rank.
            if without_marked(repr(here)) != without_marked(repr(there)):
                return f"{name} is {brief(here)} in one and {brief(there)} in another"
        return None

    @abstractmethod
    def _settings(self) -> dict[str, object]:
        """The settings as JSON holds them, by the names of their options."""

    @abstractmethod
    def _state(self) -> State:
        """Everything, in the saved form."""

    @abstractmethod
    def _restore(self, state: State) -> None:
        """Take over the settings and images of the saved form."""
