"""Named groups of labels that may overlap, such as BraTS's whole tumour and tumour core."""

import os
import re
from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple, TypeAlias

from cveval.base.options import listed
from cveval.errors import InputError, brief
from cveval.io.paths import is_file

Regions: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]

_LABELS = r"\d+(?:\s*[,+]\s*\d+)*"
_ENTRY = re.compile(rf"\s*([^=:;,]*[^=:;,\s])\s*[=:]\s*({_LABELS})(?:\s*[;,]\s*|\s+|$)")
_FORM = 'Write them as in "WT=1,2,3;TC=1,3;ET=3", or give a JSON or YAML file.'


class NnUnetLabels(NamedTuple):
    """What a dataset.json lists, without the background. `void` is its label "ignore"."""

    regions: Regions
    void: int | None


def read_regions(source: object) -> Regions:
    """From a mapping of names to labels, its text form, or a file that holds one."""
    where = "regions"
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_file(source)):
        from cveval.io.lists import load_structured

        if (listing := nnunet_labels(source)) is not None:
            return listing.regions
        where = os.fspath(source)
        source = load_structured(where)
    if isinstance(source, str):
        entries = _ENTRY.findall(source)
        if not entries or _ENTRY.sub("", source).strip():
            raise InputError(f"regions is {brief(source)}, which names no labels. {_FORM}")
        source = dict(entries)
        if len(source) < len(entries):
            raise InputError("regions has one name twice. Give each region its own.")
    if not isinstance(source, Mapping) or not source:
        raise InputError(f"{where}: there are no regions here. {_FORM}")
    return tuple((str(name), _labels(given, name, where)) for name, given in source.items())


def nnunet_labels(source: object) -> NnUnetLabels | None:
    """None unless `source` is the path of a dataset.json of nnU-Net or the Decathlon."""
    if not (isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".json")):
        return None
    from cveval.io.lists import load_structured

    document = load_structured(path := os.fspath(source))
    labels = document.get("labels") if isinstance(document, dict) else None
    if not isinstance(labels, dict) or not labels:
        return None
    if all(key.isdigit() for key in labels):  # The Decathlon maps labels to names.
        labels = {str(name): label for label, name in labels.items()}
    found = {name: _labels(given, name, path) for name, given in labels.items()}
    void = found.pop("ignore", (None,))[0]
    return NnUnetLabels(tuple(entry for entry in found.items() if entry[1] != (0,)), void)


def _is_file(text: str) -> bool:
    return text.lower().endswith((".json", ".yaml", ".yml")) or is_file(text)


def _labels(given: object, name: object, where: str) -> tuple[int, ...]:
    labels = re.split(r"\s*[,+]\s*", given) if isinstance(given, str) else listed(given)
    texts = [str(label).removesuffix(".0") for label in labels if isinstance(label, Real | str)]
    is_whole = len(texts) == len(labels) > 0
    if not is_whole or not all(re.fullmatch(r"\d{1,18}", text) for text in texts):
        raise InputError(
            f"{where}: {brief(name)} is {brief(given)}, but must be labels: whole numbers from 0."
        )
    return tuple(sorted(set(map(int, texts))))
