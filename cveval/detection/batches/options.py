"""From the options of a `DetectionEvaluator` to its `EvaluatorSettings`."""

from collections.abc import Sequence
from dataclasses import replace

from cveval.annotations.align import class_positions
from cveval.annotations.columns import COLUMNS, CORRUPT, NOMINAL_SIDE, Annotations, Catalog, Id
from cveval.annotations.selection import narrow, select_image_set
from cveval.base.options import listed
from cveval.detection.batches.shards import EvaluatorSettings
from cveval.detection.evaluate import Job
from cveval.detection.prepare import prepare_gt
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, brief, some
from cveval.running.identity import image_id

_OF_GT_FILES = ("gt_format", "split", "image_labels", "hierarchy")


def settings_on(gt: Annotations | None, job: Job, *, is_whole: bool = False) -> EvaluatorSettings:
    """Check the options, for a ground truth as it was read, or for batches that bring their own.

    `is_whole` is for one batch of all images, whose sides `prepare` will check and select from.
    """
    reading, protocol = job.reading, job.protocol_for(gt)
    if gt is not None:
        if not gt.in_pixels and protocol.scale_free:
            gt = _in_fractions(gt)
        if not gt.in_pixels:
            raise InputError(
                f"{gt.source}: its coordinates are fractions of images whose sizes are unknown. "
                "Give the folder of the images with images."
            )
        if reading.image_set is not None and not is_whole:
            gt, _ = select_image_set(gt, gt, reading.image_set)
        if not is_whole:
            gt = _lean(prepare_gt(gt, protocol, reading.threads), protocol)
        known, source = gt.classes, gt.source
    else:
        for option in (*_OF_GT_FILES, *(() if is_whole else ("images", "image_set"))):
            if getattr(reading, option) is not None:
                raise InputError(f"{option} says how gt is read, but there is no gt. Leave it out.")
        protocol.selection.check(None)
        names, source = reading.class_names, "class_names"
        known = None if names is None else Catalog(list(names), list(names.values()))  # type: ignore[assignment]
    chosen = None if is_whole else job.classes
    gt_boxes, pred_boxes = reading.box_formats
    return EvaluatorSettings(
        protocol=protocol,
        box_formats=(gt_boxes or "xyxy", pred_boxes or "xyxy"),
        known=known,
        pred_classes=_pred_classes(known, reading.pred_names, source),
        chosen=None if chosen is None else _chosen_ids(known, chosen, source),
        gt=gt,
    )


def _in_fractions(gt: Annotations) -> Annotations:
    """The ground truth in the numbers of its file, which those of the batches then have too."""
    boxes, corners = gt.boxes / NOMINAL_SIDE, gt.as_corners() / NOMINAL_SIDE
    return replace(gt, boxes=boxes, corners=corners, area=gt.area / NOMINAL_SIDE**2, in_pixels=True)


def _lean(gt: Annotations, protocol: Protocol) -> Annotations:
    """The ground truth without what no score depends on."""

    def keep(catalog: Catalog, keys: Sequence[str]) -> Catalog:
        entries = catalog.entries if keys else None
        return replace(catalog, entries=entries and [{k: e.get(k) for k in keys} for e in entries])

    selection = protocol.selection
    optional = {"masks", *(name for name in COLUMNS if hasattr(Annotations, name))}
    needed = {protocol.geometry.column, "corners" if protocol.on_corners else None}
    return replace(
        gt,
        images=keep(gt.images, (CORRUPT,) if gt.images.corrupt() else selection.image_keys),
        classes=keep(gt.classes, selection.class_keys),
        **dict.fromkeys(optional - needed),  # type: ignore[arg-type]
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
        # The labels must then be text, which `check_numbered` sees to.
        return None
    if known is None:
        raise InputError(
            "pred_names joins the model's classes to the ground truth's by name, so those need "
            "names too. Give class_names as well, or instead if both sides number them alike."
        )
    texts: list = list(names.values())
    found = class_positions(known, Catalog(texts, texts))[0].tolist()
    if max(found) < 0:
        raise InputError(
            f"pred_names has none of the classes of {source}: {some(known.labels())}. Check the "
            "spelling."
        )
    return {label: at for label, at in zip(names, found, strict=True) if at >= 0}


def _chosen_ids(known: Catalog | None, classes: object, source: str) -> list[Id]:
    if known is not None:
        return narrow(known, classes, "classes", source)[0].ids
    ids = {image_id(value, "A member of classes") for value in listed(classes)}
    if not ids or not all(isinstance(value, int) for value in ids):
        raise InputError(
            f"classes is {brief(classes)}, but must list labels. To choose by name, give "
            "class_names too."
        )
    return sorted(ids)
