"""A short summary as GitHub's Markdown, in which users' names stay text."""

import re
from collections.abc import Iterable, Sequence

from cveval.base.text import printable
from cveval.results.tables import Table, format_value

_MOST_ROWS, _MOST_ITEMS, _LONGEST = 20, 10, 400
# Text that no flavour of Markdown reads as markup, a link, a mention or an emoji.
_INERT = re.compile(r"(?:[^\W_]|[ ,()%+=';?-]|(?<=\w)[_/](?=[^\W_])|[.:](?= |$)|(?<=\d)\.)*")
_LIST_MARK = re.compile(r"\s|[-+] |\d+[.)] ")


def as_markdown(
    heading: str,
    lines: Iterable[str],
    failures: Sequence[str],
    tables: Iterable[Table],
    warnings: Sequence[str],
) -> str:
    """Lay out a summary. Long tables and lists are cut, and say so."""
    blocks = [f"### {_text(heading)}", *map(_text, lines), *_items("Failed gates", failures)]
    for caption, rows in tables:
        if len(rows) > 1:
            blocks += [f"**{_text(caption)}**"] if caption else []
            blocks.append(_table(rows[: 1 + _MOST_ROWS]))
            blocks += _rest(len(rows) - 1 - _MOST_ROWS)
    return "\n\n".join([*blocks, *_items("Warnings", warnings)]) + "\n"


def _text(text: str) -> str:
    """A code span is the one form in which GitHub makes no link or mention either."""
    text = printable(text if len(text) <= _LONGEST else text[:_LONGEST] + "…")
    if _INERT.fullmatch(text) and not _LIST_MARK.match(text):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def _items(caption: str, texts: Sequence[str]) -> list[str]:
    listed = "\n".join(f"- {_text(text)}" for text in texts[:_MOST_ITEMS])
    return [f"**{caption}**", listed, *_rest(len(texts) - _MOST_ITEMS)] if texts else []


def _rest(count: int) -> list[str]:
    return [f"And {count:,} more."] if count > 0 else []


def _table(rows: Sequence[Sequence[object]]) -> str:
    header, *body = ([_text(format_value(c)).replace("|", "\\|") for c in row] for row in rows)
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *body))
