"""Which images belong to which slice."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from cveval.annotations.columns import Catalog, Id, as_id
from cveval.annotations.names import composed, find_images, folded
from cveval.base.aliases import Array, PathLike
from cveval.base.options import listed
from cveval.errors import InputError, brief, some
from cveval.io.column_names import IMAGE
from cveval.io.paths import is_file
from cveval.io.table_files import is_arrow, read_any_table

By: TypeAlias = PathLike | Mapping[str, object] | Mapping[int, object]
NO_GROUP = "(none)"
_IMAGE_COLUMNS = ("image", "imageid", *IMAGE, "name", "id", "sampleid")


def image_groups(images: Catalog, by: By) -> tuple[dict[str, Array], list[str]]:
    """The rising positions of each group's images, and any warning. Groups may overlap."""
    pairs: Iterable[tuple[int, object]]
    table = None
    if hasattr(by, "items"):
        named = list(by.items())
        pairs = _located(images, [key for key, _ in named], [group for _, group in named], "by")
    elif not isinstance(by, str | os.PathLike):
        raise InputError(
            f'by is {brief(by)}, but must be a field of the images, "folder", a CSV file, or a '
            "mapping from image to group."
        )
    elif table := table_of(by):
        pairs = _located(images, *_read(*table), table[0])
    else:
        pairs = enumerate(_field(images, os.fspath(by)))
    members: dict[str, set[int]] = {}
    for at, groups in pairs:
        for group in listed(groups):
            # NaN is how pandas leaves a cell empty.
            if group is not None and group == group and group != "":
                members.setdefault(composed(str(group)), set()).add(at)
    if not members:
        raise InputError(
            f"No image has a group in {brief(table[0] if table else by)}. Fill in the groups."
        )
    members = {name: members[name] for name in sorted(members, key=_natural)}
    warnings, keys = [], {name: folded(name.rstrip(".")) for name in members}
    uses = Counter(keys.values())
    # Numbers such as -1 and 1 are not misspellings of each other.
    if alike := [name for name, key in keys.items() if uses[key] > 1 and name[0].isalpha()]:
        warnings.append(
            f"The groups {some(alike)} are spelled almost alike, and are scored apart. If they are "
            "one, spell them the same."
        )
    if rest := sorted(set(range(len(images))).difference(*members.values())):
        members.setdefault(NO_GROUP, set()).update(rest)
        warnings.append(
            f"{len(rest):,} images have no group ({some(images.ids[at] for at in rest)}), so they "
            f"make the slice {NO_GROUP}."
        )
    return {name: np.array(sorted(places)) for name, places in members.items()}, warnings


def partition(images: Catalog, by: By) -> Array:
    """Number the one group of each image."""
    groups, _ = image_groups(images, by)
    groups.pop(NO_GROUP, None)
    uses = np.bincount(np.concatenate([np.empty(0, int), *groups.values()]), minlength=len(images))
    if (odd := np.flatnonzero(uses != 1)).size:
        raise InputError(
            f"resample_by draws whole groups, but {some(images.take(odd).labels())} are in none or "
            "in several. Give each exactly one group."
        )
    numbers = np.empty(len(images), np.int64)
    for number, members in enumerate(groups.values()):
        numbers[members] = number
    return numbers


def table_of(by: PathLike) -> tuple[str, str] | None:
    """The file and its column, if `by` is of the form FILE or FILE.csv:COLUMN."""
    text = os.fspath(by)
    path, _, column = text.rpartition(":")
    if not column.startswith("//") and (is_file(path) or _is_shards(path)) and not is_file(text):
        return path, column
    is_named = not isinstance(by, str) or text.lower().endswith(
        (".csv", ".tsv", ".txt", ".parquet")
    )
    return (
        (text, "") if is_named or (text != "folder" and is_file(text)) or _is_shards(text) else None
    )


def _is_shards(text: str) -> bool:
    """A bare word is a field, even beside a folder of that name."""
    return any(mark in text for mark in "/\\.") and is_arrow(text)


def _natural(name: str) -> tuple[int, str]:
    """Whole numbers by their value, before other names."""
    return (int(name) if name.isdecimal() and len(name) < 19 else 10**19), name


def _read(path: str, column: str) -> tuple[list[str], list[str]]:
    table = read_any_table(path, known=(*_IMAGE_COLUMNS, *filter(None, [column])))
    image = table.find(*_IMAGE_COLUMNS) or 0
    others = [
        at for at in range(table.width) if at != image and (table.header or "?" * (at + 1))[at]
    ]
    group = table.find(column) if column else others[0] if len(others) == 1 else None
    if group is None:
        raise InputError(
            f"{path}: it needs a column of images and one of groups, and has "
            f"{some(table.header) if table.header else f'{table.width} with no header'}. "
            f"Of several, choose one by its name, as in {path}:COLUMN."
        )
    return table.texts(image), table.texts(group)


def _located(
    images: Catalog, keys: Sequence[object], groups: Sequence[object], source: str
) -> list[tuple[int, object]]:
    """By id or by name, whichever finds more. Images that were not scored are passed over."""
    wanted: list[Id] = [str(key) if (known := as_id(key)) is None else known for key in keys]
    if not (images.find(wanted) >= 0).any() and not (find_images(images, wanted) >= 0).any():
        from cveval.io.csv_table import as_float

        # pandas writes 7.0 for 7 in a column that once had a gap.
        numbers = [as_float(str(key)) for key in wanted]
        wanted = [
            int(n) if n.is_integer() and n < 2**53 else k
            for n, k in zip(numbers, wanted, strict=True)
        ]
    by_id, by_name = images.find(wanted), find_images(images, wanted)
    found = by_id if (by_id >= 0).sum() >= (by_name >= 0).sum() else by_name
    if not (found >= 0).any():
        raise InputError(
            f"{source}: none of its images ({some(wanted)}) is among those that were scored "
            f"({some(filter(None, images.names or ())) or some(images.ids)}). Name them by id or "
            "by file."
        )
    return [(at, group) for at, group in zip(found.tolist(), groups, strict=True) if at >= 0]


def _field(images: Catalog, field: str) -> list[object]:
    entries = images.entries or []
    values = [_member(entry, field) for entry in entries]
    if any(value is not None for value in values):
        if nested := next((value for value in values if isinstance(value, Mapping)), None):
            raise InputError(f"The field {field} has parts. Name one, as in {field}.{min(nested)}.")
        return values
    if field == "folder":
        return _folders(images)
    fields = dict.fromkeys(key for entry in entries for key in entry)
    raise InputError(
        f"The images have no field {brief(field)}"
        + (f", only {some(fields, 12)}" if fields else "")
        + '. Slice by a field of COCO images, by "folder", or by a CSV file of image and group.'
    )


def _member(entry: object, field: str) -> object:
    """A dot leads into a nested object, as in attributes.weather."""
    if not isinstance(entry, Mapping):
        return None
    first, _, rest = field.partition(".")
    return entry[field] if field in entry else _member(entry.get(first), rest)


def _folders(images: Catalog) -> list[object]:
    for names in (images.names or [], images.ids):
        folders = [str(name or "").replace("\\", "/").rpartition("/")[0] for name in names]
        if any(folders):
            return [folder or "." for folder in folders]
    raise InputError(
        f"The names of the images have no folders ({some(images.names or images.ids)}). Slice by "
        "a field, or by a CSV file of image and group."
    )
