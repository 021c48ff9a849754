"""Reads either side of a detection task, in whatever format it has."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

from cveval.annotations.boxes import BOX_FORMATS
from cveval.annotations.columns import Annotations
from cveval.base.aliases import PathLike
from cveval.base.options import BoxFormat, ValRules
from cveval.errors import InputError, brief, check_choice, some
from cveval.formats.common.context import ReadContext
from cveval.formats.dispatch import read_loaded, read_path
from cveval.io.paths import file_size, is_file, is_folder, list_folder
from cveval.io.table_files import is_dataset, is_table_of_images
from cveval.io.text import read_text

Given: TypeAlias = PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Names: TypeAlias = PathLike | Iterable[str] | Mapping[int, str]
_JSON_LINES = re.compile(r"(?i)\.(jsonl|ndjson)(\.gz)?$")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reading:
    """The options that say how files are read, checked and with their own files loaded.

    To score several predictions, call `read_gt` once, then `read_pred` and `prepare` for each.
    """

    # The column of `Annotations` that is scored, and that a reader must supply.
    column: str = "boxes"
    threads: int = 1
    gt_format: str | None = None
    pred_format: str | None = None
    # The ground truth's and the predictions'.
    box_formats: tuple[BoxFormat | None, BoxFormat | None] = (None, None)
    class_names: dict[int, str] | None = None
    pred_names: dict[int, str] | None = None
    images: str | None = None
    image_set: list[str] | None = None
    split: str | None = None
    # Likewise the ground truth's and the predictions'.
    angles: tuple[str | None, str | None] = (None, None)
    # The paths of what Open Images has beside its boxes.
    image_labels: str | None = None
    hierarchy: str | None = None
    # Whether the caller says that the data set has no image labels.
    no_image_labels: bool = False
    # As in the protocol, where one was named.
    scale_free: bool = False
    skips_unknown_images: bool = False
    val_rules: ValRules | None = None
    pools_classes: bool = False

    @classmethod
    def from_options(cls, **options: Any) -> tuple["Reading", dict[str, Any]]:
        """Take from the options of `evaluate_detections` those of reading; return the rest too."""
        keys = ("column", "threads", "gt_format", "pred_format", "split")
        own = {key: value for key in keys if (value := options.pop(key, None)) is not None}
        if isinstance(labels := options.get("image_labels"), str) and labels.lower() == "none":
            own["no_image_labels"], options["image_labels"] = True, None
        for key in ("images", "image_labels", "hierarchy"):
            if (path := options.pop(key, None)) is not None:
                if not isinstance(path, str | os.PathLike):
                    raise InputError(f"{key} is {brief(path)}, but must be a path.")
                own[key] = os.fspath(path)
        if (box_format := options.pop("box_format", None)) is not None:
            own["box_formats"] = _box_formats(box_format)
        for key in ("class_names", "pred_names", "image_set"):
            if (value := options.pop(key, None)) is not None:
                from cveval.io.lists import read_class_names, read_image_set

                own[key] = read_image_set(value) if key == "image_set" else read_class_names(value)
        return cls(**own), options


def read_gt(given: Given, reading: Reading) -> Annotations:
    """Ground truth in any format."""
    # A loaded COCO object, such as torchvision's `dataset.coco`.
    dataset = getattr(given, "dataset", None)
    gt = _read(dataset if isinstance(dataset, Mapping) else given, None, reading)
    if gt.format == "coco" and reading.class_names is not None:
        raise InputError(
            f"{gt.source} names its own categories, so class_names has no effect. To name the "
            "classes of the predictions, use pred_names (--pred-names)."
        )
    if reading.image_labels is not None or reading.hierarchy is not None:
        from cveval.formats.open_images import with_labels

        gt = with_labels(gt, reading.image_labels, reading.hierarchy)
    return gt


def listed_files(given: object) -> list[PathLike] | None:
    """The members of `given`, if it is a list of paths."""
    if not isinstance(given, list | tuple) or not given:
        return None
    return list(given) if all(isinstance(path, str | os.PathLike) for path in given) else None


def read_pred(given: Given | Sequence[PathLike], gt: Annotations, reading: Reading) -> Annotations:
    """Predictions in any format, on their own catalogs. `gt` lends the sizes of its images."""
    files = listed_files(given) or _json_lines(given)
    if files:
        files = [file for file in files if not _is_empty_shard(os.fspath(file))]
        given = given if files else []
    if len(files) > 1:
        from cveval.formats.common.multi_file import join_parts

        parts = [read_pred(file, gt, reading) for file in files]
        subset = reading.image_set is not None or reading.skips_unknown_images
        return join_parts(gt, parts, subset=subset)
    pred = _read(files[0] if files else given, gt, reading)
    # Between two COCO files, only ids that count from 0 leave room for doubt.
    plain = gt.format == "coco" and reading.pred_names is None and gt.classes.ids[:1] != [0]
    if pred.format == "coco" and not plain:
        from cveval.formats.common.assembly import check_units
        from cveval.formats.common.class_numbers import name_predictions

        check_units(gt, pred)
        pred = name_predictions(gt, pred, reading.pred_names, has_category_ids=True)
    if any(reading.box_formats) and not {gt.format, pred.format} & {"text", "csv"}:
        unused = (
            f"box_format has no effect, since the formats {gt.format} and {pred.format} each fix "
            "the meaning of their numbers. It is for plain text and CSV."
        )
        pred = replace(pred, warnings=[*pred.warnings, unused])
    return pred


def _json_lines(given: object) -> list[PathLike]:
    """List a file of JSON Lines, or those of a folder that holds nothing else, as shards."""
    if not isinstance(given, str | os.PathLike):
        return []
    paths = [os.fspath(given)]
    if is_folder(given):
        paths = sorted(entry.path for entry in list_folder(given) if entry.name[0] not in "._")
    return [*paths] if all(map(_JSON_LINES.search, paths)) else []


def _is_empty_shard(path: str) -> bool:
    """A rank that detects nothing writes no line. Plain JSON would have [], and so is damaged."""
    if not (_JSON_LINES.search(path) or re.search(r"(?i)\.[ct]sv(\.gz)?$", path)):
        return False
    return is_file(path) and file_size(path) < 1 << 10 and not read_text(path).strip('" \n')


def _read(given: object, gt: Annotations | None, reading: Reading) -> Annotations:
    """One side: the predictions if there is a `gt`."""
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    context = ReadContext(
        source=("gt" if gt is None else "pred") if path is None else path,
        column=reading.column,
        threads=reading.threads,
        format=reading.gt_format if gt is None else reading.pred_format,
        box_format=reading.box_formats[gt is not None],
        names=reading.class_names if gt is None else reading.pred_names,
        images=reading.images,
        image_set=reading.image_set,
        split=reading.split if gt is None else None,
        angles=reading.angles[gt is not None],
        scale_free=reading.scale_free,
        val_rules=reading.val_rules,
        pools_classes=reading.pools_classes,
        gt=gt,
        listed_images=lambda path: read_gt(path, Reading(threads=reading.threads)).images,
    )
    if isinstance(given, Mapping) and is_dataset(next(iter(given.values()), None)):
        raise InputError(f"{context.source} has the splits {some(given)}. Give one of them.")
    if path is None and is_table_of_images(given):
        from cveval.formats.arrow_boxes import read_held_table

        return read_held_table(given, context)
    return read_loaded(given, context) if path is None else read_path(path, context)


def _box_formats(given: object) -> tuple[BoxFormat, BoxFormat]:
    formats = list(given) if isinstance(given, list | tuple) else [given]
    if len(formats) not in (1, 2):
        raise InputError(f"box_format is {brief(given)}, but must be one format, or one a side.")
    for name in formats:
        check_choice("box_format", name, BOX_FORMATS)
    return cast(BoxFormat, formats[0]), cast(BoxFormat, formats[-1])
