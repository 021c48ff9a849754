"""The result of `evaluate_regression`, and what it keeps of its samples or images."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.metrics import ERROR, OPEN_SCORE, declare
from cveval.errors import some
from cveval.io.samples.names import SampleNames
from cveval.regression.sums import ErrorSums, sums_of_rows
from cveval.results.result import Result
from cveval.results.tables import Columns, rows_by_name

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart
    from cveval.drawing.explorer import Explorer

_MOST_PLOTS = 6
_METRICS = declare(ERROR, "MAE MSE RMSE MAPE") | {"R2": OPEN_SCORE}


@dataclass(frozen=True, eq=False, repr=False)
class Measured:
    """Some samples or images."""

    names: SampleNames
    # The names of the columns, if R2 is the mean of theirs.
    outputs: list[str]

    @property
    def units(self) -> Catalog:
        return self.names.catalog()

    def size(self) -> int:
        """Count the values, valid or not."""
        raise NotImplementedError

    def pooled(self, rows: Array | slice, threads: int = 1) -> ErrorSums:
        """Give groups of sums that cover these rows: one for each output, if there are any."""
        raise NotImplementedError

    def each(self) -> ErrorSums:
        """Give the sums of each row."""
        raise NotImplementedError

    def digests(self, rows: slice) -> Array:
        """Digest the valid ground truth of each row."""
        raise NotImplementedError

    def score(self, chosen: Array) -> Result:
        sums = self.pooled(chosen)
        rows = rows_by_name(self.outputs, sums.metrics()) if self.outputs else {}
        return Result(summary=sums.summary(bool(rows)), per_class=rows, settings={})


@dataclass(frozen=True, eq=False, repr=False)
class Values(Measured):
    """The samples of a table, each array of shape (samples, outputs)."""

    gt: Array
    pred: Array
    valid: Array | None

    def size(self) -> int:
        return self.gt.size

    def pooled(self, rows: Array | slice, threads: int = 1) -> ErrorSums:
        valid = None if self.valid is None else self.valid[rows].T
        return sums_of_rows(self.gt[rows].T, self.pred[rows].T, valid, threads)

    def each(self) -> ErrorSums:
        return sums_of_rows(self.gt, self.pred, self.valid)

    def digests(self, rows: slice) -> Array:
        return digests.of_rows(*self._shown(self.gt, rows).T)

    def content(self, rows: slice) -> tuple[bytes, Array]:
        return self.digests(rows).tobytes(), self._shown(self.pred, rows)

    def columns(self) -> Columns:
        """Give the true value, the predicted one and the signed error, for each output."""
        gt, pred, outputs = self.sides()
        endings = [f"_{name}" for name in outputs] if len(outputs) > 1 else [""]
        return {
            key + ending: values[:, at]
            for key, values in {"true": gt, "predicted": pred, "error": pred - gt}.items()
            for at, ending in enumerate(endings)
        }

    def sides(self) -> tuple[Array, Array, list[str]]:
        """Give both sides, with NaN where a value is masked out, and the name of each column."""
        gt, pred = (self._shown(side, slice(None)) for side in (self.gt, self.pred))
        return gt, pred, self.outputs or list(map(str, range(gt.shape[1])))

    def _shown(self, side: Array, rows: slice) -> Array:
        values = side[rows].astype(np.float64)
        return values if self.valid is None else np.where(self.valid[rows], values, math.nan)


@dataclass(frozen=True, eq=False, repr=False)
class ImageSums(Measured):
    """Images, of which only the sums are kept."""

    sums: ErrorSums
    checksums: Array
    # The values of each image, valid or not.
    sizes: Array

    def size(self) -> int:
        return int(self.sizes.sum())

    def pooled(self, rows: Array | slice, threads: int = 1) -> ErrorSums:
        return self.sums.take(rows)

    def each(self) -> ErrorSums:
        return self.sums

    def digests(self, rows: slice) -> Array:
        return digests.of_rows(self.checksums[rows], self.sums.values[rows])

    def content(self, rows: slice) -> tuple[bytes, ErrorSums]:
        return self.digests(rows).tobytes(), self.pooled(rows)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionResult(Result):
    """Errors pooled over all valid values, which `settings` counts.

    For a table of several outputs, `per_class` has a row for each, and R2 is the mean of theirs.
    Its tables are "classes", and "samples" or "images".
    """

    task = "regress"
    _METRICS = _METRICS

    def _unit(self) -> str:
        return "image" if isinstance(self._parts, ImageSums) else "sample"

    def _unit_count(self) -> int:
        return self._measured().names.count

    def _gt_digests(self) -> Array:
        if self._digests is not None:
            return self._digests
        return self._measured().digests(slice(None))[:, None].repeat(2, 1)

    def _unit_scores(self) -> dict[str, Array]:
        scores = self._measured().each().metrics()
        if self._unit() == "sample":
            del scores["R2"]
        return scores

    def _measured(self) -> Measured:
        return cast(Measured, self._kept())

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        makers = super()._table_makers()
        if isinstance(values := self._parts, Values):
            scores = makers["samples"]
            makers["samples"] = lambda: {"sample": [], **values.columns(), **scores()}
        return makers

    def _charts(self) -> dict[str, "Chart"]:
        from cveval.drawing.charts import ScatterChart, ranked_chart

        charts = super()._charts()
        if isinstance(self._parts, ImageSums) and self._unit_count() > 1:
            errors = dict(zip(self._units.labels(), self._unit_scores()["MAE"], strict=True))
            charts["images"] = ranked_chart(errors, None, "MAE", _METRICS["MAE"], "image")
        if isinstance(self._parts, Values):
            gt, pred, outputs = self._parts.sides()
            note = "A dot for each sample."
            if len(outputs) > _MOST_PLOTS:
                note += f" The first {_MOST_PLOTS} of {len(outputs):,} outputs are plotted."
            for at, name in enumerate(outputs[:_MOST_PLOTS]):
                key, of = (f"values_{at}", f": {name}") if len(outputs) > 1 else ("values", "")
                dots = gt[:, at], pred[:, at], np.arange(len(gt))
                title = f"Predicted against true{of}"
                charts[key] = ScatterChart(title, note, ("true", "predicted"), *dots)
        return charts

    def _explorer(self) -> "Explorer":
        from cveval.drawing.samples import with_images
        from cveval.regression.explorer import value_items

        measured = self._measured()
        explorer = with_images(super()._explorer(), measured.names.distinct_ids())
        items = [value_items(*measured.sides())] if isinstance(measured, Values) else []
        return explorer._replace(items=items)

    def _title(self) -> str:
        title = f"Regression: {self.settings['value_count']:,} values"
        if self.per_class:
            title += f" of {len(self.per_class):,} outputs"
        masked = self.settings["masked_count"]
        return f"{title}, and {masked:,} masked out" if masked else title


def build_result(measured: Measured, threads: int) -> RegressionResult:
    """Compute every metric. The warnings are kept, but not issued."""
    sums = measured.pooled(slice(None), threads)
    total = sums.combined()
    count = int(total.values)
    rows = rows_by_name(measured.outputs, sums.metrics()) if count and measured.outputs else {}
    warnings = _warnings(total) if count else ["There are no valid values, so every metric is NaN."]
    if constant := [
        name for name, row in rows.items() if math.isnan(row["R2"]) and row["MSE"] >= 0
    ]:
        warnings.append(
            f"The true values of the output {some(constant)} are all the same, so its R2 is NaN. "
            "In the mean it counts as 1 if it is predicted exactly, and else as 0."
        )
    return RegressionResult(
        summary=sums.summary(bool(rows)),
        per_class=rows,
        settings={"value_count": count, "masked_count": measured.size() - count},
        warnings=tuple(warnings),
        _parts=measured,
    )


def _warnings(total: ErrorSums) -> list[str]:
    warnings = []
    if total.zeros == total.values:
        warnings.append("MAPE is NaN, since every true value is 0.")
    elif total.zeros:
        warnings.append(
            f"MAPE leaves out the true values that are 0: {total.zeros:,.0f} of "
            f"{total.values:,.0f}. The other metrics count them. If 0 means no measurement, pass "
            "mask (--mask)."
        )
    if not total.spread:
        warnings.append("R2 is NaN, since the true values are all the same.")
    if not np.isfinite([total.squared, total.spread, total.relative]).all():
        warnings.append("A sum overflows float64. Rescale the values, or mask the extreme ones.")
    return warnings
