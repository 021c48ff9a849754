"""Where each figure of a page leads in its explorer."""

from collections.abc import Collection, Mapping
from urllib.parse import urlencode

from cveval.base.text import printable
from cveval.drawing.explorer import Explorer, Link
from cveval.report.columns import filters_of


class Links:
    """Gives addresses, as scripts/address.js reads them. An empty one leads nowhere."""

    def __init__(
        self,
        explorer: Explorer | None,
        slices: Collection[str],
        unit: str,
        signs: Mapping[str, int],
    ) -> None:
        # `unit` is the word that the result's tables have for one, and `signs` are of its metrics.
        self.explorer, self.slices, self.unit, self.signs = explorer, slices, unit, signs
        self.filters = {one.noun: filters_of(one) for one in explorer.items} if explorer else {}
        self.units = set(explorer.names if explorer else ())

    def row(self, heading: str, name: str, column: str | None = None) -> str:
        """Link a row or a bar, or the count that it has in a column."""
        link = self._named(heading, name)
        if link is None or self.explorer is None:
            return ""
        if column is None or column == "count":
            return self._address(link)
        count = self.explorer.counts.get(column)
        if link.slice is not None and column == f"{self.unit}s":
            count = Link(lists_units=True)
        if count is not None and count.named_in:
            if link.where.keys() != {heading}:
                return ""
            link = Link({count.named_in: name})
        return "" if count is None else self._address(_both(link, count))

    def dot(self, unit: int, heading: str = "", name: str = "") -> tuple[str, str]:
        """Give the address of a unit, within a row if one is named, and the unit's name."""
        if self.explorer is None:
            return "", ""
        link = Link(unit=self.explorer.names[unit])
        return self._address(_both(self._named(heading, name) or Link(), link)), str(link.unit)

    def cell(self, true: str, predicted: str) -> str:
        """Link a confusion. Where no table has its pairs, it leads to the true class."""
        if self.explorer is None:
            return ""
        link = _both(self.explorer.confusion, Link({"true": true, "predicted": predicted}))
        return self._address(link) or self.row("class", true)

    def _named(self, heading: str, name: str) -> Link | None:
        if self.explorer is None:
            return None
        if (heading, name) in self.explorer.links:
            return self.explorer.links[heading, name]
        if heading == "metric":
            return _of_metric(self.explorer, name, self.signs[name]) if name in self.signs else None
        sliders = [one.threshold for one in self.explorer.items if one.threshold]
        if heading == "threshold":
            return Link(threshold=float(name)) if sliders else None
        if heading == "class's curve":
            # It runs over all scores.
            link = self._named("class", name)
            return link._replace(threshold=sliders[0].steps[0]) if link and sliders else link
        if heading == "slice":
            return Link(slice=name) if name in self.slices else None
        if heading in (self.unit, f"worst {self.unit}s"):
            return Link(unit=name) if name in self.units else None
        is_filter = any(name in filters.get(heading, ()) for filters in self.filters.values())
        return Link({heading: name}) if is_filter else None

    def _address(self, link: Link) -> str:
        having = [noun for noun, own in self.filters.items() if own.keys() >= link.where.keys()]
        if link.where and not having:
            return ""
        noun = link.items or (having[0] if link.where else "")
        parts = {
            "list": noun if noun and noun != next(iter(self.filters)) else None,
            **link.where,
            "only": link.unit,
            "slice": link.slice,
            "from": None if link.threshold is None else repr(float(link.threshold)),
            "sort": link.sort or None,
            "rows": "units" if link.lists_units else None,
        }
        return "#" + (
            urlencode({key: printable(text) for key, text in parts.items() if text is not None})
            or "all"
        )


def _of_metric(explorer: Explorer, key: str, sign: int) -> Link:
    """Link a metric to what it counts, or to the units that are worst by it."""
    if key in explorer.counts and not explorer.counts[key].named_in:
        return explorer.counts[key]
    sort = (key if sign > 0 else f"-{key}") if key in explorer.columns else ""
    return Link(sort=sort, lists_units=True)


def _both(first: Link, second: Link) -> Link:
    stated = {
        field: value
        for field, value in second._asdict().items()
        if value != Link._field_defaults[field]
    }
    return first._replace(**stated)._replace(where={**first.where, **second.where})
