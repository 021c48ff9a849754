"""The folders of anomaly detection, such as those of MVTec AD, MVTec LOCO and VisA."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from cveval.annotations.names import without_extension
from cveval.base.aliases import Array
from cveval.base.options import Missing
from cveval.errors import InputError
from cveval.images.open import EXTENSIONS
from cveval.images.pairing import CHOOSE_SUFFIX, FilePair, only_file, pair_listed
from cveval.io.folders import list_files
from cveval.io.pair_names import pair_names
from cveval.io.paths import absolute
from cveval.labels.decode import open_labels, to_labels
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings

_Files: TypeAlias = dict[str, list[str]]
_MASKS = re.compile(r"(?:^|(?<=/))(?:ground_truth|Masks)/")
_IMAGES = re.compile(r"(?:^|(?<=/))(?:test|Images)/")
# A folder, or the first word of a file's name, that says that an image has no anomaly.
_GOOD = re.compile(
    r"(?i)(?:^|/)(?:good|normal|ok|nominal|(?:defect|anomaly)[-_]?free)(?:/|[-_ ]?\d[^/]*$)"
)
_VISA_MASK = re.compile(r"Masks[/\\]Anomaly[/\\][^/\\]+$")


class SoftPair(NamedTuple):
    """A pair of files. A good image has no `gt`, and that of `is_folder` is a folder of masks."""

    name: str
    gt: str | None
    pred: str | None
    is_folder: bool = False
    # That of a good image, if it is not that of its map.
    shape: tuple[int, ...] | None = None

    def opened(self, settings: MaskSettings) -> MaskPair:
        """Give the pair with one ground truth: empty, or the union of the folder's masks."""
        if self.gt is None:
            assert self.pred is not None
            pred = open_labels(self.pred, self.name, settings)
            return MaskPair(self.name, np.zeros(self.shape or pred.shape, np.uint8), pred)
        if not self.is_folder:
            return MaskPair(self.name, self.gt, self.pred)
        paths = sorted(map(only_file, list_files(self.gt, EXTENSIONS).values()))
        images = [open_labels(path, path, settings) for path in paths]
        if len({image.shape for image in images}) != 1:
            raise InputError(f"{self.gt}: the masks of one image must all have one size.")
        masks = [to_labels(image.read(), image, settings) for image in images]
        return MaskPair(self.name, np.max(masks, axis=0), self.pred)


def soft_pairs(
    gt: str,
    pred: str,
    image_set: Sequence[str] | None,
    missing: Missing,
    gt_suffix: str | None,
    pred_suffix: str | None,
) -> tuple[list[SoftPair], list[str]]:
    """Pair two folders as `pair_files` does, and add the good images, which have no masks."""
    masks, maps = list_files(gt, EXTENSIONS), list_files(pred, EXTENSIONS)
    if any(map(_MASKS.search, masks)) and not any(map(_MASKS.search, maps)):
        masks = _without(_MASKS, {name: own for name, own in masks.items() if _MASKS.search(name)})
    if any(map(_IMAGES.search, maps)) and not any(map(_IMAGES.search, masks)):
        # The good images of other splits, such as train/good, are not scored.
        maps = {n: own for n, own in maps.items() if _IMAGES.search(n) or not _GOOD.search(n)}
        maps = _without(_IMAGES, maps)
    good: _Files = {}
    if not any(map(_GOOD.search, masks)):
        good = {name: maps.pop(name) for name in sorted(maps) if _GOOD.search(name)}
    if are_folders := gt_suffix is None and _are_folders_of_masks(masks, maps):
        masks = {name.rpartition("/")[0]: [os.path.dirname(own[0])] for name, own in masks.items()}
    if good and pred_suffix is None:
        where = gt, pred
        names = [n.removesuffix(gt_suffix or "") for n in masks if n.endswith(gt_suffix or "")]
        suffix = pair_names(names, maps, where, remedy=CHOOSE_SUFFIX).pred.suffix
    else:
        suffix = without_extension(pred_suffix or "", EXTENSIONS)
    good = {name.removesuffix(suffix): own for name, own in good.items() if name.endswith(suffix)}
    if image_set is not None:
        ends = {line: _ending(without_extension(line, EXTENSIONS), good) for line in image_set}
        good = {name: good[name] for name in ends.values() if name}
        image_set = [line for line, name in ends.items() if not name]
    pairs: list[FilePair] = []
    warnings: list[str] = []
    if image_set is None or image_set or not good:
        pairs, warnings = pair_listed(
            (gt, masks), (pred, maps), image_set, missing, gt_suffix, pred_suffix
        )
    units = [SoftPair(*pair, are_folders) for pair in pairs]
    units += [SoftPair(name, None, only_file(paths)) for name, paths in good.items()]
    return sorted(units, key=lambda unit: unit.name) if good else units, warnings


def with_good_sizes(pairs: list[SoftPair], settings: MaskSettings) -> list[SoftPair]:
    """Give good images the size of the masks, so that they weigh no less than resized maps."""
    if all(pair.gt for pair in pairs) or not any(pair.gt for pair in pairs):
        return pairs
    masks = (pair.opened(settings).gt for pair in pairs if pair.gt)
    shapes = {open_labels(cast("str | Array", mask), "", settings).shape for mask in masks}
    if len(shapes) > 1:
        raise InputError(
            "The masks have several sizes, so resize cannot tell that of a good image. Score one "
            "category at a time, or save each map at the size of its image."
        )
    return [pair._replace(shape=min(shapes)) for pair in pairs]


def numbers_its_defects(pairs: Sequence[SoftPair]) -> bool:
    """Whether these are VisA's own masks, in which each kind of defect is a small number."""
    paths = [pair.gt for pair in pairs if pair.gt]
    return bool(paths) and all(_VISA_MASK.search(absolute(path)) for path in paths)


def _without(folder: re.Pattern[str], files: _Files) -> _Files:
    shortened: _Files = {}
    for name, paths in files.items():
        shortened.setdefault(folder.sub("", name, count=1), []).extend(paths)
    return shortened


def _are_folders_of_masks(masks: _Files, maps: _Files) -> bool:
    """Whether masks are numbered inside folders that have the names of maps."""
    parts = [name.split("/") for name in masks]
    if not all(len(own) > 1 and own[-1].isdigit() for own in parts):
        return False
    if {"/".join(own[-2:]) for own in parts} & {"/".join(n.split("/")[-2:]) for n in maps}:
        return False
    return bool({own[-2] for own in parts} & {name.rpartition("/")[2] for name in maps})


def _ending(path: str, names: _Files) -> str:
    """The name that a path ends in, or else nothing."""
    while path and path not in names:
        path = path.partition("/")[2]
    return path
