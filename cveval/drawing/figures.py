"""The kinds of plot, from plain arrays. Nothing here touches pyplot or its global state."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure

from cveval.base.aliases import Array
from cveval.base.text import printable
from cveval.drawing.matrix import short

INK, MUTED, GRID = "#1c2430", "#667085", "#e6e9ef"
BLUE, GREEN, RED, GREY = "#2f6fde", "#1a9c6b", "#dc4437", "#aab2c0"
LINE_COLOURS = (BLUE, "#e8890c", GREEN, RED, "#8b5cd6", "#12a5b8", "#d6569f", "#8a6a3b")
SHADES = LinearSegmentedColormap.from_list("shades", ["#ffffff", "#9dbdf2", BLUE, "#14336e"])
_WIDTH, _HEIGHT = 5.4, 3.8
_LONGEST_NAME, _MOST_NUMBERED_CELLS, _MOST_DOTS = 24, 13, 100

Curve = tuple[Array, Array]


def label(name: str) -> str:
    """A name as plain text of a bounded length: Matplotlib reads $...$ as a formula."""
    text = printable(name)
    text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
    return text.replace("$", r"\$")


def _axes(height: float = _HEIGHT, width: float = _WIDTH, grid: str | None = "both") -> Axes:
    axes = Figure(figsize=(width, height), layout="constrained", facecolor="white").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(colors=MUTED, labelcolor=INK, labelsize=8.5, length=0, pad=5)
    for title in (axes.xaxis.label, axes.yaxis.label):
        title.set(color=MUTED, fontsize=9)
    if grid:
        axes.grid(axis=grid, color=GRID, linewidth=0.8)  # type: ignore[arg-type]
        axes.set_axisbelow(True)
    return axes


def curves(
    named: Mapping[str, Curve],
    titles: tuple[str, str],
    *,
    mean: Curve | None = None,
    others: Sequence[Curve] = (),
    steps: bool = False,
) -> Figure:
    """Curves in the unit square: a few with a colour and a name, and any number in grey."""
    axes = _axes()
    style: dict[str, Any] = {"drawstyle": "steps-pre" if steps else "default"}
    for curve in others:
        axes.plot(*curve, color=GREY, linewidth=0.8, alpha=0.5, **style)
    pairs = zip(named.values(), LINE_COLOURS, strict=False)
    lines = [axes.plot(*curve, color=colour, linewidth=1.5, **style)[0] for curve, colour in pairs]
    names = [label(name) for name in named]
    if mean is not None:
        lines += axes.plot(*mean, color=INK, linewidth=2.4)
        names.append("mean")
    axes.set(xlim=(-0.005, 1.005), ylim=(0, 1.02), xlabel=titles[0], ylabel=titles[1])
    if lines:
        # Named afterwards, since a legend drops a name that starts with an underscore.
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handlelength": 1.2}
        legend = axes.legend(lines, ["-"] * len(lines), frameon=False, fontsize=8.5, **place)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, color=INK)
    return cast(Figure, axes.figure)


def reliability(score: Sequence[float], precision: Sequence[float], count: Sequence[int]) -> Figure:
    """The precision of each bin against its mean score, above its share of the predictions."""
    axes, width, filled = _axes(), 1 / len(count), np.array(count) > 0
    places, shares = np.arange(len(count)) * width + width / 2, np.divide(count, sum(count))
    axes.bar(places, shares, 0.9 * width, color=GRID, label="share of predictions")
    axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.9, linestyle="--")
    axes.plot(
        *np.array([score, precision])[:, filled], "o-", color=BLUE, markersize=4, label="precision"
    )
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="confidence")
    axes.legend(frameon=False, fontsize=8.5, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return cast(Figure, axes.figure)


def _rows(names: Sequence[str], title: str) -> Axes:
    axes = _axes(max(_HEIGHT, 0.6 + 0.15 * len(names)), grid="x")
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    # A few rows keep the thickness that six would have.
    spare = max(0, 6 - len(names)) / 2
    axes.set(ylim=(len(names) - 0.4 + spare, -0.6 - spare), xlabel=label(title))
    return axes


def bars(
    names: Sequence[str], values: Sequence[float], title: str, colours: list[str], top: float
) -> Figure:
    """A bar for each name, with its value at its end. The axis reaches at least `top`."""
    axes = _rows(names, title)
    drawn = axes.barh(range(len(names)), values, height=0.66, color=colours)
    axes.bar_label(
        drawn, [_three_decimals(value) for value in values], padding=4, fontsize=8, color=MUTED
    )
    axes.set_xlim(min(0, *values), max(top, 1.12 * max(*values, 1e-3)))
    return cast(Figure, axes.figure)


def _three_decimals(value: float) -> str:
    return f"{round(value, 3) + 0:.3f}"


def ranges(
    names: Sequence[str], rows: Array, title: str, colours: list[str], has_zero: bool
) -> Figure:
    """Each row is a value and the ends of its interval."""
    axes, places = _rows(names, title), np.arange(len(names))
    value, low, high = rows.T
    if has_zero:
        axes.axvline(0, color=INK, linewidth=0.9)
    axes.hlines(places, low, high, colors=colours, linewidth=3.5, alpha=0.4)
    axes.scatter(value, places, color=colours, s=22, zorder=3)
    return cast(Figure, axes.figure)


def dotted(values: Array) -> Array:
    """Give the indices of the values that get a dot: evenly spaced by rank, with both extremes."""
    ranks = np.unique(np.linspace(0, len(values) - 1, _MOST_DOTS).round().astype(int))
    return np.argsort(values, kind="stable")[ranks]


def scatter(x: Array, y: Array, titles: tuple[str, str]) -> Figure:
    """A dot for each pair, over the line where both are equal."""
    axes, ends = _axes(), [min(x.min(), y.min()), max(x.max(), y.max())]
    axes.plot(ends, ends, color=MUTED, linewidth=0.9, linestyle="--")
    axes.scatter(x, y, s=14, color=BLUE, alpha=0.6, linewidths=0, zorder=3)
    axes.set(xlabel=label(titles[0]), ylabel=label(titles[1]))
    return cast(Figure, axes.figure)


def spread(cases: Mapping[str, Array], title: str) -> Figure:
    """For each name, the dots of its values, on a box of their quartiles."""
    axes = _rows(list(cases), title)
    for row, values in enumerate(cases.values()):
        low, lower, median, upper, high = np.percentile(values, [0, 25, 50, 75, 100])
        axes.plot([low, high], [row, row], color=GREY, linewidth=1, zorder=1)
        axes.barh(row, upper - lower, 0.6, lower, color="#dbe6fb", zorder=2)
        axes.plot([median] * 2, [row - 0.3, row + 0.3], color=INK, zorder=4)
        shown = values[dotted(values)]
        # Steps of the golden ratio scatter the dots evenly, and alike on every run.
        places = row + (np.arange(len(shown)) * 0.618 + 0.5) % 1 * 0.44 - 0.22
        axes.scatter(shown, places, s=14, color=BLUE, alpha=0.6, linewidths=0, zorder=3)
    top = max(1.0, *map(np.max, cases.values()))
    axes.set_xlim(-0.02 * top, 1.02 * top)
    return cast(Figure, axes.figure)


def matrix(names: Sequence[str], cells: Array) -> Figure:
    """A confusion matrix from (row, column, count, share of the row) for each cell that is set."""
    count = len(names)
    is_small = count <= _MOST_NUMBERED_CELLS
    side = min(10.5, 3.2 + 0.1 * count)
    axes = _axes(grid=None) if is_small else _axes(side, side, grid=None)
    row, column, amount, share = cells.T[:4]
    # The root lets a few per cent show, which is the size of most confusions.
    scale = ScalarMappable(PowerNorm(0.5, 0, 1), SHADES)
    colours = scale.to_rgba(share)
    axes.figure.colorbar(scale, ax=axes, shrink=0.6, aspect=30).ax.tick_params(labelsize=8)
    axes.bar(column, 0.94, 0.94, row - 0.47, color=colours, linewidth=0)
    for y, x, value, part in zip(row, column, amount, share, strict=True) if is_small else ():
        style: dict[str, Any] = {
            "color": "white" if part > 0.3 else INK,
            "fontsize": 8.5 if count < 9 else 6.5,
        }
        axes.text(x, y, short(value), ha="center", va="center", **style)
    texts = [label(name) for name in names]
    turned: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(count), texts, **(turned if is_small else {"rotation": 90}))
    axes.set_yticks(range(count), texts)
    axes.tick_params(labelsize=8.5 if count < 45 else 6.5, pad=3)
    for spine in axes.spines.values():
        spine.set(visible=True, color=GRID)
    axes.set(
        xlim=(-0.5, count - 0.5),
        ylim=(count - 0.5, -0.5),
        xlabel="prediction",
        ylabel="ground truth",
    )
    return cast(Figure, axes.figure)
