"""`cveval explain`."""

from typing import TYPE_CHECKING, Any, get_args

import click

from cveval.base.options import ProtocolName
from cveval.cli.detect import detection_options
from cveval.cli.options import given, threads_option
from cveval.cli.scoring import analysis_options, showing

if TYPE_CHECKING:
    from cveval.results.result import Result


@click.command("explain", epilog="gt.json pred.json --target-precision 0.9 --tables tables/")
@click.argument("gt")
@click.argument("pred", required=False)
@click.option(
    "--against",
    type=click.Choice(get_args(ProtocolName)),
    help="Show, rule by rule, why that protocol gives another mAP.",
)
@click.option("--hit-iou", type=float, help="The overlap of a true positive. Default: 0.5.")
@click.option(
    "--background-iou",
    type=float,
    help="A prediction that overlaps no object by more is on the background. Default: 0.1.",
)
@click.option(
    "--error-convention",
    type=click.Choice(["protocol", "tidecv"]),
    help="Whose rules the error costs follow. Default: the protocol's.",
)
@click.option(
    "--score-threshold",
    type=float,
    help="Give precision, recall, confusions and calibration from this score up.",
)
@click.option(
    "--thresholds", metavar="FILE.json", help="Apply those that an earlier explain chose and wrote."
)
@click.option("--target-precision", type=float, help="Choose thresholds for this, not the best F1.")
@click.option("--target-recall", type=float, help="The same for a recall.")
@click.option("--target-false-positives", type=float, help="The same for false positives an image.")
@detection_options
@threads_option
@analysis_options
@showing
def command(gt: str, pred: str | None, **options: Any) -> "Result":
    """Say why detections score what they do, and which threshold to ship.

    Tries other readings of PRED (box layout, scale, class ids, a part of the images), and gives
    the AP that each type of error costs, the confusions and the worst images. Nothing is repaired.
    A saved result can stand for both GT and PRED.
    """
    from cveval.detection.explain.explanation import explain
    from cveval.results.loading import load_result

    return explain(load_result(gt) if pred is None else gt, pred, **given(options))
