"""Checks of where the outputs go, so that none replaces an input or another output."""

import os
import re
import sys
from collections.abc import Iterable, Mapping

import click

from cveval.base.urls import protocol_of
from cveval.errors import InputError
from cveval.io.given import unchained
from cveval.io.paths import absolute, archive_of, is_file, is_folder, is_same_file, read_start, real

# How the JSON, the report, the Markdown, the saved result and the CSV of an earlier run begin.
# An empty file counts too.
_OUR_OWN = (
    rb'\{\s*"format": \d+,\s*"task"|\s*<!doctype html>|### |PK\x03\x04[\s\S]{26}header\.npy'
    rb"|class,.*\n\(all\),|\Z"
)
_DEVICES = "/dev/", "\\\\.\\"


def check_destinations(
    paths: list[str | None], options: Mapping[str, object], header: str | None = None
) -> None:
    """A file in an input folder is replaced only if it is an output, or starts with `header`."""
    if paths.count("-") > 1:
        raise click.UsageError("Only one output can go to standard output.")
    files = [_folded(real(path)) for path in paths if path and path != "-"]
    if any(files.count(file) > 1 and not file.startswith(_DEVICES) for file in files):
        raise click.UsageError("Two outputs would go to one file. Give each its own.")
    values = [v for value in options.values() for v in (value if type(value) is tuple else [value])]
    inputs = [value for value in values if isinstance(value, str)]
    inputs = list(map(unchained, inputs))
    # As in --by FILE.csv:COLUMN.
    inputs += [source.rpartition(":")[0] for source in inputs if ":" in source]
    for path in paths:
        if not path or path == "-":
            continue
        if archive_of(os.path.dirname(path)):
            raise InputError(f"{path}: nothing is written into an archive. Write it to a folder.")
        if not (protocol_of(path) or os.path.isdir(os.path.dirname(path) or ".")):
            raise InputError(f"{path}: its folder does not exist. Create the folder first.")
        if not (is_file(path) or archive_of(path)):
            continue
        if any(is_same_file(path, archive_of(source) or source) for source in inputs):
            raise InputError(f"{path}: this is an input too. Write the output to another file.")
        if (folder := _folder_with(path, inputs)) and not _is_output(path, header):
            raise InputError(
                f"{path}: this file is in the input folder {folder}, and cveval did not write it. "
                "Write the output to another file."
            )


def _folded(path: str) -> str:
    """Return the path as the system compares it: macOS and Windows ignore case by default."""
    return path.lower() if sys.platform in ("darwin", "win32") else path


def _folder_with(path: str, inputs: Iterable[str]) -> str | None:
    """An input folder that holds the path: one that was given, or one that a file leads to."""
    for source in inputs:
        if protocol_of(source) != protocol_of(path):
            continue
        stem, extension = os.path.splitext(source)
        folders = [source, stem]
        if extension.lower() in (".yaml", ".yml"):
            home = os.path.dirname(source) or "."
            folders += [os.path.join(home, name) for name in ("labels", "images", "val", "valid")]
        for folder in filter(is_folder, folders):
            for resolve in (absolute, real):
                if _folded(resolve(path)).startswith(_folded(os.path.join(resolve(folder), ""))):
                    return folder
    return None


def _is_output(path: str, header: str | None) -> bool:
    start = read_start(path, 1 << 14)
    return bool(re.match(_OUR_OWN, start) or (header and start.startswith(header.encode())))
