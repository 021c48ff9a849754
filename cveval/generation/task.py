"""The task of generation, which scores two whole sets. Its unit is a batch of features."""

import copy
import itertools
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cveval.base.options import whole
from cveval.base.text import counted
from cveval.errors import InputError, check_choice
from cveval.generation.distances import (
    KID_SUBSET_SIZE,
    KID_SUBSETS,
    frechet_distance,
    kernel_distances,
)
from cveval.generation.features import Features, Statistics, digest, read_features, width
from cveval.generation.neighbours import CONVENTIONS, block_pairs, neighbour_scores
from cveval.generation.result import METRICS, GenerationResult
from cveval.running.runner import Progress
from cveval.running.task import Collector, Paired, Task, Unit


class Batch(NamedTuple):
    """What an evaluator keeps of one update. Either side may be absent."""

    real: Features | None
    fake: Features | None

    @property
    def digest(self) -> int:
        return digest(self.real)


@dataclass(frozen=True)
class GenerationTask(Task):
    """The checked options of generation."""

    is_paired: ClassVar[bool] = False

    subset_size: int | None = None
    neighbours: int | None = None
    convention: str = "prdc"

    @classmethod
    def from_options(cls, **options: Any) -> "GenerationTask":
        check_choice("convention", cls(**options).convention, CONVENTIONS)
        for name, least in ("subset_size", 2), ("neighbours", 1):
            if options.get(name) is not None:
                options[name] = whole(name, options[name], least)
        return cls(**options)

    def pair(self, gt: Any, pred: Any, threads: int) -> Paired:  # type: ignore[override]
        given = {"gt": gt, "pred": pred}
        sides = [None if one is None else read_features(one, name) for name, one in given.items()]
        _check_widths([side for side in sides if side is not None])
        return Paired([Unit("", *sides)])

    def measure(self, unit: Unit, threads: int, stop: threading.Event | None) -> Batch:
        return Batch(copy.deepcopy(unit.gt), copy.deepcopy(unit.pred))

    def split(self, part: Batch) -> list[Batch]:
        counts = {len(s) if isinstance(s, np.ndarray) else -1 for s in part if s is not None}
        if len(counts) != 1 or -1 in counts:
            raise InputError(
                "image_ids names the rows of features of one side, or of two that are equally "
                "long. Give each side in an update of its own."
            )
        return [
            Batch(*(side[at : at + 1] if isinstance(side, np.ndarray) else None for side in part))
            for at in range(counts.pop())
        ]

    def collector(self) -> Collector:
        return _SetCollector(self)

    def score_sets(
        self, real: Features, fake: Features, threads: int, progress: Progress = None
    ) -> GenerationResult:
        """Score both sets whole. Of statistics, only FID is defined."""
        _check_widths([real, fake])
        counts = [None if isinstance(side, Statistics) else len(side) for side in (real, fake)]
        for kind, count in zip(("real", "generated"), counts, strict=True):
            if count is not None and count < 2:
                raise InputError(
                    f"The {kind} set has {counted(count, 'image')}, but a covariance needs 2 or "
                    "more. Give a row of features for each image."
                )
        convention = CONVENTIONS[self.convention]
        convention = convention._replace(neighbours=self.neighbours or convention.neighbours)
        summary, size = dict.fromkeys(METRICS, math.nan), None
        if isinstance(real, np.ndarray) and isinstance(fake, np.ndarray):
            least = min(len(real), len(fake))
            size = self.subset_size or min(least, KID_SUBSET_SIZE)
            if size > least:
                raise InputError(
                    f"subset_size (--subset-size) is {size:,}, but the smaller set has {least:,} "
                    "images. Lower it, or leave it out."
                )
            has_neighbours, steps = least > convention.neighbours, itertools.count(1)
            total = KID_SUBSETS + (block_pairs(real, fake) if has_neighbours else 0)

            def advance() -> None:
                if progress is not None:
                    progress(next(steps), total)

            distances = kernel_distances(real, fake, size, advance)
            summary |= {"KID": float(distances.mean()), "KID_std": float(distances.std())}
            if has_neighbours:
                summary |= neighbour_scores(real, fake, convention, threads, advance)
        return GenerationResult(
            summary=summary | {"FID": frechet_distance(real, fake)},
            per_class={},
            settings={
                "convention": self.convention,
                "neighbours": convention.neighbours,
                "subset_size": size,
            },
            real_images=counts[0],
            fake_images=counts[1],
            features=width(real),
            _digests=np.full((1, 2), digest(real), np.uint64),
        )


class _SetCollector(Collector):
    """Joins the batches into two sets. The result keeps none of them."""

    task: GenerationTask

    def result(self, warnings: Sequence[str]) -> GenerationResult:
        real = _joined([part.real for part in self.parts], "real features (gt)")
        fake = _joined([part.fake for part in self.parts], "generated features (pred)")
        return replace(self.task.score_sets(real, fake, self.threads), warnings=tuple(warnings))


def _joined(batches: list[Features | None], name: str) -> Features:
    given = [batch for batch in batches if batch is not None]
    if not given:
        raise InputError(f"There are no {name} yet. Give some to update.")
    _check_widths(given)
    if not any(isinstance(batch, Statistics) for batch in given):
        return np.concatenate(given)
    # Every rank may have been given the same file.
    if len(set(map(digest, given))) > 1:
        raise InputError(
            f"Statistics stand for a whole set, so they cannot be joined with other {name}. "
            "Give only the statistics, or only features."
        )
    return given[0]


def _check_widths(sets: list[Features]) -> None:
    if len(widths := list(dict.fromkeys(map(width, sets)))) > 1:
        raise InputError(
            f"Some images have {widths[0]:,} features and others have {widths[1]:,}. Take all "
            "from one layer of one network, with a row for each image."
        )
