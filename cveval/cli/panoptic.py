"""`cveval panoptic`."""

from typing import TYPE_CHECKING, Any

import click

from cveval.cli.options import missing_option, resize_option
from cveval.cli.scoring import scoring

if TYPE_CHECKING:
    from cveval.results.result import Result


@click.command("panoptic", epilog="gt.json pred.json --per-class")
@click.argument("gt")
@click.argument("pred")
@click.option("--gt-folder", metavar="FOLDER", help="GT's PNG files. Default: GT less its suffix.")
@click.option("--pred-folder", metavar="FOLDER", help="The same for PRED.")
@missing_option
@resize_option
@scoring
def command(gt: str, pred: str, **options: Any) -> "Result":
    """Score panoptic segmentation: PQ, SQ and RQ.

    GT and PRED are JSON files in the COCO panoptic format, each with a folder of PNG files.
    """
    from cveval.panoptic.evaluate import evaluate_panoptic

    return evaluate_panoptic(gt, pred, **options)
