"""Checks of where the outputs go, so that none replaces an input or another output."""

import os
import re
from collections.abc import Iterable, Mapping

import click

from cveval.errors import InputError

# How the JSON, the report, the Markdown, the saved result and the CSV of an earlier run begin.
# An empty file counts too.
_OUR_OWN = (
    rb'\{\s*"format": \d+,\s*"task"|\s*<!doctype html>|### |PK\x03\x04[\s\S]{26}header\.npy'
    rb"|class,.*\n\(all\),|\Z"
)


def check_destinations(
    paths: list[str | None], options: Mapping[str, object], header: str | None = None
) -> None:
    """A file in an input folder is replaced only if it is an output, or starts with `header`."""
    if paths.count("-") > 1:
        raise click.UsageError("Only one output can go to standard output.")
    files = [os.path.realpath(path) for path in paths if path and path != "-"]
    if any(files.count(file) > 1 and not file.startswith("/dev/") for file in files):
        raise click.UsageError("Two outputs would go to one file. Give each its own.")
    values = [v for value in options.values() for v in (value if type(value) is tuple else [value])]
    inputs = [value for value in values if isinstance(value, str)]
    # As in --by FILE.csv:COLUMN.
    inputs += [source.rpartition(":")[0] for source in inputs if ":" in source]
    for path in paths:
        if not path or path == "-":
            continue
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise InputError(f"{path}: its folder does not exist. Create the folder first.")
        if not os.path.isfile(path):
            continue
        if any(os.path.isfile(source) and os.path.samefile(path, source) for source in inputs):
            raise InputError(f"{path}: this is an input too. Write the output to another file.")
        if (folder := _folder_with(path, inputs)) and not _is_output(path, header):
            raise InputError(
                f"{path}: this file is in the input folder {folder}, and cveval did not write it. "
                "Write the output to another file."
            )


def _folder_with(path: str, inputs: Iterable[str]) -> str | None:
    """An input folder that holds the path: one that was given, or one that a file leads to."""
    for source in inputs:
        stem, extension = os.path.splitext(source)
        folders = [source, stem]
        if extension.lower() in (".yaml", ".yml"):
            home = os.path.dirname(source) or "."
            folders += [os.path.join(home, name) for name in ("labels", "images", "val", "valid")]
        for folder in filter(os.path.isdir, folders):
            for resolve in (os.path.abspath, os.path.realpath):
                if resolve(path).startswith(os.path.join(resolve(folder), "")):
                    return folder
    return None


def _is_output(path: str, header: str | None) -> bool:
    with open(path, "rb") as stream:
        start = stream.read(1 << 14)
    return bool(re.match(_OUR_OWN, start) or (header and start.startswith(header.encode())))
