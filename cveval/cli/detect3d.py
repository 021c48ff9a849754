"""`cveval detect3d`."""

from typing import TYPE_CHECKING, Any

import click

from cveval.cli.destinations import check_destinations
from cveval.cli.options import Separated, names_or_file
from cveval.cli.scoring import scoring

if TYPE_CHECKING:
    from cveval.results.result import Result


@click.command("detect3d", epilog="label_2/ results/ --image-set val.txt --per-class")
@click.argument("gt")
@click.argument("pred")
@click.option(
    "--protocol",
    type=click.Choice(["kitti", "kitti-loose", "nuscenes"], case_sensitive=False),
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
@click.option(
    "--split", metavar="NAME", help="The scenes of nuScenes to score. Default: those of PRED."
)
@click.option(
    "--metrics-summary", metavar="FILE", help="Write the metrics_summary.json of nuScenes."
)
@scoring
def command(gt: str, pred: str, metrics_summary: str | None = None, **options: Any) -> "Result":
    """Score 3D boxes by the rules of KITTI or nuScenes.

    For KITTI, GT and PRED are folders with a text file for each frame. For nuScenes, GT is the
    data set's folder, and PRED a submission such as results_nusc.json.
    """
    from cveval.detection3d.evaluate import evaluate_detections_3d

    if metrics_summary == "-":
        raise click.UsageError("--metrics-summary writes a file. --json - holds the same values.")
    check_destinations([metrics_summary], {"gt": gt, "pred": pred}, header='{\n  "label_aps"')
    result = evaluate_detections_3d(gt, pred, **options)
    if metrics_summary:
        import json

        from cveval.base.atomic import write_bytes

        # With the bare word NaN, which the programs that read the devkit's file expect.
        write_bytes(metrics_summary, json.dumps(result.metrics_summary(), indent=2).encode())
    return result
