"""The result of `evaluate_generation`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from cveval.base.metrics import ERROR, SCORE, Metric, declare
from cveval.base.text import counted
from cveval.errors import InputError
from cveval.results.result import Parts, Result
from cveval.results.tables import Table

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart

METRICS = {
    "FID": ERROR,
    "KID": Metric("lower", (-math.inf, math.inf)),
    "KID_std": Metric(None, (0.0, math.inf)),
    **declare(SCORE, "precision recall"),
    "density": Metric("higher", (0.0, math.inf)),
    "coverage": SCORE,
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GenerationResult(Result):
    """The scores of two whole sets. No image has a score of its own.

    Attributes
    ----------
    real_images, fake_images
        The size of each set, or None where only its statistics were given.
    features
        The length of a row.
    """

    task = "generation"
    _METRICS: ClassVar[Mapping[str, Metric]] = METRICS
    # All of them, so that `compare` gets as far as saying that the sets are not paired.
    _OF_MODEL = frozenset({"convention", "neighbours", "subset_size"})

    real_images: int | None
    fake_images: int | None
    features: int

    def _kept(self) -> Parts:
        raise InputError(
            "The two sets of generation are not paired, so no image has a score of its own, which "
            "slices, intervals and comparisons need. Score each model or group alone."
        )

    def _title(self) -> str:
        sets = (
            f"the statistics of {kind} images" if count is None else counted(count, f"{kind} image")
            for kind, count in (("real", self.real_images), ("generated", self.fake_images))
        )
        title = f"Generation: {' and '.join(sets)}, with {counted(self.features, 'feature')}"
        if None in (self.real_images, self.fake_images):
            return title
        neighbours = counted(self.settings["neighbours"], "neighbour")
        return (
            f"{title}; KID of subsets of {self.settings['subset_size']:,}; {neighbours} by "
            f"{self.settings['convention']}"
        )

    def _details(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in ("real_images", "fake_images", "features")}

    def _notes(self) -> tuple[str, ...]:
        notes = ["Compare only scores from one network's features, and FID at one size of set."]
        if None in (self.real_images, self.fake_images):
            notes.append("Statistics give only FID. The other metrics need both sets of features.")
        elif math.isnan(self.summary["precision"]):
            notes.append(
                "Precision, recall, density and coverage need more images in each set than "
                "neighbours (--neighbours)."
            )
        return tuple(notes)

    def _brief(self) -> tuple[str, list[str], list[Table]]:
        heading, lines, tables = super()._brief()
        return heading, [*lines, *self._notes()], tables

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.drawing.charts import BarChart

        values = {key: self.summary[key] for key in ("precision", "density", "recall", "coverage")}
        note = "Precision and density measure fidelity, and recall and coverage measure diversity."
        return {"neighbours": BarChart("Fidelity and diversity", note, "score", values, top=1)}
