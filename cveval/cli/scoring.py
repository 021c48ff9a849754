"""What every scoring command shares: where its result goes."""

import functools
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from cveval.cli.options import stack
from cveval.errors import InputError

if TYPE_CHECKING:
    from cveval.result import Result

_output_options = stack(
    click.option("--per-class", is_flag=True, help="Print a row for each class too."),
    click.option("--json", "json_path", metavar="FILE", help="Write JSON; - is standard output."),
    click.option("--csv", "csv_path", metavar="FILE", help="Write the class table as CSV."),
)


def scoring(score: Callable[..., "Result"]) -> Callable[..., None]:
    """Give the output flags to a function that returns a result. Put this right above it."""

    @_output_options
    @functools.wraps(score)
    def run(per_class: bool, json_path: str | None, csv_path: str | None, **options: Any) -> None:
        from cveval.io.export import as_csv, as_json

        _check_destinations([json_path, csv_path], options)
        announce_compiling()
        result = score(**options)
        if json_path:
            _write(json_path, as_json(result))
        if csv_path:
            _write(csv_path, as_csv(result))
        if "-" not in (json_path, csv_path):
            _write("-", result._text(per_class) + "\n")

    return run


@functools.cache
def announce_compiling() -> None:
    """Say once, when the first kernel has to be compiled, why this run is slow."""
    from cveval.jit.kernel import compile_listeners

    notice = "Compiling for this machine; later runs start at once."
    compile_listeners.append(functools.cache(lambda: click.echo(notice, err=True)))


def _check_destinations(paths: list[str | None], options: dict[str, Any]) -> None:
    """Refuse before the work, not after it."""
    if paths.count("-") > 1:
        raise click.UsageError("Only one output can go to standard output.")
    inputs = [value for value in options.values() if isinstance(value, str)]
    for path in paths:
        if not path or path == "-":
            continue
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise InputError(f"{path}: its folder does not exist. Create the folder first.")
        if os.path.isfile(path) and any(
            os.path.isfile(source) and os.path.samefile(path, source) for source in inputs
        ):
            raise InputError(f"{path}: this is an input too. Write the output to another file.")


def _write(path: str, text: str) -> None:
    from cveval.io.atomic import write_bytes

    if path != "-":
        write_bytes(path, text.encode(errors="backslashreplace"))
        return
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()
