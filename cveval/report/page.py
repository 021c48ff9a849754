"""Puts the parts of a report into the template."""

import base64
import hashlib
import io
import json
import math
import re
import warnings
from collections.abc import Callable, Sequence
from importlib.resources import files
from numbers import Real

import jinja2
import matplotlib
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from cveval import __version__
from cveval.analysis.breakdown import Breakdown
from cveval.analysis.comparison import Comparison
from cveval.analysis.explanation import Explanation
from cveval.base.lazy import LazyTable
from cveval.detection.result import DetectionResult
from cveval.errors import warn
from cveval.report.canvas import Gallery
from cveval.report.content import breakdown_of, charts, confusion_chart
from cveval.report.explorer import explorer
from cveval.report.figures import SHADES
from cveval.report.matrix import short, shown_matrix
from cveval.result import Result, Table, format_table, format_value, plain, printable

_WIDE_INCHES, _WIDE_CHARACTERS, _LONGEST_SETTING = 6, 64, 300
_PICTURES = 12
# By task: its worst images, from the result, the folder of photographs and their number.
GALLERIES = LazyTable[Callable[..., Gallery]](
    dict.fromkeys(("masks", "instances", "soft"), "cveval.report.masks:mask_gallery")
)


def page(
    result: Result,
    photographs: str | None,
    threads: int,
    failures: Sequence[str],
    count: int | None,
) -> str:
    """Every text from the input passes the template's escaping, or else Matplotlib's."""
    parts = breakdown_of(result, threads)
    gallery = explored = None
    if result.task in GALLERIES:
        gallery = GALLERIES[result.task](result, photographs, _PICTURES if count is None else count)
    elif isinstance(result, DetectionResult) and parts and result._evidence.inputs:
        explored = explorer(result, parts, photographs, count)
    warn(note for each in (gallery, explored) if each for note in each.notes)
    confusion = confusion_chart(result, parts)
    # A user's own style, such as text.usetex, would change or break the page.
    with matplotlib.rc_context(matplotlib.rcParamsDefault):
        plots = [
            (chart, _svg(chart.figure, name), chart.figure.get_figwidth() > _WIDE_INCHES)
            for name, chart in charts(result, parts, with_matrix=False).items()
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
        sources=_sources(result),
        notices=_notices(result, failures),
        cards=_cards(result),
        plots=plots,
        classes=Table("", result._class_rows()) if result.per_class else None,
        tables=[(t, _is_wide(t)) for t in _tables(result, parts) if len(t.rows) > 1],
        gallery=gallery,
        explorer=explored,
        matrix=confusion and shown_matrix(confusion),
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


def _sources(result: Result) -> dict[str, str]:
    """The files that were scored, where the result knows them."""
    if isinstance(result, Comparison):
        a, b = _sources(result.a), _sources(result.b)
        return (
            a
            and b
            and {"ground truth": a["ground truth"], "A": a["predictions"], "B": b["predictions"]}
        )
    if isinstance(result, DetectionResult) and (inputs := result._evidence.inputs):
        return {"ground truth": inputs.gt.source, "predictions": inputs.pred.source}
    return {}


def _notices(result: Result, failures: Sequence[str]) -> list[tuple[str, str]]:
    """What a reader must see first, each with its tone."""
    notices = [("bad", f"Gate failed: {failure}") for failure in failures]
    if isinstance(result, Explanation):
        notices.append(("bad" if result.likely_causes else "good", result._cause_table().caption))
    if isinstance(result, Comparison):
        tone = {"better": "good", "worse": "bad"}.get(result.verdict, "plain")
        notices.append((tone, result._conclusion()))
    notices += (("plain", note) for note in result._notes())
    return notices + [("warning", warning) for warning in result.warnings]


def _cards(result: Result) -> list[tuple[str, str, str]]:
    """The name, value and interval of each figure of the summary."""
    ends, cards = result.intervals.summary if result.intervals else {}, []
    for name, caption in result._captions().items():
        value = result.summary[name]
        sign = "+" * (isinstance(result, Comparison) and value > 0)
        low, high = ends.get(name, (math.nan, math.nan))
        interval = "" if math.isnan(low) else f"{low:.3f} to {high:.3f}"
        cards.append((caption, sign + format_value(value), interval))
    return cards


def _tables(result: Result, parts: Breakdown | None) -> list[Table]:
    if isinstance(result, Comparison):
        return [Table("Models" if result._pairs else "Both models", result._summary_rows())]
    if parts is None:
        return result._slice_tables() + result._tables()
    points = (each._table(per_class=True) for each in (parts.points, parts.given_point) if each)
    tables = [*result._slice_tables(), parts.error_table(), *points]
    if isinstance(result, Explanation):
        tables.insert(0, Table("Other readings of the input", result._cause_table().rows))
        tables += result._step_tables() + result._quality_tables()
    return tables


def _is_wide(table: Table) -> bool:
    """Whether it needs more than half of the page."""
    return max(map(len, format_table(table.rows).splitlines())) > _WIDE_CHARACTERS


def _settings(result: Result) -> dict[str, str]:
    texts = {k: json.dumps(v, ensure_ascii=False) for k, v in plain(result.settings).items()}
    return {k: v[:_LONGEST_SETTING] + "…" * (len(v) > _LONGEST_SETTING) for k, v in texts.items()}
