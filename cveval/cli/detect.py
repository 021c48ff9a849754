"""`cveval detect`."""

from typing import TYPE_CHECKING, Any, get_args

import click

from cveval.base.options import Angles, IouType, ProtocolName
from cveval.cli.options import Separated, names_or_file, stack
from cveval.cli.scoring import scoring
from cveval.formats.registry import format_names

if TYPE_CHECKING:
    from cveval.results.result import Result


def _area_range(text: str) -> tuple[str, tuple[float, float]]:
    name, bounds = text.split("=")
    least, most = bounds.split(":")
    return name, (float(least), float(most))


def _as_dict(_: click.Context, __: click.Parameter, pairs: Any) -> dict[str, Any] | None:
    return None if pairs is None else dict(pairs)


detection_options = stack(
    click.option(
        "--iou-type",
        type=click.Choice(get_args(IouType)),
        help="What is compared; obb is oriented boxes. Default: bbox, or the protocol's own.",
    ),
    click.option(
        "--protocol",
        type=click.Choice(get_args(ProtocolName)),
        help="Whose rules apply. Default: those that go with the ground truth.",
    ),
    click.option(
        "--iou-thresholds",
        type=Separated(float, "0.5,0.75"),
        help="Overlaps that make a true positive. Default: the protocol's.",
    ),
    click.option(
        "--max-dets",
        type=Separated(int, "1,10,100"),
        help="Caps on the predictions of a class in an image. AP is taken at the largest.",
    ),
    click.option(
        "--area-ranges",
        type=Separated(_area_range, "NAME=LEAST:MOST,..."),
        callback=_as_dict,
        help="Ranges of area in pixels, in place of small, medium and large.",
    ),
    click.option("--image-ids", type=Separated(str, "ID,..."), help="Score only these images."),
    click.option(
        "--classes", type=Separated(str, "CLASS,..."), help="Score only these, by id or name."
    ),
    click.option("--class-agnostic", is_flag=True, default=None, help="Pool all classes."),
    click.option(
        "--sigmas",
        type=Separated(float, "SIGMA,..."),
        help="The tolerance of each keypoint. Default: COCO's 17.",
    ),
    click.option(
        "--dilation-ratio",
        type=float,
        help="Boundary width as a fraction of the image diagonal. Default: 0.02.",
    ),
    click.option(
        "--angles",
        type=Separated(str, "ANGLES[,ANGLES]"),
        help=f"For boxes of five numbers: {', '.join(get_args(Angles))}. Two give GT's and PRED's.",
    ),
    click.option(
        "--image-labels",
        metavar="FILE|none",
        help="Open Images' verified image labels, or none if the data set has none.",
    ),
    click.option("--hierarchy", metavar="FILE", help="Open Images' hierarchy of classes."),
    click.option("--gt-format", type=click.Choice(format_names("gt")), help="Default: recognised."),
    click.option(
        "--pred-format", type=click.Choice(format_names("pred")), help="Default: recognised."
    ),
    click.option(
        "--box-format",
        type=Separated(str, "FORMAT[,FORMAT]"),
        help="xyxy, xywh or cxcywh, for plain text and CSV. Two give GT's and PRED's.",
    ),
    click.option(
        "--class-names",
        metavar="FILE|A,B,...",
        callback=names_or_file,
        help="The names of GT's class numbers, class 0 first.",
    ),
    click.option(
        "--pred-names",
        metavar="FILE|A,B,...",
        callback=names_or_file,
        help="The names of PRED's class numbers, class 0 first.",
    ),
    click.option("--split", metavar="NAME", help="The split of a data.yaml. Default: val."),
    click.option("--images", metavar="FOLDER", help="The images, for their sizes."),
    click.option("--image-set", metavar="FILE", help="Score only the images that this file lists."),
)


@click.command("detect", epilog="gt.json pred.json --per-class --report report.html")
@click.argument("gt")
@click.argument("pred", nargs=-1, required=True)
@detection_options
@scoring
def command(gt: str, pred: Any, images: str | None = None, **options: Any) -> "Result":
    """Score detections: boxes, oriented boxes, keypoints, or masks in images or videos.

    GT is the ground truth and PRED the predictions: each a file or a folder, as COCO JSON,
    VOC XML or devkit results, YOLO text, CVAT XML, LabelMe JSON, DOTA, CSV or plain text,
    or as YouTube-VIS or OVIS JSON.
    Several PRED are parts of one set of results, such as one file from each rank.
    """
    from cveval import evaluate_detections

    return evaluate_detections(gt, pred, images=images, **options)
