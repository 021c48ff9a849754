"""Class catalogs, and the checks that two sides number their classes alike."""

import re
import unicodedata
from dataclasses import replace

import numpy as np

from cveval.annotations.align import class_positions, image_positions
from cveval.annotations.columns import Annotations, Catalog, Id, renumber
from cveval.annotations.names import find_classes, folded
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.io.formats.common.raw import distinct

_PRED_NAMES = "pred_names (--pred-names)"
_IMAGES_SAMPLED = 200
_LEAST_EVIDENCE = 10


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


def gt_classes(ids: list[Id], names: dict[int, str] | None, source: str) -> tuple[Catalog, Array]:
    """The sorted catalog of a ground truth, and the position of each of its ids in it."""
    numbered = not any(isinstance(value, str) for value in ids)
    if names is None:
        ordered = sorted(ids)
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


def name_predictions(
    gt: Annotations, pred: Annotations, names: dict[int, str] | None, has_category_ids: bool
) -> Annotations:
    """Name the numbered classes of predictions, or make sure that their numbers will serve."""
    classes, source = pred.classes, pred.source
    numbers = [class_number(str(value)) for value in classes.ids]
    if names is not None and None not in numbers:
        if unknown := sorted(set(numbers) - names.keys(), key=str):
            raise InputError(
                f"{source}: it has the class numbers {some(unknown)}, but {_PRED_NAMES} names "
                f"{min(names)} to {max(names)}. If they count from 1, write each name's number "
                "before it."
            )
        labels, positions = distinct([names[number] for number in numbers if number is not None])
        return pred.with_classes(Catalog([*labels], [*labels]), positions)
    if not len(classes) or not len(gt.classes):
        return pred
    if None in numbers or any(classes.names or ()):
        if any(gt.classes.names or ()):
            return pred
        if (class_positions(gt.classes, classes)[0] >= 0).any():
            return replace(pred, warnings=pred.warnings + _check_order(gt, pred))
        raise InputError(
            f"{source} has class names, such as {some(classes.labels(), 3)}, but {gt.source} has "
            "only numbers. List their names with class_names (--class-names)."
        )
    gt_named = isinstance(gt.classes.ids[-1], str) and (gt.classes.find(classes.ids) < 0).any()
    # A model counts from 0 without gaps, which COCO's category ids seldom do.
    counted = gt.format != "coco" or gt.classes.ids == list(range(len(gt.classes)))
    if gt_named or not (counted or has_category_ids):
        raise InputError(
            f"{source} numbers its classes, and nothing says which number is which class of "
            f"{gt.source}. List the model's class names, in its order, with {_PRED_NAMES}."
        )
    return replace(pred, warnings=pred.warnings + _check_order(gt, pred))


def _check_order(gt: Annotations, pred: Annotations) -> list[str]:
    """Notice predictions that lie on objects but seldom have their class number."""
    assert pred.score is not None
    image = renumber(pred.image, image_positions(gt.images, pred.images)[0])
    label = renumber(pred.label, class_positions(gt.classes, pred.classes)[0])
    sampled = np.unique(gt.image[gt.image >= 0])
    sampled = sampled[:: len(sampled) // _IMAGES_SAMPLED + 1]
    gt_rows, rows = (
        np.flatnonzero(np.isin(gt.image, sampled)),
        np.flatnonzero(np.isin(image, sampled)),
    )
    rows = rows[np.argsort(-pred.score[rows], kind="stable")]
    gt_images, images = gt.image[gt_rows], image[rows]
    placed = agreed = 0
    for at in sampled.tolist():
        objects, found = gt_rows[gt_images == at][:100], rows[images == at][:100]
        if len(found):
            a, b = gt.boxes[objects, None], pred.boxes[None, found]
            ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
            shared = (ends - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=2)
            close = 3 * shared > a[..., 2:].prod(axis=2) + b[..., 2:].prod(axis=2)  # IoU > 0.5
            same = label[found[close.argmax(axis=1)]] == gt.label[objects]
            placed += close.any(axis=1).sum()
            agreed += (same & close.any(axis=1)).sum()
    if placed < _LEAST_EVIDENCE or agreed > 0.4 * placed:
        return []
    return [
        f"{pred.source}: of {placed} objects with a prediction on them, only {agreed} have its "
        f"class number, so the two sides may list their classes in different orders. If so, give "
        f"the model's order with {_PRED_NAMES}."
    ]
