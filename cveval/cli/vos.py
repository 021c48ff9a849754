"""`cveval vos`."""

from typing import TYPE_CHECKING, Any, get_args

import click

from cveval.base.options import VideoMaskProtocol
from cveval.cli.options import names_or_file
from cveval.cli.scoring import scoring

if TYPE_CHECKING:
    from cveval.results.result import Result


@click.command("vos", epilog="DAVIS/ results/ --image-set val")
@click.argument("gt")
@click.argument("pred")
@click.option(
    "--protocol",
    type=click.Choice(get_args(VideoMaskProtocol), case_sensitive=False),
    help="vos-benchmark also scores objects that appear late. Default: davis.",
)
@click.option(
    "--image-set",
    metavar="FILE",
    callback=names_or_file,
    help="The sequences to score: a file of names, one of ImageSets such as val, or A,B.",
)
@click.option("--images", metavar="FOLDER", help="The frames, to draw the report's masks on.")
@scoring
def command(gt: str, pred: str, **options: Any) -> "Result":
    """Score video object segmentation: DAVIS' J&F.

    GT and PRED each hold a folder of PNG masks for each sequence, or the masks of one sequence.
    GT may also be the root of DAVIS.
    """
    from cveval.video_masks.evaluate import evaluate_video_masks

    return evaluate_video_masks(gt, pred, **options)
