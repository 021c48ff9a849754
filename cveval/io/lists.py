"""Small text files that go with a data set: class names, image sets, label maps."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from itertools import dropwhile
from numbers import Integral
from typing import TypeAlias, TypeVar

from cveval.base.aliases import PathLike
from cveval.errors import InputError, brief
from cveval.io.text import read_lines, read_text

T = TypeVar("T")
ClassNames: TypeAlias = PathLike | Iterable[str] | Mapping[int, str]

_MOST_REUSE = 100
_WHOLE = re.compile(r"-?\d{1,18}")
_NAME_KEYS = ("names", "classes", "id2label", "labels")
# Of CVAT's labelmap.txt: a name, its colour, its parts and its actions.
_COLOURED = re.compile(r"(.+?):[\d\s,;]*:[^:]*:[^:]*")
_NUMBER_COLUMNS = ("idx", "id", "index", "class_id", "label_id", "value")
_NAME_COLUMNS = ("name", "class_name", "label_name", "class", "label")
_CELL_GAP = re.compile(r" *[,;\t] *")
_NUMBERED = re.compile(r"""["']?(\d{1,18})["']?(?:\s*[:,;=]\s*|\s+)(\S.*)""")
_VALUE = r"""["']?(-?\d{1,18})(?:\.0*)?["']?"""
_MAPPED = re.compile(rf"{_VALUE}(?:\s*(?:->|[:,;=])\s*|\s+){_VALUE}")
_TITLE = re.compile(r"(class|label|category)?[ _]?names?|classes|labels|categories", re.IGNORECASE)
# Neither a colour such as #80ff00 nor a spreadsheet's error value is a comment.
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6}\b|N/A|[A-Z/0]+[!?])|sep=?$")
_NEW_FIRST = re.compile(r"\W*(new|to|target|train|dst|mapped)[^,;\t]*[,;\t]", re.IGNORECASE)
_FLAGGED = re.compile(r"(.*\S)\s+(?:-1|0|1)")


def read_rows(path: PathLike) -> list[tuple[int, str]]:
    """Numbered lines, without comments, blank rows and what a spreadsheet adds."""
    rows = ((number, line.strip(",; \t\x1a\ufeff")) for number, line in read_lines(path))
    return [
        (number, line) for number, line in rows if line.strip('",; \t') and not _COMMENT.match(line)
    ]


def read_class_names(source: ClassNames) -> dict[int, str]:
    """The name of each class, by its number, in rising order of numbers.

    `source` is the names themselves, or a file. A text file has one name a line, class 0 first,
    or a number and a name on each line; CVAT's labelmap.txt and LabelMe's labels.txt are such.
    A JSON or YAML file has a list or a mapping, perhaps under the key `names`, `classes`,
    `id2label` or, as in the dataset.json of nnU-Net and the Medical Decathlon, `labels`.
    """
    where = "class_names"
    names: object = source
    if isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        names = _names_of_document(where) if _is_structured(where) else _names_of_text(where)
        if isinstance(names, list) and names[:1] == ["__ignore__"]:
            names = names[1:]  # LabelMe numbers it -1.
    if isinstance(names, Mapping):
        numbered = {_whole_number(key, where): name for key, name in names.items()}
    elif isinstance(names, Iterable) and not isinstance(names, str | set | frozenset):
        numbered = dict(enumerate(names))
    else:
        numbered = {}
    if not numbered or any(isinstance(name, dict | list) for name in numbered.values()):
        raise InputError(f"{where}: there is no list of names here. List one name for each class.")
    return {number: str(numbered[number]) for number in sorted(numbered)}


def _names_of_document(path: str) -> object:
    names = load_structured(path)
    if isinstance(names, dict):
        names = next((names[key] for key in _NAME_KEYS if key in names), names)
    if not isinstance(names, dict) or all(map(_is_whole, names)):
        return names
    # nnU-Net gives each name its label, or the several labels of a region.
    single = {
        name: label[0] if isinstance(label, list) else label
        for name, label in names.items()
        if not isinstance(label, list) or len(label) == 1
    }
    if not all(map(_is_whole, single.values())):
        return names
    grouped = [one for label in names.values() if isinstance(label, list) for one in label]
    unnamed = {_whole_number(label, path): str(label) for label in grouped}
    return unnamed | {int(label): name for name, label in reversed(single.items())}


def read_image_set(source: PathLike | Iterable[str]) -> list[str]:
    """The image names of a list file, or the names themselves: in order, each once.

    A line is a name. As in the VOC devkit, the flag of a `name flag` list selects nothing.
    """
    where = "image_set"
    if isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        names = [line for _, line in read_rows(source)]
        if all(matches := [_FLAGGED.fullmatch(name) for name in names]):
            names = [match[1] for match in matches if match]
        names = [_unquote(name) for name in names]
    else:
        names = [str(name) for name in source] if isinstance(source, Iterable) else []
    if not names:
        raise InputError(f"{where}: there are no image names here. List one name on each line.")
    return list(dict.fromkeys(names))


def read_label_map(source: PathLike | Mapping[int, int], option: str) -> dict[int, int]:
    """The new label of each stored value: a mapping, a JSON or YAML file, or `OLD NEW` lines."""
    where: str = option
    pairs: object = source
    if isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        pairs = load_structured(where) if _is_structured(where) else _pairs_of_text(where)
    if not isinstance(pairs, Mapping) or not pairs:
        raise InputError(f"{where}: this is no label map. Give a new label for each old one.")
    return {_whole_number(old, where): _whole_number(new, where) for old, new in pairs.items()}


def _names_of_text(path: str) -> list[str] | dict[int, str]:
    rows = read_rows(path)
    if mapped := _names_of_labelmap(path, rows):
        return mapped
    if any(_is_wide_header(line) for _, line in rows[:5]) and (listed := _names_of_table(path)):
        return listed
    matches = [_NUMBERED.fullmatch(line) for _, line in rows]
    title = next((at for at, match in enumerate(matches) if match), len(rows))
    if all(matches[title:]) and len(rows) - title > max(1, title):
        return _unique(
            path,
            [
                (number, int(match[1]), _unquote(match[2]))
                for (number, _), match in zip(rows, matches, strict=True)
                if match
            ],
        )
    if len(rows) == 1:
        return [_unquote(name) for name in re.split("[,;\t]", rows[0][1])]
    names = [_unquote(line) for _, line in rows]
    return names[1:] if names and _TITLE.fullmatch(names[0]) else names


def _names_of_labelmap(path: str, rows: list[tuple[int, str]]) -> list[str] | None:
    """Of CVAT's labelmap.txt, if most lines have its form. A spreadsheet may have added quotes."""
    lines = [(number, line.replace('"', "")) for number, line in rows]
    # A title has fewer colons than the three of an entry.
    entries = list(dropwhile(lambda row: row[1].count(":") < 3 or row[1][0] == "#", lines))
    matches = [_COLOURED.fullmatch(line) for _, line in entries]
    if 2 * sum(map(bool, matches)) <= len(rows):
        return None
    if None in matches:
        number, line = entries[matches.index(None)]
        raise InputError(
            f"{path}, line {number}: {brief(line)} is not of the form NAME:R,G,B:PARTS:ACTIONS, as "
            "the other lines are. Correct or remove it."
        )
    return [match[1].strip() for match in matches if match]


def _is_wide_header(line: str) -> bool:
    titles = {_unquote(cell).casefold() for cell in _CELL_GAP.split(line)}
    return len(titles) > 2 and all(titles & {*names} for names in (_NUMBER_COLUMNS, _NAME_COLUMNS))


def _names_of_table(path: str) -> dict[int, str] | None:
    """Of a table with further columns, such as ADE20K's objectInfo150.csv."""
    from cveval.io.csv_table import read_table

    table = read_table(path, header=True, known=_NAME_COLUMNS)
    numbers, names = (table.find(*titles) for titles in (_NUMBER_COLUMNS, _NAME_COLUMNS))
    if numbers is None or names is None or not len(table):
        return None
    rows = zip(table.lines, table.cells(numbers), table.cells(names), strict=True)
    return _unique(
        path, [(at, _whole_number(n, f"{path}, line {at}"), name) for at, n, name in rows]
    )


def _pairs_of_text(path: str) -> dict[int, int]:
    entries = []
    for number, line in read_rows(path):
        if match := _MAPPED.fullmatch(line.split("#")[0].strip()):
            entries.append((number, int(match[1]), int(match[2])))
        elif entries or re.search(r"\d", line) or _NEW_FIRST.match(line):
            raise InputError(
                f"{path}, line {number}: {brief(line)} is not of the form OLD NEW. "
                "Write the stored value, then its new label, as whole numbers."
            )
    return _unique(path, entries)


def _unique(path: str, entries: list[tuple[int, int, T]]) -> dict[int, T]:
    found: dict[int, T] = {}
    for number, key, value in entries:
        if found.setdefault(key, value) != value:
            raise InputError(f"{path}, line {number}: {key} is listed twice. Keep one line.")
    return found


def _is_structured(path: str) -> bool:
    return path.lower().endswith((".json", ".yaml", ".yml"))


def load_structured(path: str) -> object:
    """The content of a JSON or YAML file. Of YAML, every value is text."""
    text = read_text(path)
    try:
        if path.lower().endswith(".json"):
            return json.loads(text)
        import yaml

        # This loader keeps every value as text, so a class named "no" does not become False.
        document = yaml.load(text, yaml.BaseLoader)
    except Exception as error:  # The two parsers share no narrower kind of error.
        raise InputError(f"{path}: this file cannot be parsed. Mend it here: {error}") from None
    _check_expansion(document, _MOST_REUSE * (len(text) + 1), path)
    return document


def _check_expansion(document: object, most: int, path: str) -> None:
    """Anchors that refer to anchors let a few lines stand for billions of values."""
    pending = [document]
    while pending and most >= 0:
        value = pending.pop()
        members = list(value.values()) if isinstance(value, dict) else value
        if isinstance(members, list | str):
            most -= len(members)
            pending += members if isinstance(members, list) else ()
    if most < 0:
        raise InputError(
            f"{path}: its YAML anchors repeat values until it is over {_MOST_REUSE} times as "
            "large. Write the values out, without & and *."
        )


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral | str) and _WHOLE.fullmatch(str(value).strip()) is not None


def _whole_number(value: object, where: str) -> int:
    if _is_whole(value):
        return int(str(value))
    raise InputError(f"{where}: {brief(value)} stands for a label, but is not a whole number.")


def _unquote(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
