"""A result as plain HTML tables, which need no extra."""

from collections.abc import Sequence
from html import escape
from typing import Any

from cveval.result import Result, Table, format_value, printable

_CLASSES_SHOWN_OPEN = 20


def as_html(result: Result) -> str:
    """What a notebook shows. Its own style sheet gives the tables their look."""
    parts = [f"<p><b>{_text(result._title())}</b></p>"]
    if result.intervals:
        parts.append(f"<p>{_text(result.intervals.describe())}</p>")
    parts.append(_table(Table("", result._summary_rows())))
    if result.per_class:
        state = " open" * (len(result.per_class) <= _CLASSES_SHOWN_OPEN)
        classes = _table(Table("", result._class_rows()))
        parts.append(f"<details{state}><summary>Classes</summary>{classes}</details>")
    parts += map(_table, result._slice_tables() + result._tables())
    parts += (f"<p>Warning: {_text(warning)}</p>" for warning in result.warnings)
    # The classes keep MathJax from reading the dollar signs of a name as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _text(text: str) -> str:
    return escape(printable(text))


def _table(table: Table) -> str:
    def row(cells: Sequence[Any], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(format_value(c))}</{tag}>' for c in cells)}</tr>"

    caption = f"<p>{_text(table.caption)}</p>" if table.caption else ""
    if not table.rows:
        return caption
    body = "".join(row(cells, "td") for cells in table.rows[1:])
    return f"{caption}<table><thead>{row(table.rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
