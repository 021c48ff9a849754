"""What every result has, and its plain forms: a dict, JSON, CSV and a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

JSON_FORMAT = 1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """The scores of one evaluation.

    Attributes
    ----------
    summary
        The headline metrics: fractions where the metric is one, NaN where undefined.
    per_class
        For each class name, its metrics and counts.
    settings
        The options that produced these numbers.
    warnings
        The text of each `InputWarning` that the evaluation issued.
    """

    task: ClassVar[str]

    summary: dict[str, float]
    per_class: dict[str, dict[str, float]]
    settings: dict[str, Any]
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The content of `--json`: plain Python values, with None where undefined."""
        return plain(
            {
                "format": JSON_FORMAT,
                "task": self.task,
                "settings": self.settings,
                "summary": self.summary,
                "per_class": self.per_class,
                "warnings": self.warnings,
                **self._details(),
            }
        )

    def flatten(self, *, prefix: str = "", per_class: bool = False) -> dict[str, float]:
        """One flat dict for a logger, with keys such as "val/AP" and "val/AP/dog"."""
        flat = {prefix + metric: float(value) for metric, value in self.summary.items()}
        for name, row in self.per_class.items() if per_class else ():
            flat |= {f"{prefix}{metric}/{name}": float(value) for metric, value in row.items()}
        return flat

    def __str__(self) -> str:
        return self._text(per_class=True)

    def __repr__(self) -> str:
        shown = ", ".join(f"{key}={format_value(value)}" for key, value in self.summary.items())
        return f"<{type(self).__name__} {shown}>"

    def _title(self) -> str:
        """One line that says what was scored, and by which rules."""
        return self.task

    def _details(self) -> dict[str, Any]:
        """The keys that this task adds to `to_dict`."""
        return {}

    def _sections(self) -> list[str]:
        """The blocks of text that this task prints below the summary."""
        return []

    def _text(self, per_class: bool) -> str:
        blocks = [printable(self._title())]
        if per_class and self.per_class:
            blocks.append(format_table(class_rows(self.per_class)))
        blocks += [format_table(list(self.summary.items())), *self._sections()]
        return "\n\n".join(block for block in blocks if block)


def plain(value: Any) -> Any:
    """Turn arrays, tuples and NumPy scalars into what strict JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def class_rows(per_class: Mapping[str, Mapping[str, float]]) -> list[list[Any]]:
    """A header, then one row for each class."""
    metrics = list(dict.fromkeys(metric for row in per_class.values() for metric in row))
    rows = ([name, *(row.get(key, math.nan) for key in metrics)] for name, row in per_class.items())
    return [["class", *metrics], *rows]


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_value(value: Any) -> str:
    """A table cell: four decimals, and a dash where undefined."""
    if not isinstance(value, float | np.floating):
        return printable(str(value))
    size = abs(float(value))
    if math.isnan(size):
        return "-"
    return f"{value:.4f}" if size == 0 or 1e-4 <= size < 1e9 else f"{value:.3e}"


def format_table(rows: Sequence[Sequence[Any]]) -> str:
    """Align rows of equal length: the first column to the left, the others to the right."""
    cells = [[format_value(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )
