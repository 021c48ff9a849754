"""Puts the parts of a report into the template."""

import base64
import hashlib
import json
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import jinja2
import matplotlib
import numpy as np
from matplotlib.colors import to_hex

from cveval.base.text import printable
from cveval.base.version import __version__
from cveval.drawing.charts import Chart, ConfusionChart
from cveval.drawing.confusions import confusion_name
from cveval.drawing.figures import SHADES
from cveval.drawing.matrix import short, shown_matrix
from cveval.drawing.plots import draw_all
from cveval.errors import warn
from cveval.report.explorer import pack_explorer
from cveval.report.joining import asset, joined
from cveval.report.links import Links
from cveval.report.svg import Anchors, as_svg
from cveval.results.result import Result
from cveval.results.tables import Table, format_table, format_value, plain

_WIDE_CHARACTERS, _LONGEST_SETTING, _MOST_CONFUSIONS = 56, 300, 50
# The headings of `confusion_rows`, which is the terminal's form of the matrix.
_OF_CONFUSIONS = ("true \\ predicted", "most confused")
# Each cell's value, and the address that it leads to.
_Rows: TypeAlias = list[list[tuple[object, str]]]


def page(
    result: Result,
    photographs: str | None,
    threads: int,
    failures: Sequence[str],
    count: int | None,
) -> str:
    """Every text from the input passes the template's escaping, or else Matplotlib's."""
    charts, tables, notices, explorer = result._page(threads)
    slices = {name: one.images for name, one in (result._slices or {}).items()}
    packed = explorer and pack_explorer(explorer, slices, photographs, count)
    warn(packed.warnings if packed else ())
    signs = {key: result._metric(key).sign for key in result.summary}
    anchors = Anchors(links := Links(explorer, slices, result._unit(), signs))
    # The page draws this one itself, so that its cells can be clicked.
    confusion = charts.pop("confusion", None)
    # A user's own style, such as text.usetex, would change or break the page.
    with matplotlib.rc_context(matplotlib.rcParamsDefault):
        plots = [
            (plot, as_svg(plot.figure, name, anchors))
            for name, plot in draw_all(charts, anchors).items()
        ]
    script = joined("main") + ";"
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shown": format_value, "text": printable, "sort_key": _sort_key}
    environment.filters |= {"short": short, "shade": _shade}
    return environment.from_string(asset("page.html")).render(
        result=result,
        title=result._title(),
        version=__version__,
        style=asset("page.css") + asset("explorer.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        sources=result._sources(),
        notices=[
            *(("bad", f"Gate failed: {failure}") for failure in failures),
            *notices,
            *(("warning", warning) for warning in result.warnings),
        ],
        cards=_cards(result, links),
        plots=plots,
        classes=_linked(result._class_rows(), links, "class") if result.per_class else None,
        tables=[
            (one.caption, _linked(one.rows, links, one.caption, str(one.rows[0][0])), _is_wide(one))
            for one in tables
            if len(one.rows) > 1 and not (confusion and one.rows[0][0] in _OF_CONFUSIONS)
        ],
        explorer=packed,
        settings=_settings(result),
        **_matrix(confusion, links),
    )


def _linked(rows: Sequence[Sequence[object]], links: Links, *headings: str) -> _Rows:
    """Link each row's name and its counts, by the first of the headings that leads somewhere."""
    header, *body = rows
    linked: _Rows = [[(cell, "") for cell in header]]
    for name, *cells in body:
        heading = next((one for one in headings if links.row(one, str(name))), "")
        pairs = zip(header[1:], cells, strict=True)
        counts = [(cell, links.row(heading, str(name), str(column))) for column, cell in pairs]
        linked.append([(name, links.row(heading, str(name))), *counts])
    return linked


def _matrix(chart: Chart | None, links: Links) -> dict[str, Any]:
    """Give the template the matrix, and its largest confusions as a ranked table."""
    if not isinstance(chart, ConfusionChart):
        return {"matrix": None}
    wrong = chart.cells[chart.cells[:, 0] != chart.cells[:, 1]]
    rows: _Rows = [[("true → predicted", ""), ("count", "")]]
    for gt, pred, amount in wrong[np.argsort(-wrong[:, 2], kind="stable")[:_MOST_CONFUSIONS]]:
        pair = chart.names[gt], chart.names[pred]
        rows.append([(cell, links.cell(*pair)) for cell in (confusion_name(*pair), int(amount))])
    cut = f": {_MOST_CONFUSIONS} of {len(wrong):,}" if len(wrong) > _MOST_CONFUSIONS else ""
    return {
        "matrix": shown_matrix(chart),
        "cell_address": links.cell,
        "confusions": rows,
        "confusions_caption": f"The largest confusions{cut}",
    }


def _sort_key(value: object) -> str:
    """What the script sorts a cell by: the number in full, or nothing to put it last."""
    if isinstance(value, str):
        return value
    return repr(float(value)) if isinstance(value, Real) and math.isfinite(value) else ""


def _shade(share: float) -> str:
    """The root lets a few per cent show, which is the size of most confusions."""
    return to_hex(SHADES(math.sqrt(share)))


def _cards(result: Result, links: Links) -> list[tuple[str, str, str, str]]:
    """The caption, value, interval and address of each metric of the summary."""
    ends, cards = result.intervals.summary if result.intervals else {}, []
    for key, texts in result._cards().items():
        low, high = ends.get(key, (math.nan, math.nan))
        interval = "" if math.isnan(low) else f"{format_value(low)} to {format_value(high)}"
        cards.append((*texts, interval, links.row("metric", key)))
    return cards


def _is_wide(table: Table) -> bool:
    """Whether it needs more than half of the page."""
    return max(map(len, format_table(table.rows).splitlines())) > _WIDE_CHARACTERS


def _settings(result: Result) -> dict[str, str]:
    texts = {k: json.dumps(v, ensure_ascii=False) for k, v in plain(result.settings).items()}
    return {
        key: text if len(text) <= _LONGEST_SETTING else text[:_LONGEST_SETTING] + "…"
        for key, text in texts.items()
    }
