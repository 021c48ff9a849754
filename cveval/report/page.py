"""Puts the parts of a report into the template."""

import base64
import hashlib
import io
import json
import math
import re
import warnings
from collections.abc import Sequence
from importlib.resources import files
from numbers import Real

import jinja2
import matplotlib
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from cveval.base.text import printable
from cveval.base.version import __version__
from cveval.drawing.charts import ConfusionChart
from cveval.drawing.figures import SHADES
from cveval.drawing.matrix import short, shown_matrix
from cveval.drawing.plots import draw_all
from cveval.errors import warn
from cveval.results.result import Result
from cveval.results.tables import Table, format_table, format_value, plain

_WIDE_INCHES, _WIDE_CHARACTERS, _LONGEST_SETTING = 6, 64, 300


def page(
    result: Result,
    photographs: str | None,
    threads: int,
    failures: Sequence[str],
    count: int | None,
) -> str:
    """Every text from the input passes the template's escaping, or else Matplotlib's."""
    charts, tables, notices, gallery, explored = result._page(photographs, count, threads)
    warn(note for each in (gallery, explored) if each for note in each.notes)
    # The page draws this one itself, so that its cells can be clicked.
    confusion = charts.pop("confusion", None)
    # A user's own style, such as text.usetex, would change or break the page.
    with matplotlib.rc_context(matplotlib.rcParamsDefault):
        plots = [
            (chart, _svg(chart.figure, name), chart.figure.get_figwidth() > _WIDE_INCHES)
            for name, chart in draw_all(charts).items()
        ]
    script = "\n".join(_asset(f"{name}.js") for name in ("page", "viewer", "explorer"))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shown": format_value, "text": printable, "sort_key": _sort_key}
    environment.filters |= {"short": short, "shade": _shade}
    return environment.from_string(_asset("page.html")).render(
        result=result,
        title=result._title(),
        version=__version__,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        sources=result._sources(),
        notices=[
            *(("bad", f"Gate failed: {failure}") for failure in failures),
            *notices,
            *(("warning", warning) for warning in result.warnings),
        ],
        cards=_cards(result),
        plots=plots,
        classes=Table("", result._class_rows()) if result.per_class else None,
        tables=[(t, _is_wide(t)) for t in tables if len(t.rows) > 1],
        gallery=gallery,
        explorer=explored,
        matrix=shown_matrix(confusion) if isinstance(confusion, ConfusionChart) else None,
        settings=_settings(result),
    )


def _asset(name: str) -> str:
    return files("cveval.report").joinpath(name).read_text("utf-8")


def _svg(figure: Figure, name: str) -> str:
    """With its text as text, and the same bytes on every run."""
    stream, style = io.StringIO(), {"svg.fonttype": "none", "svg.hashsalt": name}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(stream, format="svg", metadata=metadata)
    text = stream.getvalue()
    # Each figure numbers its groups from 1, and ids must not repeat in a page.
    text = re.sub(r'<g id="\w+[.\w]*_\d+"', "<g", text[text.index("<svg") :])
    return re.sub(r"\n +", "\n", text)


def _sort_key(value: object) -> str:
    """What the script sorts a cell by: the number in full, or nothing to put it last."""
    if isinstance(value, str):
        return value
    return repr(float(value)) if isinstance(value, Real) and math.isfinite(value) else ""


def _shade(share: float) -> str:
    """The root lets a few per cent show, which is the size of most confusions."""
    return to_hex(SHADES(math.sqrt(share)))


def _cards(result: Result) -> list[tuple[str, str, str]]:
    """The caption, value and interval of each metric of the summary."""
    ends, cards = result.intervals.summary if result.intervals else {}, []
    for key, texts in result._cards().items():
        low, high = ends.get(key, (math.nan, math.nan))
        cards.append((*texts, "" if math.isnan(low) else f"{low:.3f} to {high:.3f}"))
    return cards


def _is_wide(table: Table) -> bool:
    """Whether it needs more than half of the page."""
    return max(map(len, format_table(table.rows).splitlines())) > _WIDE_CHARACTERS


def _settings(result: Result) -> dict[str, str]:
    texts = {k: json.dumps(v, ensure_ascii=False) for k, v in plain(result.settings).items()}
    return {k: v[:_LONGEST_SETTING] + "…" * (len(v) > _LONGEST_SETTING) for k, v in texts.items()}
