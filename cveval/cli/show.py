"""`cveval show`."""

from typing import TYPE_CHECKING

import click

from cveval.cli.options import threads_option
from cveval.cli.scoring import analysis_options, change_gates, showing

if TYPE_CHECKING:
    from cveval.results.result import Result


@click.command("show", epilog="baseline.npz --by weather --interval --report report.html")
@click.argument("file")
@click.option("--images", metavar="FOLDER", help="The images, for the report.")
@threads_option
@analysis_options
@change_gates
@showing
def command(file: str, images: str | None, threads: int | None) -> "Result":
    """Show a saved result again, without its input.

    FILE was written by --save, and has everything. One from --json has the metrics alone.
    """
    from cveval.errors import warn
    from cveval.results.loading import load_result

    result = load_result(file)
    warn(result.warnings)
    return result
