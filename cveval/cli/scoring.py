"""What every scoring command shares: where its result goes, and which gates it must pass."""

import errno
import functools
import io
import math
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from cveval.base.urls import marked, protocol_of
from cveval.cli.cluster import connected, scheduler_option
from cveval.cli.destinations import check_destinations
from cveval.cli.options import Decorator, given, stack, threads_option
from cveval.cli.progress import progress_bar
from cveval.errors import InputError
from cveval.io.paths import check_exists, exists, is_folder

if TYPE_CHECKING:
    from cveval.results.result import Result

GATE_FAILED = 1
RESAMPLING = ("resamples", "confidence", "seed", "resample_by")


def _bounds(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    """Of a metric that is given twice, the stricter bound."""
    bounds: dict[str, float] = {}
    stricter = max if param.name == "fail_under" else min
    for text in texts:
        metric, _, number = text.rpartition("=")
        try:
            bound = float(number)
        except ValueError:
            bound = math.nan
        if not metric or not math.isfinite(bound):
            raise click.BadParameter(f"{text!r} is not of the form METRIC=NUMBER, such as AP=0.35")
        bounds[metric] = stricter(bound, bounds.get(metric, bound))
    return bounds


def _gate(side: str, help: str) -> Decorator:
    flag, form = f"--fail-{side}", "METRIC=NUMBER"
    return click.option(flag, metavar=form, multiple=True, callback=_bounds, help=help)


_output_options = stack(
    click.option("--per-class", is_flag=True, help="Print a row for each class too."),
    click.option(
        "--save", metavar="FILE.npz", help="Write all of the result, for show and compare."
    ),
    click.option("--markdown", metavar="FILE", help="Write a short summary for a pull request."),
    click.option("--json", "json_path", metavar="FILE", help="Write JSON; - is standard output."),
    click.option("--csv", "csv_path", metavar="FILE", help="Write the class table as CSV."),
    click.option("--tables", metavar="FOLDER", help="Write each table there, as NAME.csv."),
    click.option("--report", metavar="FILE.html", help="Write a page with tables and plots."),
    click.option(
        "--report-images",
        type=click.IntRange(min=0),
        metavar="N",
        help="How many images the report holds.",
    ),
    _gate("under", "Exit with 1 if a score is lower. METRIC/CLASS is one class's. Repeatable."),
    _gate("over", "The same for a figure that must stay low, such as an error."),
)
resampling_options = stack(
    click.option(
        "--resamples", type=int, help="Random halves of the images to score. Default: 1000."
    ),
    click.option("--confidence", type=float, help="The level of the intervals. Default: 0.95."),
    click.option("--seed", type=int, help="Of the resampling. Default: 0."),
    click.option(
        "--resample-by",
        metavar="FIELD|folder|FILE.csv",
        help="Draw whole groups, such as videos or patients, and not single images.",
    ),
    click.option(
        "--by",
        metavar="FIELD|folder|FILE.csv",
        help="Score groups of images too: by a field of theirs, their folder, or a table.",
    ),
)
change_gates = stack(
    click.option(
        "--fail-on-regression", is_flag=True, help="Exit with 1 if B is significantly worse."
    ),
    click.option(
        "--max-drop",
        metavar="METRIC=NUMBER",
        multiple=True,
        callback=_bounds,
        help="Exit with 1 if B is worse by more. METRIC/CLASS is one class's, and METRIC/* every "
        "class's. With --by, it holds in each slice too. Repeatable.",
    ),
)
analysis_options = stack(
    click.option(
        "--interval", is_flag=True, help="Add intervals from a bootstrap over the images."
    ),
    resampling_options,
)


def scoring(score: Callable[..., "Result"]) -> Callable[..., None]:
    """Give every shared flag to the function of a task's command. Put this right above it.

    The function is given `executor` and `progress`, and those flags that are set. `--images` is
    for the report alone, unless the function has a parameter of that name.
    """

    @functools.wraps(score)
    def run(scheduler: str | None, **options: Any) -> "Result":
        if "images" not in score.__annotations__:
            options.pop("images", None)
        with connected(scheduler) as executor, progress_bar("Scoring") as progress:
            return score(executor=executor, progress=progress, **given(options))

    return stack(threads_option, scheduler_option, analysis_options, showing)(run)


def showing(score: Callable[..., "Result"]) -> Callable[..., None]:
    """Give the flags of output and gates to a function that returns a result."""

    @_output_options
    @functools.wraps(score)
    def run(
        per_class: bool,
        save: str | None,
        markdown: str | None,
        json_path: str | None,
        csv_path: str | None,
        tables: str | None,
        report: str | None,
        report_images: int | None,
        fail_under: dict[str, float],
        fail_over: dict[str, float],
        **options: Any,
    ) -> None:
        from cveval.results.export import as_csv, as_json

        paths = [json_path, csv_path, report, markdown, save]
        photographs = options.get("images") and marked(options["images"])
        gates: dict[str, Any] = {"fail_under": fail_under, "fail_over": fail_over}
        gates["fail_on_regression"] = options.pop("fail_on_regression", False)
        gates["max_drop"] = options.pop("max_drop", {})
        inputs = dict(options)
        if save == "-":
            raise click.UsageError("--save writes a file, and not to standard output.")
        _check_groups(options)
        check_destinations(paths, inputs)
        if tables:
            _check_folder(tables)
        analysed = _analyser(options)
        if report:
            from cveval.report import check_ready

            check_ready(photographs)
        elif report_images is not None:
            raise click.UsageError("--report-images has no effect without --report.")
        result = analysed(score(**options))
        # Before the gates, since a mistyped one must not lose a long run.
        if save:
            result.save(save)
        failures = []
        if any(gates.values()):
            from cveval.analysis.gates import failed_gates

            failures = failed_gates(result, **gates)
        if tables:
            _write_tables(result, tables, paths, inputs)
        if json_path:
            _write(json_path, as_json(result))
        if csv_path:
            _write(csv_path, as_csv(result))
        if markdown:
            _write(markdown, result.to_markdown(failures=failures))
        if "-" not in paths and sys.stdout is not None:
            _write("-", result._text(per_class) + "\n")
        if report:
            from cveval.report import render

            _write(
                report, render(result, photographs, options.get("threads"), failures, report_images)
            )
        _end_if_any(failures)

    # For `compare`, which scores several models before it shows anything.
    vars(run)["score"] = score
    return run


def _analyser(options: dict[str, Any]) -> Callable[["Result"], "Result"]:
    """Take `--interval`, its flags and `--by` out of the options, and check them first."""
    if "interval" not in options:
        return lambda result: result
    plan, threads = given({key: options.pop(key) for key in RESAMPLING}), options.get("threads")
    interval, by = options.pop("interval"), options.pop("by")
    if plan and not interval:
        raise click.UsageError(
            f"--{next(iter(plan)).replace('_', '-')} has no effect without --interval."
        )
    if not interval and by is None:
        return lambda result: result
    from cveval.analysis.bootstrap import Resampling, bootstrap
    from cveval.analysis.slices import with_slices

    resampling = Resampling(**plan) if interval else None

    def analyse(result: "Result") -> "Result":
        if by is not None:
            with progress_bar("Slicing") as progress:
                result = with_slices(result, by, threads, resampling, progress)
        if not interval:
            return result
        with progress_bar("Resampling") as progress:
            return bootstrap(result, threads=threads, progress=progress, **plan)

    return analyse


def _end_if_any(failures: list[str]) -> None:
    from cveval.base.text import printable

    for failure in failures:
        click.echo(f"failed: {printable(failure)}", err=True)
    if failures:
        click.get_current_context().exit(GATE_FAILED)


def _check_groups(options: dict[str, Any]) -> None:
    """Refuse a table of groups that is not there, before any scoring."""
    for by in filter(None, map(options.get, ("by", "resample_by"))):
        from cveval.analysis.groups import table_of

        if table := table_of(by):
            check_exists(table[0])


def _check_folder(folder: str) -> None:
    if folder == "-" or (exists(folder) and not is_folder(folder)):
        raise InputError(f"{folder}: --tables takes a folder, in which it writes several files.")


def _write_tables(
    result: "Result", folder: str, others: list[str | None], options: dict[str, object]
) -> None:
    from cveval.base.atomic import write_together
    from cveval.results.export import columns_as_csv

    if not protocol_of(folder):
        os.makedirs(folder, exist_ok=True)
    texts = {
        os.path.join(folder, f"{name}.csv"): columns_as_csv(result.table(name))
        for name in result._table_makers()
    }
    for path, text in texts.items():
        check_destinations([*others, path], options, header=text[: text.index("\n")])
    write_together({path: text.encode(errors="backslashreplace") for path, text in texts.items()})


def _write(path: str, text: str) -> None:
    from cveval.base.atomic import write_bytes

    if path != "-":
        write_bytes(path, text.encode(errors="backslashreplace"))
        return
    if sys.stdout is None:
        raise InputError("Standard output is closed. Write the result to a file.")
    stream = sys.stdout
    if sys.platform == "win32" and isinstance(stream, io.TextIOWrapper) and not stream.isatty():
        # Redirected output would get a legacy code page, and differ from what a file gets.
        stream.reconfigure(encoding="utf-8", newline="\n")
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        # This is how Windows reports a pipe whose reader has gone.
        if sys.platform == "win32" and error.errno == errno.EINVAL:
            raise BrokenPipeError from None
        raise
