"""From the options of a `DetectionEvaluator` to its `Scheme`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from cveval.annotations.align import class_positions
from cveval.annotations.columns import Annotations, Catalog, Id
from cveval.annotations.selection import LVIS_LISTS, federate, narrow, select_image_set
from cveval.detection.checks import check_annotation_ids, check_boxes
from cveval.detection.prepare import check_federated, complete
from cveval.detection.protocols import Protocol, build_protocol
from cveval.detection.streaming.shards import Scheme
from cveval.errors import InputError, brief, some
from cveval.io.formats.read import Given, Reading, read_gt
from cveval.streaming.identity import image_id


def build_scheme(
    gt: Given | None, *, protocol: str | None, classes: Iterable[Id] | None, **options: Any
) -> Scheme:
    """Check the options, and read the ground truth if there is one."""
    reading, rules = Reading.from_options(**options)
    truth = None if gt is None else read_gt(gt, reading)
    name = protocol or ("coco" if truth is None else truth.protocol)
    chosen = build_protocol(name, reading.iou_type, **rules)
    if truth is not None:
        truth = _checked_truth(truth, chosen, reading)
        known, source = truth.classes, truth.source
    else:
        for option in ("gt_format", "images", "image_set"):
            if getattr(reading, option) is not None:
                raise InputError(f"{option} says how gt is read, but there is no gt. Leave it out.")
        if chosen.federated:
            raise InputError(
                "The LVIS protocol needs the lists of checked categories that only LVIS JSON has. "
                "Build the evaluator on that file: DetectionEvaluator(gt)."
            )
        names, source = reading.class_names, "class_names"
        known = None if names is None else Catalog(list(names), list(names.values()))  # type: ignore[assignment]
    gt_boxes, pred_boxes = reading.box_formats
    return Scheme(
        protocol=chosen,
        box_formats=(gt_boxes or "xyxy", pred_boxes or "xyxy"),
        known=known,
        pred_classes=_pred_classes(known, reading.pred_names, source),
        chosen=None if classes is None else _chosen_ids(known, classes, source),
        truth=truth,
    )


def _checked_truth(gt: Annotations, protocol: Protocol, reading: Reading) -> Annotations:
    """The ground truth with all its checks done, and without what no score depends on."""
    check_federated(gt, protocol)
    if reading.image_set is not None:
        gt, _ = select_image_set(gt, gt, reading.image_set)
    gt = complete(gt, protocol, reading.threads)
    warnings = gt.warnings + check_annotation_ids(gt, protocol) + check_boxes(gt, protocol)
    if protocol.federated:
        # For its checks of the lists, which must not fail in the middle of an epoch.
        federate(gt, replace(gt, score=gt.area), 1)

    def lean(catalog: Catalog, keys: Iterable[str]) -> Catalog:
        entries = catalog.entries if protocol.federated else None
        return replace(catalog, entries=entries and [{k: e.get(k) for k in keys} for e in entries])

    return replace(
        gt,
        images=lean(gt.images, LVIS_LISTS),
        classes=lean(gt.classes, ["frequency"]),
        masks=gt.masks if protocol.iou_type in ("segm", "boundary") else None,
        keypoints=gt.keypoints if protocol.iou_type == "keypoints" else None,
        corners=gt.corners if protocol.voc_rules else None,
        ids=None,
        warnings=warnings,
    )


def _pred_classes(
    known: Catalog | None, names: dict[int, str] | None, source: str
) -> dict[int, int] | None:
    """Where each label of the model is among the known classes, unless the labels are their ids."""
    if names is None:
        if known is None or all(isinstance(value, int) for value in known.ids):
            return None
        if all(str(value).isdecimal() for value in known.ids):
            return {int(value): at for at, value in enumerate(known.ids)}
        raise InputError(
            f"{source} names its classes ({some(known.labels(), 3)}), and nothing says which label "
            "is which. List the model's class names, in its order, with pred_names."
        )
    if known is None:
        raise InputError(
            "pred_names joins the model's classes to the truth's by name, so those need names too. "
            "Give class_names as well, or instead if both sides number their classes alike."
        )
    texts: list[Any] = list(names.values())
    found = class_positions(known, Catalog(texts, texts))[0].tolist()
    if max(found) < 0:
        raise InputError(
            f"pred_names has none of the classes of {source}: {some(known.labels())}. Check the "
            "spelling."
        )
    return {label: at for label, at in zip(names, found, strict=True) if at >= 0}


def _chosen_ids(known: Catalog | None, classes: Any, source: str) -> list[Id]:
    if known is not None:
        return narrow(known, classes, "classes", source)[0].ids
    is_list = isinstance(classes, Iterable) and not isinstance(classes, str)
    ids = {image_id(value, "A member of classes") for value in (classes if is_list else [classes])}
    if not ids or not all(isinstance(value, int) for value in ids):
        raise InputError(
            f"classes is {brief(classes)}, but must list labels. To choose by name, give "
            "class_names too."
        )
    return sorted(ids)
