"""The task of restoration, whose unit is a pair of images."""

import math
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import deflate
import numpy as np

from cveval.base.aliases import Array
from cveval.base.digests import of_rows
from cveval.base.missing import check_missing
from cveval.base.options import ImageLayout, number, whole
from cveval.base.text import counted
from cveval.errors import InputError, check_choice, some
from cveval.images.pairing import pair_files
from cveval.io.lists import read_image_set
from cveval.io.paths import check_exists, is_folder
from cveval.restoration.conventions import CONVENTIONS
from cveval.restoration.inputs import EXTENSIONS, is_off_scale, is_path, read_pair, split_images
from cveval.restoration.result import RestorationResult, mean_scores
from cveval.restoration.similarity import (
    LEAST_MS_SSIM_SIDE,
    STRIP_ROWS,
    ImagePair,
    means,
    multiscale_ssim,
    psnr,
)
from cveval.running.task import Paired, Task, Unit, UnitInfo


class ImageScores(NamedTuple):
    """What is kept of one pair."""

    # SSIM, MAE, MSE, and MS-SSIM if it was asked for.
    scores: Array
    # For each of the task's `views`: the samples, the MSE, and the SSIM of each convention.
    views: Array
    channels: int
    is_off_scale: bool
    digest: int


@dataclass(frozen=True)
class RestorationTask(Task):
    """The checked options of restoration."""

    convention: str = "wang"
    luma: bool = False
    crop_border: int = 0
    data_range: float | None = None
    ms_ssim: bool = False
    all_conventions: bool = False
    layout: str | None = None
    image_set: tuple[str, ...] | None = None
    missing: str = "error"
    gt_suffix: str | None = None
    pred_suffix: str | None = None

    @classmethod
    def from_options(cls, **options: Any) -> "RestorationTask":
        task = cls(**options)
        check_choice("convention", task.convention, CONVENTIONS)
        check_missing(task.missing)
        options["crop_border"] = whole("crop_border", task.crop_border, 0)
        if task.layout is not None:
            check_choice("layout", task.layout, get_args(ImageLayout))
        if task.data_range is not None:
            # Beyond these, the squares in SSIM leave the range of float64.
            options["data_range"] = number("data_range", task.data_range, 1e-100, 1e100)
        if task.image_set is not None:
            options["image_set"] = tuple(read_image_set(task.image_set))
        return cls(**options)

    @property
    def views(self) -> list[tuple[bool, int]]:
        """The values of `luma` and `crop_border` that the table of conventions has."""
        crops = sorted({0, self.crop_border}) if self.all_conventions else []
        return [(luma, crop) for luma in (False, True) for crop in crops]

    def pair(self, gt: Any, pred: Any, threads: int) -> Paired:  # type: ignore[override]
        for path in filter(is_path, (gt, pred)):
            check_exists(path)
        folders = [os.fspath(side) for side in (gt, pred) if is_path(side) and is_folder(side)]
        if len(folders) == 2:
            pairs, warnings = pair_files(
                *folders,
                image_set=self.image_set,
                missing=self.missing,
                gt_suffix=self.gt_suffix,
                pred_suffix=self.pred_suffix,
                extensions=EXTENSIONS,
            )
            return Paired([Unit(*pair) for pair in pairs], warnings)
        if folders:
            raise InputError(f"{folders[0]} is a folder, so the other side must be one too.")
        if self.image_set is not None or self.gt_suffix or self.pred_suffix:
            raise InputError("image_set, gt_suffix and pred_suffix choose files from two folders.")
        first, second = split_images(gt, "gt", self.layout), split_images(pred, "pred", self.layout)
        if len(first) != len(second):
            raise InputError(
                f"The ground truth has {counted(len(first), 'image')}, and the predictions have "
                f"{len(second):,}. Give one prediction for each."
            )
        names = [one if isinstance(one, str) else str(at) for at, one in enumerate(first)]
        if len(set(names)) < len(names):
            names = [f"{name} ({at})" for at, name in enumerate(names)]
        # Exact `str`, since a name must not carry the content of an open file.
        return Paired(list(map(Unit, map(str, names), first, second)))

    def measure(self, unit: Unit, threads: int, stop: threading.Event | None) -> ImageScores:
        stored = read_pair(unit, self.data_range, self.layout)
        pair = stored.view(self.luma, self.crop_border)
        self._check_size(unit.gt if isinstance(unit.gt, str) else f"Image {unit.name}", pair)
        found = means(pair, CONVENTIONS[self.convention], threads, stop)
        scores = [found.ssim.mean(), found.absolute.mean(), found.squared.mean()]
        if self.ms_ssim:
            scores.append(multiscale_ssim(pair, self.convention, threads, stop))
        views = [_by_convention(stored.view(*view), threads, stop) for view in self.views]
        facts = stored.gt.shape[2], is_off_scale(stored), _digest(stored.gt)
        return ImageScores(np.array(scores), np.array(views), *facts)

    def _check_size(self, name: str, pair: ImagePair) -> None:
        height, width, channels = pair.gt.shape
        if self.luma and channels not in (1, 3):
            raise InputError(f"{name} has {channels} channels, but luma (--luma) needs RGB.")
        least = LEAST_MS_SSIM_SIDE if self.ms_ssim else CONVENTIONS[self.convention].window
        if min(height, width) < least or not channels:
            cropped = f" after crop_border={self.crop_border}" if self.crop_border else ""
            raise InputError(
                f"{name} is {width} x {height}{cropped}, but {'MS-' if self.ms_ssim else ''}SSIM "
                f"needs {least} pixels on each side. Leave this image out"
                f"{', or do without ms_ssim (--ms-ssim)' if self.ms_ssim else ''}."
            )

    def id_of(self, unit: UnitInfo) -> str | None:
        return unit.name if unit.gt_path else None

    def score(self, units: Sequence[UnitInfo], parts: Sequence[ImageScores]) -> RestorationResult:
        keys = ["SSIM", "MAE", "MSE", *(["MS_SSIM"] if self.ms_ssim else [])]
        rows = np.array([part.scores for part in parts]).reshape(-1, len(keys))
        scores = dict(zip(keys, rows.T.copy(), strict=True))
        scores = {"PSNR": psnr(scores["MSE"])} | scores
        warnings = [] if parts else ["There are no images, so every metric is undefined."]
        if odd := [unit.name for unit, part in zip(units, parts, strict=True) if part.is_off_scale]:
            warnings.append(
                f"The values of {counted(len(odd), 'image')} are far from a data_range of "
                f"{self.data_range:g}: {some(odd)}. Check that both sides are on that scale."
            )
        shown = "convention", "luma", "crop_border", "data_range", "layout", "missing"
        return RestorationResult(
            summary=mean_scores(scores, np.arange(len(parts))),
            per_class={},
            settings={name: getattr(self, name) for name in shown},
            warnings=tuple(warnings),
            conventions=self._conventions(parts) if parts else {},
            _images=list(units),
            _scores=scores,
            _channels=sorted({part.channels for part in parts}),
            _digests=np.array([(part.digest,) * 2 for part in parts], np.uint64).reshape(-1, 2),
        )

    def _conventions(self, parts: Sequence[ImageScores]) -> dict[str, dict[str, float]]:
        rows = {}
        for at, (luma, crop) in enumerate(self.views):
            samples, squared, *ssim = np.array([part.views[at] for part in parts]).T
            name = ("luma" if luma else "all channels") + (f", crop {crop}" if crop else "")
            rows[name] = {
                "PSNR": float(psnr(squared).mean()),
                "PSNR_pooled": float(psnr(np.average(squared, weights=samples))),
                **{key: float(own.mean()) for key, own in zip(CONVENTIONS, ssim, strict=True)},
            }
        return rows


def _by_convention(pair: ImagePair, threads: int, stop: threading.Event | None) -> list[float]:
    """Give a row of `ImageScores.views`. A window that does not fit has no SSIM."""
    side = min(pair.gt.shape[:2])
    found = [
        means(pair, c, threads, stop) if side >= c.window else None for c in CONVENTIONS.values()
    ]
    squared = next(one.squared.mean() for one in found if one)
    samples = math.prod(pair.gt.shape[:2]) * pair.channels
    return [samples, squared, *(one.ssim.mean() if one else math.nan for one in found)]


def _digest(image: Array) -> int:
    """Digest the samples, whatever their order in memory."""
    checksum, native = 0, image.dtype.newbyteorder("=")
    for top in range(0, len(image), STRIP_ROWS):
        rows = np.ascontiguousarray(image[top : top + STRIP_ROWS], native)
        checksum = deflate.crc32(rows.view(np.uint8), checksum)
    return int(of_rows(*np.array([[checksum, *image.shape]]).T)[0])
