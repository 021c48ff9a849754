"""`cveval detect3d`."""

from typing import TYPE_CHECKING, Any

import click

from cveval.cli.options import Separated, names_or_file
from cveval.cli.scoring import scoring

if TYPE_CHECKING:
    from cveval.results.result import Result


@click.command("detect3d", epilog="label_2/ results/ --image-set val.txt --per-class")
@click.argument("gt")
@click.argument("pred")
@click.option(
    "--protocol",
    type=click.Choice(["kitti", "kitti-loose"], case_sensitive=False),
    help="Whose rules to score by. Default: those that the files show.",
)
@click.option("--recall-points", type=int, metavar="40|11", help="Of KITTI's AP. Default: 40.")
@click.option(
    "--image-set", metavar="FILE", help="KITTI's frames to score. Default: those of PRED."
)
@click.option(
    "--classes",
    metavar="A,B",
    callback=names_or_file,
    help="The classes to score in KITTI's format. Default: Car,Pedestrian,Cyclist.",
)
@click.option(
    "--iou-thresholds",
    type=Separated(float, "A,B"),
    help="The IoU to exceed in KITTI's format: one number, or one for each class.",
)
@scoring
def command(gt: str, pred: str, **options: Any) -> "Result":
    """Score 3D boxes by the rules of KITTI.

    For KITTI, GT and PRED are folders with a text file for each frame.
    """
    from cveval.detection3d.evaluate import evaluate_detections_3d

    return evaluate_detections_3d(gt, pred, **options)
