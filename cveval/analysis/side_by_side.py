"""Puts two models' pictures of one unit together, as A and B."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from cveval.drawing.explorer import Explorer
from cveval.drawing.pictures import Layer, Mark, Panel, Picture, Raster, Shapes

_MOST_PICTURES = 3


def side_by_side(
    first: Explorer, second: Explorer, of_a: Sequence[Picture], of_b: Sequence[Picture]
) -> list[Picture]:
    """Pair the pictures that have one title, in B's order. If none have, pair them in order."""
    left, right = _distinct(first, of_a), _distinct(second, of_b)
    by_title = {one.title: one for one in reversed(left)}
    alike = [(by_title.pop(one.title), one) for one in right if one.title in by_title]
    pairs = alike or list(zip_longest(left, right))
    more = f"{_MOST_PICTURES} of {len(pairs)} pictures" if len(pairs) > _MOST_PICTURES else ""
    return [_joined(a, b)._replace(note=more) for a, b in pairs[:_MOST_PICTURES]]


def _distinct(explorer: Explorer, pictures: Sequence[Picture]) -> list[Picture]:
    """Detach pictures, and leave out one that repeats a title for another table."""
    tables = {one.title: one.items for one in reversed(pictures)}
    return [_detached(explorer, one) for one in pictures if one.items == tables[one.title]]


def _detached(explorer: Explorer, picture: Picture) -> Picture:
    """Free a picture from its model's own table, as that is at its first threshold."""
    tables = [one for one in explorer.items if picture.items in ("", one.noun)]
    counted = tables[0].counted() if tables else np.zeros(0, bool)

    def freed(mark: Mark, otherwise: Mark | None = None) -> Mark | None:
        shown = mark if mark.row < 0 or counted[mark.row] else otherwise
        return shown and shown._replace(row=-1)

    def detached(layer: Layer) -> Layer:
        if isinstance(layer, Raster):
            marks = {value: freed(mark) for value, mark in layer.key.items()}
            return layer._replace(key={value: mark for value, mark in marks.items() if mark})
        if isinstance(layer, Shapes):
            pairs = ((shape, freed(shape.mark, shape.otherwise)) for shape in layer.shapes)
            return Shapes([one._replace(mark=mark, otherwise=None) for one, mark in pairs if mark])
        return layer

    layers = {key: detached(layer) for key, layer in picture.layers().items()}
    return _with_layers(picture, layers)


def _with_layers(picture: Picture, layers: dict[int, Layer]) -> Picture:
    views = {
        name: [panel._replace(layers=[layers[id(one)] for one in panel.layers]) for panel in view]
        for name, view in picture.views.items()
    }
    return Picture(views, picture.title)


def _is_same(a: Layer, b: Layer) -> bool:
    if isinstance(a, Shapes) or isinstance(b, Shapes):
        return False
    return type(a) is type(b) and a[1:] == b[1:] and np.array_equal(a[0], b[0])


def _joined(a: Picture | None, b: Picture | None) -> Picture:
    """A layer that both have, such as the ground truth, is shared, and a whole such panel too."""
    a, b = a or Picture({}), b or Picture({})
    of_a, of_b = a.layers(), b.layers()
    shared = {k: one for k, own in of_b.items() for one in of_a.values() if _is_same(one, own)}
    shared |= {id(one): one for one in shared.values()}
    panels: dict[str, list[Panel]] = {name: [] for name in [*a.views, *b.views]}
    for letter, picture, layers in ("A", a, of_a), ("B", b, of_b):
        named = {key: shared.get(key) or _named(letter, one) for key, one in layers.items()}
        where = picture.title if a.title != b.title else ""
        for name, view in _with_layers(picture, named).views.items():
            for panel in view:
                is_shared = all(id(one) in shared for one in panel.layers)
                title = ", ".join(filter(None, [letter, where, panel.title]))
                if letter == "B" and is_shared and (twin := _twin(panels[name], panel)) >= 0:
                    panels[name][twin] = panel._replace(title=panel.title or "A and B")
                else:
                    panels[name].append(panel._replace(title=title))
    return Picture(panels, a.title if a.title == b.title else "")


def _twin(panels: list[Panel], panel: Panel) -> int:
    ids = list(map(id, panel.layers))
    return next((at for at, one in enumerate(panels) if list(map(id, one.layers)) == ids), -1)


def _named(letter: str, layer: Layer) -> Layer:
    if isinstance(layer, Raster) and layer.name:
        return layer._replace(name=f"{layer.name} {letter}")
    return layer
