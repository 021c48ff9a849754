"""The classes of one side, from the way that they are written."""

import re
import unicodedata

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, Id
from cveval.annotations.names import find_classes, folded
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.formats.common.raw import distinct

# The class of a table that has no column for one.
ONLY_CLASS = "object"


def class_number(text: str) -> int | None:
    """The class that "3" or "3.0" stands for; None for a name."""
    if not re.fullmatch(r"[0-9]{1,18}([.,]0*(e[+]?0+)?)?|[0-9]\.[0-9]+e\+0[0-9]", text):
        return None
    value = float(text.replace(",", "."))
    return int(text) if text.isdigit() else int(value) if value.is_integer() else None


def class_ids(written: list[str]) -> tuple[list[Id], Array]:
    """Numbers if every class is written as one, else names; and where each text is among them."""
    numbers = [class_number(text) for text in written]
    names = [unicodedata.normalize("NFC", text) for text in written]
    ids: list[Id] = [number for number in numbers if number is not None]
    return distinct(ids if len(ids) == len(written) else names)


def gt_classes(
    ids: list[Id], names: dict[int, str] | None, count: int, source: str
) -> tuple[Catalog, Array]:
    """The sorted catalog of a ground truth, and the position of each of its ids in it.

    Without `names`, the numbers below `count` are classes even if they have no objects.
    """
    numbered = not any(isinstance(value, str) for value in ids)
    if names is None:
        ordered = sorted({*ids, *range(count if numbered else 0)})
        catalog = Catalog(ordered, None if numbered else list(map(str, ordered)))
        return catalog, catalog.find(ids)
    catalog = Catalog(list(names), list(names.values()))
    positions = catalog.find(ids) if numbered else find_classes(catalog, list(map(str, ids)))
    if (positions < 0).any():
        raise InputError(
            f"{source}: it has the classes {some(np.array(ids, object)[positions < 0])}, which the "
            f"class names lack; those are {some(names.items(), 3)}. Give the whole list with "
            "class_names (--class-names)."
        )
    return catalog, positions


def check_spelling(gt: Annotations) -> list[str]:
    """Notice names that are typed by hand in two ways."""
    spellings: dict[str, list[str]] = {}
    for name in gt.classes.names or ():
        if name:
            spellings.setdefault(folded(name.rstrip(".,;") or name), []).append(name)
    return [
        f"{gt.source}: {some(names)} are scored as different classes. If they are one, spell "
        "them alike."
        for names in spellings.values()
        if len(names) > 1
    ]


def check_background(gt: Annotations) -> list[str]:
    """Notice a list of names that starts with a background, which the labels do not count."""
    names = gt.classes.labels()
    if gt.format != "yolo" or len(names) < 2 or not is_background(names[0]):
        return []
    if not (gt.label == 0).any() or (gt.label == len(names) - 1).any():
        return []
    return [
        f"{gt.source}: it has objects of the class {names[0]!r} and none of the last, "
        f"{names[-1]!r}. If its numbers do not count a background, leave that name out of "
        "class_names (--class-names)."
    ]


def is_background(name: str) -> bool:
    return folded(name) in ("background", "bg", "n/a", "unlabeled", "unlabelled")
