"""`cveval classify`."""

from typing import TYPE_CHECKING, Any

import click

from cveval.cli.options import Separated, names_or_file, stack
from cveval.cli.scoring import scoring

if TYPE_CHECKING:
    from cveval.results.result import Result

sample_options = stack(
    click.option("--gt-column", metavar="NAME", help="The CSV column that holds the ground truth."),
    click.option("--pred-column", metavar="NAME", help="The one that holds the predictions."),
    click.option("--id-column", metavar="NAME", help="The one that joins the rows of both files."),
    click.option(
        "--images", metavar="FOLDER", help="The images that the ids name, for the report."
    ),
)


@click.command("classify", epilog="labels.csv scores.csv --per-class")
@click.argument("labels")
@click.argument("scores")
@click.option(
    "--class-names", metavar="FILE|A,B,...", callback=names_or_file, help="Class 0 first."
)
@click.option("--num-classes", type=int, help="The number of classes. Default: inferred.")
@click.option("--logits", is_flag=True, help="Apply a softmax, or a sigmoid to one column.")
@click.option(
    "--threshold", type=float, help="For one column of scores: positive above this. Default: 0.5."
)
@click.option("--top-k", type=Separated(int, "K,K,..."), help="For top-k accuracy. Default: 5.")
@sample_options
@scoring
def command(labels: str, scores: str, **options: Any) -> "Result":
    """Score a classifier: accuracy, F1, AUROC and log loss.

    LABELS and SCORES are .npy or CSV files. SCORES has a column for each class, one column for
    the positive class of two, or hard labels. If both have an id column, rows are joined by it.
    """
    from cveval.classification import evaluate_classification

    return evaluate_classification(labels, scores, **options)
