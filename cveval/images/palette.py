"""The colour of each class, for masks that are painted and not numbered."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cveval.base.aliases import Array, PathLike
from cveval.base.tensors import as_array
from cveval.errors import InputError, brief
from cveval.io.lists import read_rows

_GAP = r"""[\s,;:"'()\[\]]"""
_CHANNEL = r"(\d{1,9})(?:\.0*)?"
_COLOUR = rf"(?:{_CHANNEL}{_GAP}+{_CHANNEL}{_GAP}+{_CHANNEL}|#([0-9a-fA-F]{{6}}))"
_NAME = r"([^\W\d].*?)"
_LINE = re.compile(rf"{_GAP}*(?:{_NAME}{_GAP}+)??{_COLOUR}(?:{_GAP}+{_NAME})?{_GAP}*")
_BLUE_FIRST = re.compile(r"\bb(lue)?\W*g(reen)?\W*r(ed)?\b", re.IGNORECASE)
_VOID_NAMES = ("void", "ignore")


@dataclass(frozen=True)
class Palette:
    """Colours as R + 256 G + 65536 B, and the label and name (or "") of each."""

    colours: tuple[int, ...]
    labels: tuple[int, ...]
    names: tuple[str, ...]

    def look_up(self, rgb: Array) -> tuple[Array, Array]:
        """The labels of an array of shape (..., 3), and the colours in it that have none."""
        packed = pack_colours(rgb).reshape(-1)
        # Masks are mostly runs, so only the first pixel of each is searched for.
        starts = np.flatnonzero(np.r_[True, packed[1:] != packed[:-1]][: packed.size])
        order = np.argsort(self.colours)
        colours = np.array(self.colours)[order]
        indices = np.searchsorted(colours, packed[starts]).clip(max=len(colours) - 1)
        unknown = rgb.reshape(-1, 3)[starts[colours[indices] != packed[starts]][:1]]
        narrow = min(self.labels) >= 0 and max(self.labels) < 256
        labels = np.array(self.labels, np.uint8 if narrow else np.int64)[order][indices]
        lengths = np.diff(np.r_[starts, packed.size])
        return np.repeat(labels, lengths).reshape(rgb.shape[:-1]), unknown


def pack_colours(rgb: Array) -> Array:
    """R + 256 G + 65536 B as int32, for uint8 of shape (..., 3)."""
    packed = rgb[..., 2].astype(np.int32)
    for channel in (1, 0):
        packed <<= 8
        packed |= rgb[..., channel]
    return packed


def read_palette(source: PathLike | Iterable[Sequence[int]], ignore_index: int | None) -> Palette:
    """Read a palette: (R, G, B) for each class, or a file with such a line for each.

    A line may have a name before or after its colour, and the colour may be `#rrggbb`. A colour
    named "void" or "ignore" gets the label `ignore_index`.
    """
    where = "palette"
    if isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        entries = _entries_of_text(where)
    elif isinstance(source, Iterable):
        entries = [(f"palette, entry {i}", colour, "") for i, colour in enumerate(source)]
    else:
        raise InputError(f"palette is {brief(source)}, but must be a file or a list of colours.")
    if not entries:
        raise InputError(f"{where}: there are no colours here. Write R G B on a line per class.")
    labels: dict[int, int] = {}
    for label, (entry, colour, name) in enumerate(entries):
        rgb = as_array(colour, entry)
        if rgb.shape != (3,) or rgb.dtype.kind not in "ui" or rgb.min() < 0 or rgb.max() > 255:
            raise InputError(f"{entry}: {brief(colour)} is not R, G and B, each from 0 to 255.")
        packed = int(pack_colours(rgb.astype(np.uint8)[None])[0])
        if packed in labels:
            raise InputError(
                f"{entry}: class {labels[packed]} has the colour {brief(colour)} too. "
                "Give each class a colour of its own."
            )
        is_void = name.lower() in _VOID_NAMES
        labels[packed] = ignore_index if is_void and ignore_index is not None else label
    return Palette(tuple(labels), tuple(labels.values()), tuple(name for *_, name in entries))


def _entries_of_text(path: str) -> list[tuple[str, Sequence[int], str]]:
    entries: list[tuple[str, Sequence[int], str]] = []
    for number, line in read_rows(path):
        entry = f"{path}, line {number}"
        if match := _LINE.fullmatch(line[:500]):
            before, *channels, hexadecimal, after = match.groups()
            colour = bytes.fromhex(hexadecimal) if hexadecimal else map(int, channels)
            entries.append((entry, tuple(colour), before or after or ""))
        elif entries or re.search(r"\d", line) or _BLUE_FIRST.search(line):
            raise InputError(
                f"{entry}: {brief(line)} is not a colour. Write R G B, and perhaps a name."
            )
    return entries
