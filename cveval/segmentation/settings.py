"""The checked options of a mask evaluation: a small value that can go to another process."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from cveval.base.aliases import PathLike
from cveval.base.limits import CLASSES
from cveval.base.options import number, whole
from cveval.errors import InputError, brief, check_choice
from cveval.io.images.palette import Palette, read_palette
from cveval.io.lists import read_class_names, read_label_map
from cveval.segmentation.labels import presets

LabelMap = tuple[tuple[int, int], ...]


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
    empty_score: float | None = None
    instances: bool = False
    panoptic: bool = False

    @property
    def zero_is_a_thing(self) -> bool:
        """Whether class 0 is a class like any other, and not the background."""
        return self.reduce_zero_label or self.preset in ("cityscapes", "ade20k")

    def describe(self) -> dict[str, object]:
        """The options as a result shows them."""
        shown = ("ignore_index", "reduce_zero_label", "preset", "threshold", "resize")
        colours = self.palette.colours if self.palette else ()
        return {name: getattr(self, name) for name in shown} | {
            "label_map": dict(self.label_map) or None,
            "pred_label_map": dict(self.pred_label_map) or None,
            "palette": [list(colour.to_bytes(3, "little")) for colour in colours] or None,
            "empty_score": self.empty_score,
        }


def mask_settings(
    *,
    num_classes: int | None = None,
    class_names: PathLike | Iterable[str] | Mapping[int, str] | None = None,
    ignore_index: int | None = 255,
    reduce_zero_label: bool = False,
    label_map: PathLike | Mapping[int, int] | None = None,
    pred_label_map: PathLike | Mapping[int, int] | None = None,
    palette: PathLike | Iterable[Sequence[int]] | None = None,
    preset: str | None = None,
    threshold: float | None = None,
    resize: bool = False,
    empty_score: float | None = None,
) -> MaskSettings:
    """Check the options, and read the files that they name."""
    num_classes = None if num_classes is None else whole("num_classes", num_classes, 1)
    ignore_index = None if ignore_index is None else _void(ignore_index)
    CLASSES.check(num_classes or 0, "num_classes")
    names = {} if class_names is None else read_class_names(class_names)
    threshold = checked_threshold(threshold)
    if threshold is not None:
        others = {
            "palette": palette is not None,
            "preset": preset is not None,
            "label_map": label_map is not None or pred_label_map is not None,
            "reduce_zero_label": reduce_zero_label,
            "a num_classes other than 2": num_classes not in (None, 2),
            "ignore_index": ignore_index not in (None, 255),
        }
        if clash := [name for name, is_given in others.items() if is_given]:
            raise InputError(
                f"threshold makes two classes and no void, so it cannot go with {clash[0]}."
            )
        num_classes, ignore_index = 2, None
        names = names or {0: "background", 1: "foreground"}
    colours = None if palette is None else read_palette(palette, ignore_index)
    if preset is not None:
        check_choice("preset", preset, presets.CLASS_NAMES)
        names = names or dict(enumerate(presets.CLASS_NAMES[preset]))
        if preset == "voc" and colours is None:
            labels = (*range(len(presets.CLASS_NAMES["voc"])), 255)
            colours = replace(read_palette(map(presets.voc_colour, labels), None), labels=labels)
    where = os.fspath(class_names) if isinstance(class_names, str | os.PathLike) else "class_names"
    stated = _stated_labels(
        num_classes, names, ignore_index, where if class_names is not None else f"preset {preset}"
    )
    if colours and not names and not reduce_zero_label and label_map is None:
        names = {n: name for n, name in zip(colours.labels, colours.names, strict=True) if name}
    settings = MaskSettings(
        labels=stated,
        class_names=tuple(names.items()),
        ignore_index=ignore_index,
        reduce_zero_label=bool(reduce_zero_label),
        label_map=_label_map(label_map, "label_map"),
        pred_label_map=_label_map(pred_label_map, "pred_label_map"),
        palette=colours,
        preset=preset,
        threshold=threshold,
        resize=bool(resize),
        empty_score=checked_empty_score(empty_score),
    )
    if settings.zero_is_a_thing and (ignore_index is None or ignore_index in (stated or (0,))):
        raise InputError(
            f"{'reduce_zero_label' if reduce_zero_label else f'preset {preset}'} turns some labels "
            f"into void, so ignore_index must be a value that is no class, not {ignore_index}."
        )
    return settings


def checked_threshold(threshold: object) -> float | None:
    """The value of a `threshold=` option."""
    return None if threshold is None else number("threshold", threshold)


def checked_empty_score(score: object) -> float | None:
    """The value of an `empty_score=` option: None if such masks have no score."""
    return None if score is None or score != score else number("empty_score", score, 0, 1)


def _void(value: object) -> int:
    if not (isinstance(value, Integral) and -(2**63) <= int(value) < 2**63):
        raise InputError(f"ignore_index is {brief(value)}, but must be a whole number.")
    return int(value)


def _label_map(source: PathLike | Mapping[int, int] | None, option: str) -> LabelMap:
    return () if source is None else tuple(sorted(read_label_map(source, option).items()))


def _stated_labels(
    num_classes: int | None, names: dict[int, str], ignore_index: int | None, where: str
) -> Sequence[int] | None:
    if num_classes is None:
        # A name for void, apart from the others, makes no class.
        return tuple(n for n in names if n != ignore_index or 0 <= n < len(names)) or None
    if names and names.keys() - {ignore_index} != set(range(num_classes)) - {ignore_index}:
        raise InputError(
            f"{where} has {len(names)} names, for labels {min(names)} to {max(names)}, but there "
            f"are {num_classes} classes. Give one name for each, the background included."
        )
    return range(num_classes)
