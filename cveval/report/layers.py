"""Turns pictures into what the page's scripts draw, and scales their arrays down."""

import base64
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from cveval.base.aliases import Array
from cveval.base.text import printable
from cveval.drawing.pictures import Heat, Layer, Mark, Photo, Picture, Raster, Shapes
from cveval.labels.cells import compact
from cveval.report.arrays import Store

PHOTO_SIDE, RASTER_SIDE, HEAT_SIDE = 1024, 1280, 640
# An odd number, so that the middle of a scale is a level.
_LEVELS = 65
_FARTHEST = 1e9


class Pictures:
    """Packs pictures one at a time, so that their full arrays need not be kept."""

    def __init__(self, store: Store) -> None:
        self.store = store
        # The meaning, colour, `is_error` and `is_dashed` of the marks, each once.
        self.styles: dict[tuple[str, str, bool, bool], int] = {}
        # As data URIs.
        self.photos: dict[str, int] = {}

    def pack(self, picture: Picture, new_rows: Array) -> dict[str, object]:
        """`new_rows` has the page's row for each of the table's own, and then -1."""
        layers = picture.layers()
        index = dict(zip(layers, range(len(layers)), strict=True))
        views = [
            {
                "name": printable(name),
                "panels": [
                    {
                        "size": [float(side) for side in panel.size],
                        "title": printable(panel.title),
                        "layers": [index[id(layer)] for layer in panel.layers],
                    }
                    for panel in view
                ],
            }
            for name, view in picture.views.items()
        ]
        return {
            "title": printable(picture.title),
            "note": printable(picture.note),
            "rows": None if picture.rows is None else new_rows[list(picture.rows)].tolist(),
            "views": views,
            "layers": [self._layer(layer, new_rows) for layer in layers.values()],
        }

    def _layer(self, layer: Layer, new_rows: Array) -> dict[str, object]:
        if isinstance(layer, Photo):
            photo = self.photos.setdefault(_data_uri(layer), len(self.photos))
            return {"kind": "photo", "photo": photo}
        if isinstance(layer, Shapes):
            shapes = layer.shapes
            return {
                "kind": "shapes",
                "kinds": [shape.kind for shape in shapes],
                "at": [one.at if one.kind == "mask" else _rounded(one.at) for one in shapes],
                "tags": [printable(shape.tag) for shape in shapes],
                "marks": self._marks([shape.mark for shape in shapes], new_rows),
                "otherwise": self._marks([shape.otherwise for shape in shapes], new_rows),
            }
        codes, marks = _levels(layer) if isinstance(layer, Heat) else _regions(layer)
        flat = codes.reshape(-1)
        starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
        packed: dict[str, object] = {
            "kind": "raster",
            "name": printable(layer.name),
            "size": codes.shape[::-1],
            "opacity": layer.opacity,
            "codes": self.store.add(flat[starts]),
            "lengths": self.store.add(np.diff(starts, append=len(flat))),
            "marks": self._marks([None, *marks], new_rows),
        }
        if isinstance(layer, Heat):
            return packed | {"scale": [[f"{end:.3g}" for end in layer.limits], list(layer.colours)]}
        return packed | {"hasOutlines": layer.has_outlines}

    def _marks(self, marks: Sequence[Mark | None], new_rows: Array) -> list[list[Any]]:
        """Give the style, the text and the row of each, as columns. No mark has the style -1."""
        styles = [
            self.styles.setdefault(
                (printable(one.meaning), one.colour, bool(one.is_error), bool(one.is_dashed)),
                len(self.styles),
            )
            if one
            else -1
            for one in marks
        ]
        rows = new_rows[[one.row if one else -1 for one in marks]]
        texts = [printable(one.text) if one else "" for one in marks]
        return [styles, texts, np.diff(rows, prepend=0).tolist()]


def _rounded(coordinates: Any) -> list[float]:
    flat = np.nan_to_num(np.asarray(coordinates, float).ravel()).clip(-_FARTHEST, _FARTHEST)
    return [int(value) if value % 1 == 0 else value for value in flat.round(4).tolist()]


def _edges(shape: tuple[int, ...], side: int) -> list[Array]:
    """Cut the rows and the columns into as many blocks as the scaled array has pixels."""
    scale = min(1, side / max(shape[:2]))
    counts = [max(1, round(length * scale)) for length in shape[:2]]
    return [np.arange(n) * length // n for n, length in zip(counts, shape, strict=False)]


def _pooled(values: Array, edges: list[Array], pick: np.ufunc) -> Array:
    return pick.reduceat(pick.reduceat(values, edges[1], axis=1), edges[0], axis=0)


def _regions(layer: Raster) -> tuple[Array, list[Mark]]:
    """Give the marks that are drawn, and for each pixel one more than its mark's index, or 0."""
    labels, edges = layer.labels, _edges(layer.labels.shape, RASTER_SIDE)
    values = np.array(sorted(layer.key), np.int64)
    small = labels[np.ix_(*edges)].astype(np.int64)
    errors = [value for value, mark in layer.key.items() if mark.is_error]
    if errors and small.shape != labels.shape:
        is_error = np.isin(labels, errors)
        worst = _pooled(np.where(is_error, labels, labels.min()), edges, np.maximum)
        small = np.where(_pooled(is_error, edges, np.maximum), worst, small)
    present, codes = compact(small.ravel())
    is_drawn = np.isin(present, values) & (np.bincount(codes, minlength=len(present)) > 0)
    marks = [layer.key[value] for value in present[is_drawn].tolist()]
    return (is_drawn.cumsum() * is_drawn)[codes].reshape(small.shape), marks


def _levels(layer: Heat) -> tuple[Array, list[Mark]]:
    """Do the same for a scale. Of each block of pixels, the value farthest from 0 is kept."""
    edges, (low, high) = _edges(layer.values.shape, HEAT_SIDE), layer.limits
    least, most = (_pooled(layer.values, edges, pick).astype(float) for pick in (np.fmin, np.fmax))
    shares = (np.where(-least > most, least, most) - low) / ((high - low) or 1)
    codes = np.where(np.isnan(shares), 0, 1 + np.rint(shares.clip(0, 1) * (_LEVELS - 1)))
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in layer.colours])
    steps = np.linspace(0, 1, _LEVELS)
    colours = np.column_stack([np.interp(steps, np.linspace(0, 1, len(stops)), c) for c in stops.T])
    texts = [f"about {low + step * (high - low):.3g}" for step in steps]
    texts[0] = f"{texts[0]} or less" if (shares < 0).any() else texts[0]
    texts[-1] = f"{texts[-1]} or more" if (shares > 1).any() else texts[-1]
    hexes = ("#" + colour.round().astype(np.uint8).tobytes().hex() for colour in colours)
    return codes.astype(np.uint8), [Mark("", *pair) for pair in zip(hexes, texts, strict=True)]


def _data_uri(photo: Photo) -> str:
    image, size = photo.image, [len(edges) for edges in _edges(photo.image.shape, PHOTO_SIDE)]
    image = cv2.resize(np.ascontiguousarray(image), size[::-1], interpolation=cv2.INTER_AREA)
    kind = "png" if photo.is_exact else "jpeg"
    options = [cv2.IMWRITE_PNG_COMPRESSION, 6] if photo.is_exact else [cv2.IMWRITE_JPEG_QUALITY, 85]
    encoded = cv2.imencode(f".{kind}", image, options)[1].tobytes()
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}"
