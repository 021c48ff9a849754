"""Turns Matplotlib's figures into SVG for the page, with links from their bars and dots."""

import io
import re
import warnings
from html import escape

import matplotlib
from matplotlib.figure import Figure

from cveval.base.text import printable
from cveval.report.links import Links


class Anchors:
    """Gives a figure a number for each link, since Matplotlib writes no title and opens a tab."""

    def __init__(self, links: Links) -> None:
        self.links, self.tags = links, list[str]()

    def __call__(self, heading: str, name: str, unit: int | None, is_label: bool) -> str | None:
        if unit is None:
            address, title = self.links.row(heading, name), name
        else:
            address, title = self.links.dot(unit, heading, name)
        if not address:
            return None
        # The keyboard stops once in each row.
        stop = "" if is_label else ' tabindex="-1"'
        self.tags.append(
            f'<a href="{escape(address)}"{stop}><title>{escape(printable(title))}</title>'
        )
        return f"#{len(self.tags) - 1}"


def as_svg(figure: Figure, name: str, anchors: Anchors) -> str:
    """Write a figure with its text as text, and the same bytes on every run."""
    stream, style = io.StringIO(), {"svg.fonttype": "none", "svg.hashsalt": name}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(stream, format="svg", metadata=metadata)
    text = stream.getvalue()
    # Each figure numbers its groups from 1, and ids must not repeat in a page.
    text = re.sub(r'<g id="\w+[.\w]*_\d+"', "<g", text[text.index("<svg") :])
    text = re.sub(r"\n +", "\n", text)
    return re.sub(r'<a [^>]*href="#(\d+)"[^>]*>', lambda found: anchors.tags[int(found[1])], text)
