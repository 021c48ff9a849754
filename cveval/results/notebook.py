"""A result as plain HTML tables, which need no extra."""

from collections.abc import Sequence
from html import escape
from typing import Any

from cveval.base.text import printable
from cveval.results.tables import Table, format_value

_CLASSES_SHOWN_OPEN = 20
Rows = Sequence[Sequence[object]]


def as_html(
    lines: list[str], summary: Rows, classes: Rows, tables: list[Table], warnings: Sequence[str]
) -> str:
    """Lay out what a notebook shows. The first line is the title."""
    parts = [f"<p><b>{_text(lines[0])}</b></p>", *(f"<p>{_text(line)}</p>" for line in lines[1:])]
    parts.append(_table(Table("", summary)))
    if classes:
        state = " open" if len(classes) <= 1 + _CLASSES_SHOWN_OPEN else ""
        shown = _table(Table("", classes))
        parts.append(f"<details{state}><summary>Classes</summary>{shown}</details>")
    parts += map(_table, tables)
    parts += (f"<p>Warning: {_text(warning)}</p>" for warning in warnings)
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
