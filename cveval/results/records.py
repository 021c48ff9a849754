"""What a result keeps of its intervals and its slices."""

from typing import NamedTuple

from cveval.base.aliases import Array


class Intervals(NamedTuple):
    """The (low, high) ends of bootstrap intervals, by metric, and how they were drawn."""

    summary: dict[str, tuple[float, float]]
    per_class: dict[str, dict[str, tuple[float, float]]]
    confidence: float
    resamples: int
    seed: int
    # What was drawn.
    unit: str = "image"

    def describe(self) -> str:
        return (
            f"{100 * self.confidence:g}% intervals from {self.resamples:,} resamples of the "
            f"{self.unit}s, seed {self.seed}"
        )


class SliceScores(NamedTuple):
    """What a result keeps of one group of its units, whose indices are in `images`."""

    images: Array
    summary: dict[str, float]
    intervals: Intervals | None
