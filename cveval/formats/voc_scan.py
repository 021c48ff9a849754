"""The fast route for VOC XML. A file that it declines is read with lxml."""

import re
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cveval.base.aliases import Array
from cveval.formats.buffers import join_files, new_words, word_texts
from cveval.formats.common.raw import RawImage, RawObject, as_flag, image_size
from cveval.io.csv_table import as_float
from cveval.kernels.plain_xml import Elements, scan_elements

T = TypeVar("T")

CORNERS = ("xmin", "ymin", "xmax", "ymax")
_DECLARATION = re.compile(rb"\A<\?xml[ -=?-~]*>")


class _Forest:
    """The elements of many files. Position -1 is an element that is absent, and has no text."""

    def __init__(self, contents: list[bytes]) -> None:
        text, ends = join_files([_DECLARATION.sub(b"", content) for content in contents])
        # VOC's elements average 30 bytes. Files far denser than that are declined.
        room = len(text) // 8
        words = new_words(room)
        out = Elements(*np.empty((3, room), np.int32), np.empty(len(contents), np.int32))  # type: ignore[call-arg]
        count = scan_elements(text, ends, words, out)
        self.words = [*word_texts(text, words), ""]
        self.numbers = {word: number for number, word in enumerate(self.words)}
        self.tag, self.text = np.append(out.tag[:count], -1), np.append(out.text[:count], -1)
        self.parent, self.roots = out.parent[:count], out.roots

    def tagged(self, tag: str) -> Array:
        return np.flatnonzero(self.tag == self.numbers.get(tag, -2))

    def child(self, parents: Array, tag: str) -> Array:
        """The first child of each parent that has this tag."""
        found, first = self.tagged(tag), np.full(len(self.tag), -1)
        having, at = np.unique(self.parent[found], return_index=True)
        first[having] = found[at]
        first[-1] = -1
        return first[parents]

    def values(self, parents: Array, tag: str, convert: Callable[[str], T]) -> list[T]:
        """The text of that child, converted once for each different text."""
        texts = self.text[self.child(parents, tag)].tolist()
        converted = {text: convert(self.words[text]) for text in set(texts)}
        return [converted[text] for text in texts]


def scan_pages(names: list[str], contents: list[bytes]) -> list[RawImage | None]:
    """The page of each file, or None where anything is out of the ordinary."""
    forest = _Forest(contents)
    roots = forest.roots
    # XML reads a carriage return within a text as a line feed.
    if any("\r" in word for word in forest.words):
        return [None] * len(names)
    objects = forest.tagged("object")
    objects = objects[np.isin(forest.parent[objects], roots[roots >= 0])]
    boxes = forest.child(objects, "bndbox")
    corners = np.array([forest.values(boxes, tag, as_float) for tag in CORNERS]).T
    labels, flags = (
        forest.values(objects, "name", str),
        forest.values(objects, "difficult", as_flag),
    )
    sound = np.isfinite(corners).all(axis=1)
    for tag in ("score", "confidence"):
        sound &= forest.child(objects, tag) < 0

    shapes: dict[int, list[RawObject]] = {}
    odd = set(roots[~np.isin(roots, forest.tagged("annotation"))].tolist())
    rows = zip(
        forest.parent[objects].tolist(),
        labels,
        corners.tolist(),
        flags,
        sound.tolist(),
        strict=True,
    )
    for root, label, box, difficult, is_sound in rows:
        shapes.setdefault(root, []).append(RawObject(label, box, [], bool(difficult)))
        if not (is_sound and label) or difficult is None:
            odd.add(root)
    size = forest.child(roots, "size")
    sides = forest.values(size, "width", str), forest.values(size, "height", str)
    pages = zip(names, roots.tolist(), forest.values(roots, "filename", str), *sides, strict=True)
    return [
        RawImage(name, file_name or None, image_size(width, height), shapes[root])
        if root in shapes and root not in odd
        else None
        for name, root, file_name, width, height in pages
    ]
