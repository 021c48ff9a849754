"""Recognises the format of a file or folder, and hands it to its reader."""

import os
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.options import ARROW_EXTENSIONS
from cveval.errors import InputError, check_choice, some
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.registry import ARROW_MARK, FORMATS, Format, format_names, reader
from cveval.io.paths import exists, is_file, is_folder, list_folder, read_start
from cveval.io.table_files import has_arrow_magic

_HEAD_BYTES = 1 << 13
_FILES_SAMPLED = 5
_ABOUT_SHARDS = re.compile(r"(\A|/)(state|dataset_\w+)$")


def read_path(path: str, context: ReadContext) -> Annotations:
    """The annotations in a file or a folder."""
    entries = _candidates(context)
    if is_folder(path):
        inner = (os.path.join(path, name) for entry in entries for name in entry.inside)
        path = next(filter(exists, inner), path)
    if is_folder(path):
        entry, files = _in_folder(path, entries, context)
    else:
        entry, files = _of_file(path, entries), {_split_name(path)[0]: path}
    if context.split is not None and not entry.has_splits:
        raise InputError(
            f"split (--split) chooses among the splits of a data.yaml, but {path} is none. Give "
            "the data.yaml as the ground truth, or leave split out."
        )
    # Absurd coordinates overflow on the way, and are refused when the boxes are checked.
    try:
        with np.errstate(all="ignore"):
            found = reader(entry.read)(files, context)
    except InputError as error:
        raise _foreign(next(iter(files.values()), path), error) from None
    return found if entry.protocol is None else replace(found, protocol=entry.protocol)


def read_loaded(given: object, context: ReadContext) -> Annotations:
    """Read the dicts and lists of a file that the caller has loaded."""
    if context.split is not None:
        raise InputError("split chooses among the splits of a data.yaml. Leave it out.")
    for entry in reversed(_candidates(context)):
        if entry.read_loaded is not None:
            return reader(entry.read_loaded)(given, context)
    raise InputError(
        f"{context.source}: the format of dicts and lists is COCO's, and not "
        f"{context.format or 'one that has ' + context.column}. Give the path of the files."
    )


def _foreign(path: str, otherwise: InputError) -> InputError:
    """Say what a file is that could not be read, if its kind is known."""
    from cveval.io.foreign import foreign_error

    return foreign_error(path, "COCO JSON, VOC XML, YOLO text, CSV or Parquet") or otherwise


def _candidates(context: ReadContext) -> list[Format]:
    """List the formats that this side may have, and that give what is scored."""
    if context.format is not None:
        check_choice(context.format_option.split()[0], context.format, format_names())
    side = "gt" if context.is_gt else "pred"
    entries = [e for e in FORMATS if context.format in (None, *e.names) and e.only in (None, side)]
    if not entries:
        raise InputError(
            f"The format {context.format} cannot hold this side. Change {context.format_option}."
        )
    if not (able := [entry for entry in entries if context.column in entry.columns]):
        names = sorted({name for e in FORMATS if context.column in e.columns for name in e.names})
        raise InputError(
            f"{context.source}: its format has no {context.column}. Change iou_type (--iou-type), "
            f"or set {context.format_option} to one of: {', '.join(names)}."
        )
    return able


def _split_name(path: str) -> tuple[str, str]:
    stem, extension = os.path.splitext(os.path.basename(path))
    if extension.lower() == ".gz":
        stem, extension = os.path.splitext(stem)
    return stem, extension.lower()


def _of_file(path: str, entries: list[Format]) -> Format:
    # A pipe can be read once only, so it is not looked at, and is taken for COCO JSON.
    head = "[" if exists(path) and not is_file(path) else _head(path)
    named = [entry for entry in entries if _split_name(path)[1] in entry.extensions]
    marked = _marked(named + entries, [head])
    is_binary = not marked and not named and re.search(r"[\x01-\x08]", head)
    if is_binary or head.startswith("PK\x03\x04"):
        unknown = InputError(
            f"{path}: this is a binary file in a format that cveval does not read. Convert it to "
            f"one of: {', '.join(format_names())}."
        )
        raise _foreign(path, unknown)
    return marked or (named or entries)[-1]


def _marked(entries: list[Format], heads: list[str]) -> Format | None:
    fitting = (e for e in entries if e.mark and any(re.search(e.mark, head) for head in heads))
    return next(fitting, None)


def _in_folder(folder: str, entries: list[Format], context: ReadContext) -> tuple[Format, Files]:
    from cveval.io.folders import list_files

    # A description such as data.yaml is found by its name alone: folders hold other YAML too.
    entries = [entry for entry in entries if not entry.has_splits]
    extensions = tuple({extension for entry in entries for extension in entry.extensions})
    kinds: dict[str, Files] = {}
    for stem, paths in sorted(list_files(folder, extensions).items()):
        for path in paths:
            extension = path[path.rindex(".") :].lower()
            if not _is_companion(stem, path, extension):
                kinds.setdefault(extension, {})[stem] = path
    if not kinds.keys().isdisjoint(ARROW_EXTENSIONS):
        # `datasets` saves JSON about its shards beside them.
        others = {k: p for k, p in kinds.pop(".json", {}).items() if not _ABOUT_SHARDS.search(k)}
        kinds |= {".json": others} if others else {}
    if not kinds:
        if context.is_gt or list_folder(folder) or ".txt" not in extensions:
            raise InputError(
                f"{folder}: there are no annotation files here, whose names end in "
                f"{', '.join(sorted(extensions))}. Check the path."
            )
        kinds[".txt"] = {}
    most = max(map(len, kinds.values()))
    common = sorted(kind for kind, files in kinds.items() if 10 * len(files) > most or not most)
    if len(common) > 1:
        raise InputError(
            f"{folder} holds files of several kinds ({', '.join(common)}). Give one file, or "
            f"choose with {context.format_option}."
        )
    files = kinds[common[0]]
    splits = {"train", "val", "valid", "test"} & {
        stem.partition("/")[0] for stem in files if "/" in stem
    }
    if len(splits) > 1 and context.image_set is None:
        raise InputError(f"{folder} holds the splits {some(sorted(splits))}. Give one's folder.")
    named = [entry for entry in entries if common[0] in entry.extensions]
    # If the first file is empty or damaged, the others still tell the format.
    heads = list(islice(filter(str.strip, map(_head, files.values())), _FILES_SAMPLED))
    return _marked(named, heads) or named[-1], files


def _is_companion(stem: str, path: str, extension: str) -> bool:
    """Whether a file is a list or a note, and not the annotations of an image of that name."""
    if extension != ".txt":
        return stem == "notes" and '"shapes"' not in _head(path)
    from cveval.formats.text_files import is_companion

    return is_companion(stem, path)


def _head(path: str) -> str:
    """The start of a file, for recognition only. Marks are ASCII, so no encoding matters."""
    head = read_start(path, _HEAD_BYTES)
    if has_arrow_magic(head):
        return ARROW_MARK
    if head.startswith(b"\x1f\x8b"):
        packed, head = head, b""
        # The reader will say what is damaged.
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(packed, _HEAD_BYTES)
        head = head.strip() or b"["
    return head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1")
