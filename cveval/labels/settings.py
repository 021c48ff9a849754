"""The checked options of a mask evaluation: a small value that can go to another process."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import get_args

from cveval.base.aliases import PathLike
from cveval.base.limits import CLASSES
from cveval.base.options import Extent, listed, number, whole
from cveval.errors import InputError, brief, check_choice
from cveval.images.palette import Palette, read_palette
from cveval.io.lists import read_class_names, read_label_map
from cveval.labels import presets
from cveval.labels.regions import Regions, nnunet_labels, read_regions

LabelMap = tuple[tuple[int, int], ...]


class _Usual(int):
    """A default that can be told from the same number given by the caller."""


USUAL_VOID = _Usual(255)
_VOID_NAMES = ("void", "ignore", "ignored", "ignore_index", "unlabeled", "unlabelled", "nodata")


@dataclass(frozen=True)
class MaskSettings:
    """What `evaluate_masks` documents, with every file read and the preset applied.

    `labels` is the classes that the options state, or None if they are to be inferred.
    `instances` says that each value, and each colour, is an object. `panoptic` adds that a
    palette image is read by its colours.
    """

    labels: Sequence[int] | None = None
    class_names: tuple[tuple[int, str], ...] = ()
    ignore_index: int | None = 255
    reduce_zero_label: bool = False
    label_map: LabelMap = ()
    pred_label_map: LabelMap = ()
    palette: Palette | None = None
    preset: str | None = None
    threshold: float | None = None
    resize: bool = False
    # What is scored of two files that lie on one lattice but cover different extents.
    extent: Extent | None = None
    empty_score: float | None = None
    instances: bool = False
    panoptic: bool = False
    # Stored values that are void, beside the label `ignore_index`. A threshold has only these.
    stored_voids: tuple[int, ...] = ()
    # Whether a file's own nodata value is void.
    reads_nodata: bool = True
    exclude_background: bool = False
    regions: Regions = ()
    instance_weighted: bool = False
    # Set if objects are connected components: along how many axes at most neighbours differ.
    connectivity: int | None = None
    soft: bool = False
    # Whether each plane of an image is a class. If None, the stated classes and the pixels decide.
    multilabel: bool | None = None
    # Whether `ignore_index` is 255 only because the caller named no void.
    void_is_default: bool = False
    # The toolkit whose mean Dice is the headline, and whether that mean has class 0.
    protocol: str | None = None
    protocol_has_background: bool = False

    @property
    def zero_is_a_thing(self) -> bool:
        """Whether class 0 is a class like any other, and not the background."""
        return self.reduce_zero_label or self.preset in ("cityscapes", "ade20k")

    @property
    def voids(self) -> tuple[int, ...]:
        """Every void value."""
        return (*(() if self.ignore_index is None else (self.ignore_index,)), *self.stored_voids)

    @property
    def categories(self) -> Regions:
        """The groups of classes that a preset scores beside the classes."""
        is_cityscapes = self.preset == "cityscapes" and tuple(self.labels or ()) == (*range(19),)
        return presets.CITYSCAPES_CATEGORIES if is_cityscapes else ()

    def with_classes(self, labels: Sequence[int], names: Mapping[int, str]) -> "MaskSettings":
        """With the classes that the ground truth itself states, which may include 255."""
        stated = replace(self, labels=labels, class_names=tuple(sorted(names.items())))
        if self.void_is_default and 255 in labels:
            return replace(stated, ignore_index=None, void_is_default=False)
        return stated

    def shown_voids(self) -> int | list[int] | None:
        """`ignore_index` as a caller would give it."""
        return list(self.voids) if len(self.voids) > 1 else next(iter(self.voids), None)

    def describe(self) -> dict[str, object]:
        """The options as a result shows them."""
        shown = ("reduce_zero_label", "preset", "threshold", "resize", "extent")
        colours = self.palette.colours if self.palette else ()
        protocol = {"protocol": self.protocol, "include_background": self.protocol_has_background}
        return {
            "ignore_index": self.shown_voids(),
            **{name: getattr(self, name) for name in shown},
            "label_map": dict(self.label_map) or None,
            "pred_label_map": dict(self.pred_label_map) or None,
            "palette": [list(colour.to_bytes(3, "little")) for colour in colours] or None,
            "empty_score": self.empty_score,
            "exclude_background": self.exclude_background,
            "regions": {name: list(labels) for name, labels in self.regions} or None,
            "multilabel": bool(self.multilabel),
            "instance_weighted": self.instance_weighted,
            **(protocol if self.protocol else {}),
        }


def mask_settings(
    *,
    num_classes: int | None = None,
    class_names: PathLike | Iterable[str] | Mapping[int, str] | None = None,
    ignore_index: int | Iterable[int] | None = USUAL_VOID,
    reduce_zero_label: bool = False,
    label_map: PathLike | Mapping[int, int] | None = None,
    pred_label_map: PathLike | Mapping[int, int] | None = None,
    palette: PathLike | Iterable[Sequence[int]] | None = None,
    preset: str | None = None,
    threshold: float | None = None,
    resize: bool = False,
    extent: Extent | None = None,
    empty_score: float | None = None,
    exclude_background: bool = False,
    regions: PathLike | Mapping[str, int | Iterable[int]] | None = None,
    multilabel: bool | None = None,
    instance_weighted: bool = False,
) -> MaskSettings:
    """Check the options, and read the files that they name."""
    num_classes = None if num_classes is None else whole("num_classes", num_classes, 1)
    CLASSES.check(num_classes or 0, "num_classes")
    if extent is not None:
        check_choice("extent", extent, get_args(Extent))
    voids = _checked_voids(ignore_index)
    groups = () if regions is None else read_regions(regions)
    if (listing := nnunet_labels(regions) or nnunet_labels(class_names)) is not None:
        if listing.void is not None and ignore_index is USUAL_VOID:
            voids = (listing.void,)
        if any(len(labels) > 1 for _, labels in listing.regions):
            # Such a file names regions in place of classes.
            groups = groups or listing.regions
            class_names = None if nnunet_labels(class_names) else class_names
    names = {} if class_names is None else read_class_names(class_names)
    if listing is not None:
        names = {label: name for label, name in names.items() if label != listing.void}
    is_default = ignore_index is USUAL_VOID and voids == (255,)
    is_stated = 255 in names or (num_classes or 0) > 255 - bool(reduce_zero_label)
    if is_default and is_stated and names.get(255, "").lower() not in _VOID_NAMES:
        voids, is_default = (), False
    if (reduce_zero_label or preset == "ade20k") and min(names, default=0) == 1:
        # The data set's own table numbers the classes as its files do.
        names = {label - 1: name for label, name in names.items() if label not in voids}
    void, stored_voids = next(iter(voids), None), voids[1:]
    threshold = checked_threshold(threshold)
    if multilabel is None and threshold is not None and (num_classes or len(names)) > 2:
        multilabel = True
    if threshold is not None and not multilabel:
        refuse_options(
            "threshold makes two classes",
            {
                "palette": palette is not None,
                "preset": preset is not None,
                "label_map": label_map is not None or pred_label_map is not None,
                "reduce_zero_label": reduce_zero_label,
                "a num_classes other than 2": num_classes not in (None, 2),
                "regions": bool(groups),
            },
        )
        num_classes, void, stored_voids = 2, None, () if ignore_index is USUAL_VOID else voids
        names = names or {0: "background", 1: "foreground"}
    colours = None if palette is None else read_palette(palette, void)
    is_listed = colours and colours.labels[255:256] == (255,) and colours.labels.count(255) == 1
    if is_default and colours and is_listed and colours.names[255].lower() not in _VOID_NAMES:
        voids, void, is_default = (), None, False
    if preset is not None:
        check_choice("preset", preset, presets.CLASS_NAMES)
        names = names or dict(enumerate(presets.CLASS_NAMES[preset]))
        if preset == "voc" and colours is None:
            labels = (*range(len(presets.CLASS_NAMES["voc"])), 255)
            colours = replace(read_palette(map(presets.voc_colour, labels), None), labels=labels)
    where = os.fspath(class_names) if isinstance(class_names, str | os.PathLike) else "class_names"
    stated = _stated_labels(
        num_classes, names, voids, where if class_names is not None else f"preset {preset}"
    )
    if colours and not names and not reduce_zero_label and label_map is None:
        names = {n: name for n, name in zip(colours.labels, colours.names, strict=True) if name}
    settings = MaskSettings(
        labels=stated,
        class_names=tuple(names.items()),
        ignore_index=void,
        reduce_zero_label=bool(reduce_zero_label),
        label_map=_label_map(label_map, "label_map", voids),
        pred_label_map=_label_map(pred_label_map, "pred_label_map", voids),
        palette=colours,
        preset=preset,
        threshold=threshold,
        resize=bool(resize),
        extent=extent,
        empty_score=checked_empty_score(empty_score),
        stored_voids=stored_voids,
        reads_nodata=ignore_index is not None,
        exclude_background=bool(exclude_background),
        regions=groups,
        instance_weighted=bool(instance_weighted),
        multilabel=None if multilabel is None else bool(multilabel),
        void_is_default=is_default and void is not None,
    )
    _check_together(settings)
    return settings


def refuse_options(reason: str, options: Mapping[str, object]) -> None:
    """Refuse the first of the options that is set."""
    if clash := [name for name, is_given in options.items() if is_given]:
        raise InputError(f"{reason}, so it cannot go with {clash[0]}.")


def class_options(settings: MaskSettings) -> dict[str, object]:
    """For `refuse_options`: those that mean nothing where there are no classes."""
    return {
        "preset": settings.preset,
        "palette": settings.palette,
        "class_names": settings.class_names and settings.threshold is None,
        "num_classes": settings.labels and settings.threshold is None,
        "reduce_zero_label": settings.reduce_zero_label,
        "empty_score": settings.empty_score is not None,
        "exclude_background": settings.exclude_background,
        "regions": settings.regions,
        "multilabel": settings.multilabel,
    }


def plane_clashes(settings: MaskSettings) -> dict[str, object]:
    """For `refuse_options`: those that need one label for each pixel."""
    labels = settings.labels
    return {
        "preset": settings.preset,
        "palette": settings.palette,
        "reduce_zero_label": settings.reduce_zero_label,
        "label_map": settings.label_map or settings.pred_label_map,
        "regions": settings.regions,
        "instances": settings.instances,
        "class names that do not count from 0": labels and max(labels) != len(labels) - 1,
    }


def checked_threshold(threshold: object) -> float | None:
    """The value of a `threshold=` option."""
    return None if threshold is None else number("threshold", threshold)


def checked_empty_score(score: object) -> float | None:
    """The value of an `empty_score=` option: None if such masks have no score."""
    return None if score is None or score != score else number("empty_score", score, 0, 1)


def _check_together(settings: MaskSettings) -> None:
    void, labels = settings.ignore_index, settings.labels
    if settings.multilabel:
        refuse_options("multilabel makes each plane a class", plane_clashes(settings))
    if settings.zero_is_a_thing:
        cause = "reduce_zero_label" if settings.reduce_zero_label else f"preset {settings.preset}"
        void = next((value for value in settings.voids if value in (labels or (0,))), void)
        if void is None or void in (labels or (0,)):
            raise InputError(
                f"{cause} turns some labels into void, so ignore_index must be a value that is no "
                f"class, not {255 if void is None and settings.reads_nodata else void}. Pass "
                "one such as 65535 (--ignore-index)."
            )
        reason = f"{cause} makes 0 a class like any other"
        refuse_options(reason, {"exclude_background": settings.exclude_background})
    if settings.instance_weighted:
        if not settings.categories:
            raise InputError(
                "instance_weighted is Cityscapes' iIoU, so it needs that preset and its 19 classes "
                "(--preset cityscapes)."
            )
        clashes = {"regions": settings.regions, "label_map": settings.label_map}
        refuse_options("instance_weighted reads Cityscapes' own instance ids", clashes)
    for name, members in settings.regions:
        for label in members:
            if label in settings.voids or (labels is not None and label not in labels):
                raise InputError(
                    f"The region {brief(name)} has the label {label}, which is "
                    f"{'void' if label in settings.voids else 'none of the stated classes'}. "
                    "Check regions (--regions) against the classes and ignore_index."
                )


def _checked_voids(given: object) -> tuple[int, ...]:
    """The greatest first, since that is the least likely to be a class."""
    values = [] if given is None else listed(given)
    voids = [int(value) for value in values if isinstance(value, Integral)]
    if len(voids) < len(values) or not all(-(2**63) <= void < 2**63 for void in voids):
        raise InputError(f"ignore_index is {brief(given)}, but must be a whole number, or several.")
    return tuple(sorted(set(voids), reverse=True))


def _label_map(
    source: PathLike | Mapping[int, int] | None, option: str, voids: tuple[int, ...]
) -> LabelMap:
    pairs = {} if source is None else read_label_map(source, option)
    return tuple(sorted((old, voids[0] if new in voids else new) for old, new in pairs.items()))


def _stated_labels(
    num_classes: int | None, names: dict[int, str], voids: tuple[int, ...], where: str
) -> Sequence[int] | None:
    if num_classes is None:
        # A name for void, apart from the others, makes no class.
        return tuple(n for n in names if n not in voids or 0 <= n < len(names)) or None
    if names and names.keys() - set(voids) != set(range(num_classes)) - set(voids):
        raise InputError(
            f"{where} has {len(names)} names, for labels {min(names)} to {max(names)}, but there "
            f"are {num_classes} classes. Give one name for each, the background included."
        )
    return range(num_classes)
