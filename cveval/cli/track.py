"""`cveval track`."""

from typing import TYPE_CHECKING, Any, get_args

import click

from cveval.base.options import TrackingProtocolName
from cveval.cli.options import names_or_file
from cveval.cli.scoring import scoring

if TYPE_CHECKING:
    from cveval.results.result import Result


@click.command("track", epilog="gt/ pred/ --json result.json")
@click.argument("gt")
@click.argument("pred")
@click.option(
    "--protocol",
    type=click.Choice(get_args(TrackingProtocolName), case_sensitive=False),
    help="Whose rules to score by. Default: those that the ground truth shows.",
)
@click.option(
    "--sequences",
    metavar="A,B",
    callback=names_or_file,
    help="The sequences to score, or a seqmap file. Default: all.",
)
@click.option("--gt-file", metavar="NAME", help="Read in place of each gt.txt, as gt_val_half.txt.")
@click.option("--images", metavar="FOLDER", help="The frames, to draw the report's boxes on.")
@scoring
def command(gt: str, pred: str, **options: Any) -> "Result":
    """Score multi-object tracking: HOTA, MOTA and IDF1.

    GT and PRED are two files in the MOTChallenge format, or two folders with a file for each
    sequence. GT may also be MOTChallenge's tree, with NAME/gt/gt.txt. KITTI's text files and
    BDD100K's JSON are recognised too.
    """
    from cveval.tracking.evaluate import evaluate_tracking

    return evaluate_tracking(gt, pred, **options)
