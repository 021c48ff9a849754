"""Which class of the ground truth each class number of the predictions stands for."""

from dataclasses import replace

from cveval.annotations.align import class_positions, ids_are_stems, starts_with_parent
from cveval.annotations.columns import Annotations, Catalog
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.formats.common.classes import ONLY_CLASS, class_number, is_background
from cveval.formats.common.overlaps import ClassPairs, class_pairs
from cveval.formats.common.raw import distinct

# The category ids of COCO's 80 classes.
COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})

_PRED_NAMES = "pred_names (--pred-names)"
# Objects with a prediction on them that it takes to doubt an order, and to choose a numbering.
_TO_DOUBT, _TO_CHOOSE = 10, 3
_FROM_0, _FROM_1, _AS_COCO = "counted from 0", "counted from 1", "COCO's ids from 1 to 90"


def name_predictions(
    gt: Annotations, pred: Annotations, names: dict[int, str] | None, has_category_ids: bool
) -> Annotations:
    """Name the numbered classes of predictions, or make sure that their numbers will serve."""
    if not len(pred.classes) or not len(gt.classes):
        return pred
    if gt.format == "csv" and gt.classes.ids == [ONLY_CLASS] and len(pred.classes) == 1:
        return replace(pred, classes=gt.classes)
    read = [class_number(str(value)) for value in pred.classes.ids]
    numbers = [number for number in read if number is not None]
    if len(numbers) < len(read) or (names is None and any(pred.classes.names or ())):
        return _with_own_names(gt, pred)
    if gt.format == pred.format == "coco" and names is None and not _may_be_shifted(gt, pred):
        return pred
    pairs, warnings = class_pairs(gt, pred), list[str]()
    if pred.format == "coco":
        numbers = _as_written(gt, pred, numbers, names, pairs, warnings)
    if names is None:
        pred = replace(pred, classes=Catalog([*numbers]))
        warnings += _check_numbers(gt, pred, numbers, pairs, has_category_ids)
    elif unknown := sorted(set(numbers) - names.keys()):
        raise InputError(
            f"{pred.source}: it has the class numbers {some(unknown)}, but {_PRED_NAMES} names "
            f"{min(names)} to {max(names)}. If they count from 1, write each name's number "
            "before it."
        )
    warnings = warnings or _check_order(pred, pairs, _positions(gt, numbers, names), names)
    if names is not None:
        labels, positions = distinct([names[number] for number in numbers])
        pred = pred.with_classes(Catalog([*labels], [*labels]), positions)
    return replace(pred, warnings=pred.warnings + warnings)


def _with_own_names(gt: Annotations, pred: Annotations) -> Annotations:
    positions = class_positions(gt.classes, pred.classes)[0]
    if not any(gt.classes.names or ()) and (positions < 0).all():
        raise InputError(
            f"{pred.source} has class names, such as {some(pred.classes.labels(), 3)}, but "
            f"{gt.source} has only numbers. List their names with class_names (--class-names)."
        )
    # Only a list that stands apart from the objects can be in the wrong order.
    if gt.format == "coco" or isinstance(gt.classes.ids[0], str):
        return pred
    warnings = _check_order(pred, class_pairs(gt, pred), positions, None, by_gt_list=True)
    return replace(pred, warnings=pred.warnings + warnings)


def _positions(gt: Annotations, numbers: list[int], names: dict[int, str] | None) -> Array:
    if names is None:
        return gt.classes.find([*numbers])
    labels = [names.get(number, "") for number in numbers]
    return class_positions(gt.classes, Catalog([*labels], [*labels]))[0]


def _may_be_shifted(gt: Annotations, pred: Annotations) -> bool:
    """Whether there is a reason to doubt the category ids of two COCO files."""
    return 0 in pred.classes.ids if _starts_with_no_class(gt) else ids_are_stems(pred.images)


def _starts_with_no_class(gt: Annotations) -> bool:
    """Whether id 0 is Roboflow's parent of all classes, or a background, and has no objects."""
    classes = gt.classes
    # A model that was trained on YOLO labels has their numbers, whatever they are called.
    if gt.format == "yolo" or len(classes) < 2 or classes.ids[0] != 0 or (gt.label == 0).any():
        return False
    return starts_with_parent(classes) or is_background(classes.labels()[0])


def _as_written(
    gt: Annotations,
    pred: Annotations,
    ids: list[int],
    names: dict[int, str] | None,
    pairs: ClassPairs,
    warnings: list[str],
) -> list[int]:
    """The class numbers behind the ids of COCO results, where the classes count from 0.

    Ultralytics wrote the class itself at first, then the class plus 1, and for COCO proper writes
    COCO's ids. Its releases that also write each result's file name count from 1.
    """
    known = set(gt.classes.ids if names is None else names)
    signed = ids_are_stems(pred.images)
    if names is not None:
        from_zero = 0 in known
    elif gt.format == "coco":
        from_zero = signed and known == set(range(len(known))) and not _starts_with_no_class(gt)
    else:
        from_zero = gt.format == "yolo" or (0 in known and not _starts_with_no_class(gt))
    if not from_zero or 0 in ids:
        return ids
    readings = {_FROM_0: ids, _FROM_1: [value - 1 for value in ids]}
    if len(known) == len(COCO_IDS) and set(ids) <= set(COCO_IDS) and max(ids) > 11:
        readings[_AS_COCO] = list(map(COCO_IDS.index, ids))
    votes = {key: pairs.agreeing(_positions(gt, read, names)) for key, read in readings.items()}
    best = max(votes, key=votes.__getitem__)
    supported = best if 2 * votes[best] > len(pairs.gt) else None
    clear = supported if votes[best] >= _TO_CHOOSE else None
    fitting = [key for key, read in readings.items() if known.issuperset(read)]
    # Two COCO files are joined as pycocotools joins them, unless they themselves say otherwise.
    if gt.format == "coco" and names is None and _FROM_0 in fitting and clear is None:
        return ids
    if signed:
        fitting = [key for key in fitting if key != _FROM_0] or [_FROM_1]
    # Without names, the classes that have no object are not known, and rule nothing out.
    counted = names is not None or any(gt.classes.names or ())
    if clear == _FROM_0 or (_FROM_0 in fitting and (names is not None or supported == _FROM_0)):
        return ids
    if len(fitting) == 1 and (signed or counted or clear in fitting):
        chosen = fitting[0]
    elif signed and clear is not None and (clear in fitting or not counted):
        chosen = clear
    elif not fitting and (clear is None or counted):
        return ids
    else:
        raise InputError(
            f"{pred.source}: its category ids could be {' or '.join(readings)}, as Ultralytics has "
            f"written each, and no id settles which. Give {_PRED_NAMES} a file with an id and its "
            "class name on each line."
        )
    if gt.format == "coco" and names is None:
        warnings.append(
            f"{pred.source}: its category ids are read as {chosen}, as Ultralytics writes them, "
            f"while those of {gt.source} count from 0. pycocotools would join them as they are."
        )
    return readings[chosen]


def _check_numbers(
    gt: Annotations, pred: Annotations, numbers: list[int], pairs: ClassPairs, are_ids: bool
) -> list[str]:
    """Refuse bare numbers if nothing says which class each is."""
    classes, positions = gt.classes, _positions(gt, numbers, None)
    unexplained = (
        f"{pred.source} numbers its classes, and nothing says which number is which class of "
        f"{gt.source}"
    )
    remedy = f"List the model's class names, in its order, with {_PRED_NAMES}."
    gt_named = isinstance(classes.ids[-1], str) and (positions < 0).any()
    # A model counts from 0 without gaps, which COCO's category ids seldom do.
    counted = gt.format != "coco" or classes.ids == list(range(len(classes)))
    if gt_named or not (counted or are_ids):
        raise InputError(f"{unexplained}. {remedy}")
    if not _starts_with_no_class(gt) or classes.ids[-1] in numbers:
        return []
    if 2 * pairs.agreeing(positions) > len(pairs.gt) or (are_ids and 0 not in numbers):
        return []
    cause = f"its class 0, {brief(classes.labels()[0])}, has no objects, and a model may lack it"
    if not are_ids:
        raise InputError(f"{unexplained}: {cause}. {remedy}")
    return [
        f"{pred.source}: its category ids may be one below those of {gt.source}: {cause}. {remedy}"
    ]


def _check_order(
    pred: Annotations,
    pairs: ClassPairs,
    positions: Array,
    names: dict[int, str] | None,
    by_gt_list: bool = False,
) -> list[str]:
    """Notice predictions that lie on objects but seldom have their class."""
    # Names that the ground truth lacks have a warning of their own.
    by_name = by_gt_list or names is not None
    placed = int((positions[pairs.pred] >= 0).sum()) if by_name else len(pairs.gt)
    if placed < _TO_DOUBT or (agreed := pairs.agreeing(positions)) > 0.4 * placed:
        return []
    option = "class_names (--class-names)" if by_gt_list else _PRED_NAMES
    return [
        f"{pred.source}: of {placed} objects with a prediction on them, only {agreed} have its "
        f"class, so the two sides may list their classes in different orders. If so, give the "
        f"{'order of the labels' if by_gt_list else 'order of the model'} with {option}."
    ]
