"""`load_result`: opens a saved result, or result JSON for its metrics."""

import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.base.aliases import PathLike
from cveval.base.metrics import Metric
from cveval.errors import InputError, brief
from cveval.io.given import takes_files
from cveval.io.text import read_bytes
from cveval.results.records import Intervals, SliceScores
from cveval.results.result import JSON_FORMAT, Result
from cveval.results.saved import from_bytes
from cveval.results.state import damage_reported, require

if TYPE_CHECKING:
    from cveval.drawing.charts import Chart

_NOT_A_RESULT = "this is no result of cveval. Give a file that --save or --json wrote."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JsonResult(Result):
    """The metrics of result JSON. That holds no matches or counts, so nothing is scored again."""

    _content: dict[str, Any]

    @property
    def task(self) -> str:  # type: ignore[override]
        """The task that was scored."""
        return self._content["task"]

    @property
    def headline(self) -> str:
        """The key of `summary` that decides a comparison."""
        return self._content.get("headline", super().headline)

    def _metric(self, key: str) -> Metric:
        # JSON that an earlier release wrote does not say.
        better, (least, most), unit = self._content.get("metrics", {}).get(
            key, (None, (None,) * 2, "")
        )
        bounds = -math.inf if least is None else least, math.inf if most is None else most
        return Metric(better, bounds, unit)

    def _unit(self) -> str:
        return self._content.get("unit", "image")

    def _title(self) -> str:
        return self._content.get("title", self.task)

    def _kept(self) -> Any:
        raise InputError(
            f"Result JSON holds metrics alone, and not the scores of each {self._unit()}, which "
            "slices, intervals and comparisons need. Keep results with --save or result.save."
        )

    def _details(self) -> dict[str, object]:
        # Slices and intervals too, of which the JSON may hold more than is shown.
        return self._content

    def _charts(self) -> dict[str, "Chart"]:
        return {name: chart for name, chart in super()._charts().items() if name == "intervals"}


@takes_files
def load_result(path: PathLike) -> Any:
    """Open a result that `save` or `--save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path
        A saved result, which gives back everything: tables, slices, intervals, comparisons, the
        error analysis and the report. Or the JSON of `--json`, which gives back its metrics.

    Returns
    -------
    Result
        Of the class that was saved.

    Raises
    ------
    InputError
        If the file is damaged, holds something else, or is of a later format.

    Examples
    --------
    >>> import cveval, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cveval.evaluate_masks([[0, 1]], [[0, 0]]).save(pathlib.Path(folder, "a.npz"))
    ...     load_result(pathlib.Path(folder, "a.npz")).summary["mIoU"]
    0.25
    """
    data, source = read_bytes(path), os.fspath(path)
    if data.startswith(b"PK"):
        result = from_bytes(data, source)
        with damage_reported(source, "result"):
            require(isinstance(result, Result), "its content")
        return result
    import json

    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        cause = f"its JSON is damaged ({error})." if b'"summary"' in data else _NOT_A_RESULT
        raise InputError(f"{source}: {cause}") from None
    if not isinstance(content, dict) or not {"format", "task", "summary"} <= content.keys():
        raise InputError(f"{source}: {_NOT_A_RESULT}")
    if content["format"] not in range(1, JSON_FORMAT + 1):
        raise InputError(
            f"{source}: its format is version {brief(content['format'])}, but this release reads "
            f"up to {JSON_FORMAT}. Upgrade cveval."
        )
    with damage_reported(source, "result"):
        return _from_json(content)


def _from_json(content: dict[str, Any]) -> JsonResult:
    count = content.get("unit", "image") + "s"
    require(content["summary"], "its summary")
    intervals = content.get("intervals")
    if intervals:
        per_class = {name: _ends(row) for name, row in intervals["per_class"].items()}
        ends = {"summary": _ends(intervals["summary"]), "per_class": per_class}
        intervals = Intervals(**intervals | ends)
    slices = {
        name: SliceScores(
            np.broadcast_to(0, one[count]),
            _numbers(one["summary"]),
            intervals._replace(summary=_ends(one["intervals"]["summary"]))
            if intervals and "intervals" in one
            else None,
        )
        for name, one in content.get("slices", {}).items()
    }
    return JsonResult(
        summary=_numbers(content["summary"]),
        per_class={name: _numbers(row) for name, row in content["per_class"].items()},
        settings=dict(content["settings"]),
        warnings=tuple(map(str, content["warnings"])),
        intervals=intervals,
        _slices=slices,
        _content=content,
    )


def _number(value: Any) -> float:
    return math.nan if value is None else value if type(value) is int else float(value)


def _numbers(row: dict[str, Any]) -> dict[str, float]:
    return {key: _number(value) for key, value in row.items()}


def _ends(row: dict[str, Any]) -> dict[str, tuple[float, float]]:
    return {key: (_number(low), _number(high)) for key, (low, high) in row.items()}
