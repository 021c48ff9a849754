"""A protocol's own rules on which objects take part."""

from collections.abc import Callable
from typing import NamedTuple

from cveval.annotations.columns import Annotations
from cveval.annotations.selection import Sides
from cveval.base.lazy import LazyTable
from cveval.detection.protocols import Protocol


class Selection(NamedTuple):
    """Drops or flags objects, by what the ground truth says of their images and classes."""

    # Refuses ground truth that lacks what `apply` reads. None stands for batches of arrays.
    check: Callable[[Annotations | None], None]
    apply: Callable[[Annotations, Annotations, Protocol], Sides]
    # What an evaluator must keep of the entries of images, and of classes.
    image_keys: tuple[str, ...] = ()
    class_keys: tuple[str, ...] = ()


SELECTIONS = LazyTable[Selection]({"lvis": "cveval.detection.lvis:FEDERATED"})
_EVERYTHING = Selection(lambda gt: None, lambda gt, pred, protocol: (gt, pred))


def selection_of(protocol: Protocol) -> Selection:
    return _EVERYTHING if protocol.selection is None else SELECTIONS[protocol.selection]
