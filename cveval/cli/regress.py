"""`cveval regress`."""

from typing import TYPE_CHECKING, Any

import click

from cveval.cli.classify import sample_options
from cveval.cli.scoring import scoring

if TYPE_CHECKING:
    from cveval.results.result import Result


@click.command("regress", epilog="depth.npy depth_pred.npy --fail-over RMSE=0.5")
@click.argument("truth")
@click.argument("predicted")
@click.option("--mask", metavar="FILE", help="Score only the values where this is not 0.")
@click.option(
    "--multioutput",
    type=click.Choice(["mean", "pooled"]),
    help="R2 of two axes. Default: the mean of a table's columns; pooled over an image.",
)
@sample_options
@scoring
def command(truth: str, predicted: str, **options: Any) -> "Result":
    """Score predicted quantities: MAE, MSE, RMSE, MAPE and R2.

    TRUTH and PREDICTED are .npy or CSV files of one shape. If both have an id column, rows are
    joined by it.
    """
    from cveval.regression.evaluate import evaluate_regression

    return evaluate_regression(truth, predicted, **options)
