"""What the report's explorer lists, as plain values that a result states.

The page filters, sorts and counts rows, and divides the counts as `Ratios` says. Every other number
in it comes from these columns.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.pictures import Mark, Picture

if TYPE_CHECKING:
    from cveval.drawing.canvas import Photographs


class Coded(NamedTuple):
    """A column of text, as an index into `names` for each row. An index of -1 is blank."""

    names: Sequence[str]
    codes: Array


# An array holds numbers, which can be sorted by. The others hold text, which can be filtered by.
Column: TypeAlias = Array | Sequence[object] | Coded


class Link(NamedTuple):
    """A state of the explorer, to which a figure leads."""

    # The text that each of these columns must have.
    where: Mapping[str, str] = {}
    # The noun of a table of items. By default, the first table that has those columns.
    items: str = ""
    # The names of one unit and of one slice.
    unit: str | None = None
    slice: str | None = None
    threshold: float | None = None
    # A column, with "-" before it for the highest first.
    sort: str = ""
    # Whether the table lists the units themselves, and not their items.
    lists_units: bool = False
    # For a count: the column that must have the name of its row, in place of the row's own filter.
    named_in: str = ""


class Threshold(NamedTuple):
    """A slider. A row counts while its value in `column` is at least the threshold."""

    column: str
    # The slider's rising positions.
    steps: Array
    start: float
    # The rows that count just when they otherwise would not, as an object that is missed does.
    # NaN is below every threshold.
    inverted: Array | None = None
    # False if the column is rounded down to `steps`, so that no other threshold can be applied.
    is_exact: bool = True


class Ratios(NamedTuple):
    """Quotients of the counts of a column's values, for the chosen threshold and units."""

    column: str
    # For each name, the weight of each value above the line, and below it.
    terms: Mapping[str, tuple[Mapping[str, int], Mapping[str, int]]]
    # The filters that apply to them too. Of several columns, only that of the filter's name does.
    within: Sequence[str] = ()


class Items(NamedTuple):
    """A table of what is in the units, such as objects, structures, tracks or switches."""

    # In the singular. If it is the explorer's `unit`, there must be one row for each unit.
    noun: str
    # The index of each row's unit.
    unit: Array
    # The first three that a row has a value for describe it under a picture.
    columns: Mapping[str, Column]
    # The column that puts the worst rows first, with "-" before it if those are the highest.
    sort: str = ""
    # Whether each row is an error. Errors come before all other rows.
    errors: Array | None = None
    # The columns of text whose values are shown as bars with counts. The others get a menu.
    bars: Sequence[str] = ()
    # The meaning and the colour of some of those values.
    marks: Mapping[str, Mark] = {}
    # Columns that the table leaves out. They have no control, unless they are among the bars.
    hidden: Sequence[str] = ()
    # Filters that accept their value in any of several columns, which have no menu of their own.
    either: Mapping[str, Sequence[str]] = {}
    # How many of `noun` each row stands for, such as pixels.
    amounts: Array | None = None
    threshold: Threshold | None = None
    ratios: Ratios | None = None

    def counted(self) -> Array:
        """Tell which rows count at the first threshold."""
        if self.threshold is None:
            return np.ones(len(self.unit), bool)
        column, _, start, inverted, _ = self.threshold
        return (np.asarray(self.columns[column]) >= start) != (inverted is not None and inverted)


class Explorer(NamedTuple):
    """The units of a result, what is in them, and how to draw one."""

    # The word for one, such as "image".
    unit: str
    names: Sequence[str]
    # Each unit's own metrics. The first three are shown under its picture.
    columns: Mapping[str, Array]
    # The index of every unit, worst first.
    order: Array
    items: Sequence[Items] = ()
    # It gives the pictures of the unit of this index, or raises `InputError` or `OSError`.
    draw: "Callable[[int, Photographs], Sequence[Picture]] | None" = None
    # How many units are drawn, unless the user says.
    drawn: "int | Callable[[Photographs], int]" = 24
    # Where the photographs are, unless the user says.
    folder: str | None = None
    # Whole sentences on the rules by which the items were judged.
    note: str = ""
    # Where a row or a bar leads, by the heading of its names and its own name. Without an entry,
    # a heading that is "slice", the unit or a column of items leads to the rows with that name.
    # report/links.py also knows "metric", "threshold" and "class's curve".
    links: Mapping[tuple[str, str], Link] = {}
    # By a column's heading in any table: what a click on its count adds to the link of the row.
    counts: Mapping[str, Link] = {}
    # What a cell of the confusion matrix adds to its filters on the columns "true" and "predicted".
    confusion: Link = Link()
