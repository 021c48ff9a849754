"""Small text files that go with a data set: class names, image sets, label maps."""

import os
import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from cveval.base.aliases import PathLike
from cveval.errors import InputError, brief
from cveval.io.text import read_lines, read_text

_NUMBERED = re.compile(r"""["']?(\d{1,18})["']?(?:\s*[:,;=]\s*|\s+)(\S.*)""")
_VALUE = r"""["']?(-?\d{1,18})(?:\.0*)?["']?"""
_MAPPED = re.compile(rf"{_VALUE}(?:\s*(?:->|[:,;=])\s*|\s+){_VALUE}")
_TITLE = re.compile(r"(class|label|category)?[ _]?names?|classes|labels|categories", re.IGNORECASE)
_TWO_FILES = re.compile(r"(\S+\.[A-Za-z]{3,4})[\s,;]+\S+\.[A-Za-z]{3,4}")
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


def read_class_names(source: PathLike | Iterable[str] | Mapping[int, str]) -> dict[int, str]:
    """The name of each class, by its number, in rising order of numbers.

    `source` is the names themselves, or a file. A text file has one name a line, class 0 first,
    or a number and a name on each line. A JSON or YAML file has a list or a mapping, perhaps
    under the key `names`, `classes` or `id2label`.
    """
    where: str = "class_names"
    names: Any = source
    if isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        names = _load_structured(where) if _is_structured(where) else _names_of_text(where)
        if isinstance(names, dict):
            names = next((names[k] for k in ("names", "classes", "id2label") if k in names), names)
    if isinstance(names, Mapping):
        numbered = {_whole_number(key, where): name for key, name in names.items()}
    elif isinstance(names, Iterable) and not isinstance(names, str | set | frozenset):
        numbered = dict(enumerate(names))
    else:
        numbered = {}
    if not numbered or any(isinstance(name, dict | list) for name in numbered.values()):
        raise InputError(f"{where}: there is no list of names here. List one name for each class.")
    return {number: str(numbered[number]) for number in sorted(numbered)}


def read_image_set(source: PathLike | Iterable[str]) -> list[str]:
    """The image names of a list file, or the names themselves: in order, each once.

    A line is a name. As in the VOC devkit, the flag of a `name flag` list selects nothing.
    Of a line with two file names, a photograph's and its label's, the first is taken.
    """
    where = "image_set"
    if isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        names = [line for _, line in read_rows(source)]
        for form in (_FLAGGED, _TWO_FILES):
            if all(matches := [form.fullmatch(name) for name in names]):
                names = [match[1] for match in matches if match]
        names = [_unquote(name) for name in names]
    else:
        names = [str(name) for name in source]
    if not names:
        raise InputError(f"{where}: there are no image names here. List one name on each line.")
    return list(dict.fromkeys(names))


def read_label_map(source: PathLike | Mapping[int, int], option: str) -> dict[int, int]:
    """The new label of each stored value: a mapping, a JSON or YAML file, or `OLD NEW` lines."""
    where: str = option
    pairs: Any = source
    if isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        pairs = _load_structured(where) if _is_structured(where) else _pairs_of_text(where)
    if not isinstance(pairs, Mapping) or not pairs:
        raise InputError(f"{where}: this is no label map. Give a new label for each old one.")
    return {_whole_number(old, where): _whole_number(new, where) for old, new in pairs.items()}


def _names_of_text(path: str) -> list[str] | dict[int, str]:
    rows = read_rows(path)
    matches = [_NUMBERED.fullmatch(line) for _, line in rows]
    title = next((place for place, match in enumerate(matches) if match), len(rows))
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


def _unique(path: str, entries: list[tuple[int, int, Any]]) -> dict[int, Any]:
    found: dict[int, Any] = {}
    for number, key, value in entries:
        if found.setdefault(key, value) != value:
            raise InputError(f"{path}, line {number}: {key} is listed twice. Keep one line.")
    return found


def _is_structured(path: str) -> bool:
    return path.lower().endswith((".json", ".yaml", ".yml"))


def _load_structured(path: str) -> Any:
    text = read_text(path)
    try:
        if path.lower().endswith(".json"):
            import json

            return json.loads(text)
        import yaml

        # This loader keeps every value as text, so a class named "no" does not become False.
        return yaml.load(text, yaml.BaseLoader)
    except Exception as error:  # The two parsers share no narrower kind of error.
        raise InputError(f"{path}: this file cannot be parsed. Mend it here: {error}") from None


def _whole_number(value: Any, where: str) -> int:
    if isinstance(value, Integral | str) and re.fullmatch(r"-?\d{1,18}", str(value).strip()):
        return int(value)
    raise InputError(f"{where}: {brief(value)} stands for a label, but is not a whole number.")


def _unquote(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
