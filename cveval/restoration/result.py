"""The result of `evaluate_restoration`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.metrics import ERROR, SCORE, Metric
from cveval.base.text import counted
from cveval.drawing.explorer import Explorer
from cveval.restoration.conventions import CONVENTIONS
from cveval.results.result import Rescorer, Result
from cveval.results.tables import Columns, Table, as_columns, class_rows
from cveval.running.task import UnitInfo

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart

_PICTURES = 12


def mean_scores(scores: Mapping[str, Array], chosen: Array) -> dict[str, float]:
    """Average each metric over some images."""
    return {k: float(v[chosen].mean()) if len(chosen) else math.nan for k, v in scores.items()}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RestorationResult(Result):
    """`summary` has the means over the images, and `per_image` their own scores.

    Attributes
    ----------
    conventions
        Empty without `all_conventions`. For all channels and for luma, with and without the crop:
        the mean "PSNR", the "PSNR_pooled" of all pixels together, and each convention's mean SSIM.
    """

    task = "restore"
    _METRICS: ClassVar[Mapping[str, Metric]] = {
        "PSNR": Metric("higher", (-math.inf, math.inf), "dB"),
        "SSIM": Metric("higher", (-1.0, 1.0)),
        "MAE": ERROR,
        "MSE": ERROR,
        "MS_SSIM": SCORE,
    }
    _OF_MODEL = frozenset({"layout", "missing"})

    conventions: dict[str, dict[str, float]]
    _images: list[UnitInfo]
    _scores: dict[str, Array]
    # The numbers of channels that the images have.
    _channels: list[int]

    def _has_units(self) -> bool:
        return True

    @cached_property
    def _units(self) -> Catalog:
        return Catalog([image.name for image in self._images])

    def _rescorer(self) -> Rescorer:
        return lambda chosen: (mean_scores(self._scores, chosen), {})

    def _unit_scores(self) -> dict[str, Array]:
        return self._scores

    def _title(self) -> str:
        name, crop = self.settings["convention"], self.settings["crop_border"]
        words = {1: "grey", 3: "luma (Y)" if self.settings["luma"] else "RGB"}
        kinds = " and ".join(words.get(count, f"{count} bands") for count in self._channels)
        facts = [counted(len(self._images), "image"), kinds]
        facts += [f"{counted(crop, 'pixel')} cropped from each side"] if crop else []
        return (
            f"Restoration: {', '.join(filter(None, facts))}; "
            f"SSIM by {name} ({CONVENTIONS[name].title})"
        )

    def _details(self) -> dict[str, object]:
        conventions = {"conventions": self.conventions} if self.conventions else {}
        return {"per_image": self.per_image, **conventions}

    def _tables(self) -> list[Table]:
        header, *rows = class_rows(self.conventions)
        table = Table("PSNR, and SSIM by convention", [["scored on", *header[1:]], *rows])
        return ([table] if rows else []) + self._worst_tables()

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        makers = super()._table_makers()
        if self.conventions:
            makers["conventions"] = lambda: as_columns("scored_on", self.conventions)
        return makers

    def _brief(self) -> tuple[str, list[str], list[Table]]:
        heading, lines, tables = super()._brief()
        return heading, [*lines, *self._notes()], tables + self._tables()

    def _notes(self) -> tuple[str, ...]:
        psnr = self._scores["PSNR"]
        others = psnr[np.isfinite(psnr)]
        if len(others) in (0, len(psnr)):
            return ()
        return (
            f"The mean PSNR is infinite, since the prediction equals the ground truth in "
            f"{len(psnr) - len(others):,} of {len(psnr):,} images. The mean of the others is "
            f"{others.mean():.4f} dB.",
        )

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.drawing.charts import ranked_chart

        charts, names = super()._charts(), self._units.labels()
        for key in "PSNR", "SSIM":
            values = dict(zip(names, self._scores[key].tolist(), strict=True))
            charts[key.lower()] = ranked_chart(values, None, key, self._metric(key), "image")
        return charts

    def _explorer(self) -> Explorer:
        from cveval.restoration.explorer import draw

        explorer = super()._explorer()._replace(drawn=_PICTURES)
        return explorer._replace(draw=lambda at, _: draw(self._images[at], self.settings))
