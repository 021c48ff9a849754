"""Which image is which, whatever batch or rank it came in, and which copy of it counts."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from cveval.errors import InputError, brief, some


class Unnamed(NamedTuple):
    """Stands for a missing id, so that a copy of an evaluator's own images is still recognised."""

    token: int


Key: TypeAlias = int | str | Unnamed


def as_keys(ids: Sequence[int | str | None]) -> list[Key]:
    """The ids, with a new `Unnamed` for each None."""
    first = int.from_bytes(os.urandom(12), "little") if None in ids else 0
    return [Unnamed(first + at) if value is None else value for at, value in enumerate(ids)]


def keys_to_json(keys: Sequence[Key]) -> list[object]:
    return [{"unnamed": f"{key.token:x}"} if isinstance(key, Unnamed) else key for key in keys]


def keys_from_json(stored: list[Any]) -> list[Key]:
    return [key if type(key) in (int, str) else Unnamed(int(key["unnamed"], 16)) for key in stored]


def count_once(
    keys: Sequence[Key], content: Callable[[int], tuple[Any, Any]]
) -> tuple[list[int], list[str]]:
    """The position of one copy of each image, in the order that breaks ties; and any warning.

    Numbers come first, then text, then the images without an id as they arrived. `content` gives
    the ground truth and the outcome at a position, as values that can be ordered.
    """
    copies: dict[Key, list[int]] = {}
    for at, key in enumerate(keys):
        copies.setdefault(key, []).append(at)
    ordered: list[Key] = [*sorted(key for key in copies if isinstance(key, int))]
    if len(ordered) < len(copies):
        ordered += sorted(key for key in copies if isinstance(key, str))
        ordered += [key for key in copies if isinstance(key, Unnamed)]
    if len(copies) == len(keys):
        return [copies[key][0] for key in ordered], []

    chosen, differing = [], []
    for key in ordered:
        found = {content(at): at for at in copies[key]} if len(copies[key]) > 1 else {}
        if len({gt for gt, _ in found}) > 1:
            raise InputError(
                f"The image id {brief(key)} came with different ground truths, so it names more "
                "than one image. Use ids that are unique across all batches and ranks, such as "
                "the index in the dataset."
            )
        if len(found) > 1:
            differing.append(key)
        # Chosen by content, so that the order of arrival cannot change the result.
        chosen.append(found[min(found)] if found else copies[key][0])
    if not differing:
        return chosen, []
    return chosen, [
        f"Images came more than once with different predictions ({some(differing)}), and one copy "
        "of each counts. Give all predictions of an image together, and call reset() between "
        "epochs."
    ]
