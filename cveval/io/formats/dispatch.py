"""Recognises the format of a file or folder, and hands it to its reader."""

import os
import re
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.errors import InputError, check_choice, some
from cveval.io.formats.common.assembly import assemble
from cveval.io.formats.common.context import Files, Side
from cveval.io.formats.common.raw import Objects
from cveval.io.formats.common.text_rows import data_lines, parse_line
from cveval.io.images.pairing import list_files
from cveval.io.text import decode, read_bytes, unreadable


class Reader(NamedTuple):
    """A module of this package, whose function `read_<module>` takes `Files` and a `Side`."""

    module: str
    # The values of gt_format and pred_format that it serves.
    formats: tuple[str, ...]
    extensions: tuple[str, ...]
    # What marks the start of a file as this reader's.
    mark: str


_XML_START = r"\A\s*(<[?!][^>]*>\s*)*<(\w+:)?"
# Where several fit a file, the first has it.
READERS = (
    Reader("cvat", ("cvat",), (".xml",), _XML_START + r"annotations\b"),
    Reader("voc_xml", ("voc",), (".xml",), r"\A\s*<"),
    Reader("labelme", ("labelme",), (".json",), r'\A\s*\{(?s:.*)"(shapes|imageData|imagePath)"'),
    Reader(
        "csv_boxes", ("csv",), (".csv", ".tsv"), r"(?i)\b(x_?min|x1|left|width|w)\W*[,;\t]\W*[a-z]"
    ),
    Reader("text_files", ("yolo", "text", "text-score-last", "voc"), (".txt",), ""),
)
FORMATS = ("coco", *dict.fromkeys(name for reader in READERS for name in reader.formats))

_HEAD_BYTES = 1 << 13
_COMPANIONS = re.compile(
    r"(predefined_)?classes|labels?|labelmap|readme.*|licen[cs]e|notes|train|val|valid|test|trainval",
    re.IGNORECASE,
)


def read_side(side: Side) -> Annotations | str:
    """The annotations at `side.source`, or the path of the COCO file that holds them."""
    if side.format is not None:
        check_choice(side.format_option.split()[0], side.format, FORMATS)
    path = _descend(side)
    reader, files = _in_folder(path, side) if os.path.isdir(path) else _of_file(path, side)
    if reader is None:
        return next(iter(files.values()))
    module = import_module(f"{__package__}.{reader.module}")
    read: Callable[[Files, Side], Objects] = getattr(module, f"read_{reader.module}")
    # Absurd coordinates overflow on the way, and are refused when the boxes are checked.
    with np.errstate(all="ignore"):
        return assemble(read(files, side), side)


def _descend(side: Side) -> str:
    """From the root of a VOC or YOLO data set to its annotations."""
    path = side.source
    if os.path.isdir(path):
        inner = ["Annotations"] if side.is_truth and side.format in (None, "voc") else []
        if side.format in (None, "yolo"):
            inner += ["data.yaml", "dataset.yaml", "labels"] if side.is_truth else ["labels"]
        found = (os.path.join(path, name) for name in inner)
        path = next(filter(os.path.exists, found), path)
    if side.is_truth and path.lower().endswith((".yaml", ".yml")):
        from cveval.io.formats.yolo_project import open_description

        side.format = side.format or "yolo"
        return open_description(path, side)
    return path


def _candidates(side: Side) -> list[Reader]:
    return [
        reader
        for reader in READERS
        if side.format in (None, *reader.formats)
        # The devkit's text files hold results only.
        and not (side.is_truth and side.format == "voc" and ".txt" in reader.extensions)
    ]


def _of_file(path: str, side: Side) -> tuple[Reader | None, Files]:
    """The reader of one file, or None for COCO JSON."""
    stem, extension = os.path.splitext(os.path.basename(path))
    readers, head, files = _candidates(side), _head(path), {stem: path}
    if side.format is None and head.lstrip()[:1] in ("{", "[", "\x1f"):
        readers = [r for r in readers if ".json" in r.extensions and re.search(r.mark, head)]
        return next(iter(readers), None), files
    if head.startswith("PK\x03\x04"):
        raise InputError(f"{path}: this is a zip file or a workbook. Unpack it, or save it as CSV.")
    named = [reader for reader in readers if extension.lower() in reader.extensions]
    # A table is often saved as .txt.
    readers = readers if not named or extension.lower() == ".txt" else named
    marked = [reader for reader in readers if re.search(reader.mark, head)]
    if side.format is None and extension.lower() == ".json":
        return None, files
    return (marked or readers)[0], files


def _in_folder(folder: str, side: Side) -> tuple[Reader | None, Files]:
    readers = _candidates(side)
    extensions = tuple({extension for reader in readers for extension in reader.extensions})
    kinds: dict[str, Files] = {}
    for stem, paths in sorted(list_files(folder, extensions).items()):
        for path in paths:
            extension = path[path.rindex(".") :].lower()
            if not _is_companion(stem, path, extension):
                kinds.setdefault(extension, {})[stem] = path
    if not kinds:
        if side.is_truth or os.listdir(folder) or ".txt" not in extensions:
            raise InputError(
                f"{folder}: there are no annotation files here, whose names end in "
                f"{', '.join(sorted(extensions))}. Check the path."
            )
        return readers[-1], {}
    most = max(map(len, kinds.values()))
    common = sorted(extension for extension, files in kinds.items() if 10 * len(files) > most)
    if len(common) > 1:
        raise InputError(
            f"{folder} holds files of several kinds ({', '.join(common)}). Give one file, or "
            f"choose with {side.format_option}."
        )
    files = kinds[common[0]]
    splits = {"train", "val", "valid", "test"} & {
        stem.partition("/")[0] for stem in files if "/" in stem
    }
    if len(splits) > 1 and side.image_set is None:
        raise InputError(f"{folder} holds the splits {some(sorted(splits))}. Give one's folder.")
    if common[0] == ".txt":
        return readers[-1], files
    # If the first file is damaged, the others still tell which reader should say so.
    reader = next(
        filter(None, (_of_file(path, side)[0] for path in list(files.values())[:5])), None
    )
    if reader is None and len(files) > 1:
        raise InputError(
            f"{folder} holds several JSON files, which do not look like LabelMe's: "
            f"{some(files)}. Give one COCO file, or set {side.format_option} to labelme."
        )
    return reader, files


def _is_companion(stem: str, path: str, extension: str) -> bool:
    """Whether a file is a list or a note, and not the annotations of an image of that name."""
    if not _COMPANIONS.fullmatch(stem.rpartition("/")[2]):
        return False
    if extension != ".txt":
        return stem == "notes" and '"shapes"' not in _head(path)
    first = next(data_lines(read_bytes(path), path), None)
    return first is not None and parse_line(first[1]) is None


def _head(path: str) -> str:
    """The start of a file as text, for recognition only."""
    try:
        with open(path, "rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        return decode(head, path).removeprefix("\xef\xbb\xbf")
    except InputError:
        return head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1")
