"""`cveval masks`."""

import re
from typing import TYPE_CHECKING, Any, get_args

import click

from cveval.base.options import Extent
from cveval.cli.destinations import check_destinations
from cveval.cli.options import (
    Separated,
    names_or_file,
    pairing_options,
    resize_option,
)
from cveval.cli.scoring import scoring
from cveval.segmentation.options import OneSided, Preset, ProtocolName, SurfaceConvention

if TYPE_CHECKING:
    from cveval.results.result import Result


def _label_map(ctx: click.Context, param: click.Parameter, text: str | None) -> object:
    if text is None or not re.fullmatch(r"(-?\d+[:=]-?\d+(,\s*|$))+", text):
        return text
    pairs = [(int(old), int(new)) for old, new in re.findall(r"(-?\d+)[:=](-?\d+)", text)]
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("a value is listed twice")
    return dict(pairs)


def _void(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, object]:
    """The keyword argument, if the flag is given: None is a value here."""
    if text is None:
        return {}
    try:
        return {"ignore_index": None if text.lower() == "none" else [*map(int, text.split(","))]}
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither whole numbers nor none") from None


def _tolerance(ctx: click.Context, param: click.Parameter, text: str | None) -> object:
    if text is None:
        return None
    entries = [re.split("[=:](?=[^=:]*$)", entry) for entry in re.split("[,;]", text)]
    try:
        if all(len(entry) == 1 for entry in entries):
            return [float(value) for (value,) in entries]
        return {name.strip(): float(value) for name, value in entries}
    except ValueError:
        raise click.BadParameter(f"{text!r} is not of the form 2 or liver=5,vessel=2") from None


@click.command("masks", epilog="gt/ pred/ --class-names classes.txt --per-class")
@click.argument("gt")
@click.argument("pred")
@click.option("--num-classes", type=int, help="Classes, background included. Default: inferred.")
@click.option(
    "--class-names", metavar="FILE|A,B,...", callback=names_or_file, help="Class 0 first."
)
@click.option(
    "--ignore-index",
    metavar="N,...|none",
    callback=_void,
    help="Void labels, which are not scored in GT. Default: 255, unless it is a stated class; "
    "none for objects and soft maps.",
)
@click.option(
    "--reduce-zero-label", is_flag=True, help="In GT, make 0 void and lower other labels by one."
)
@click.option("--label-map", metavar="FILE|OLD:NEW,...", callback=_label_map, help="Relabel GT.")
@click.option(
    "--pred-label-map", metavar="FILE|OLD:NEW,...", callback=_label_map, help="Relabel PRED."
)
@click.option("--palette", metavar="FILE", help="For colour masks: a line of R G B for each class.")
@click.option(
    "--preset",
    type=click.Choice(get_args(Preset), case_sensitive=False),
    help="That data set's names, void and numbering.",
)
@click.option(
    "--protocol",
    type=click.Choice(get_args(ProtocolName), case_sensitive=False),
    help="Lead with that toolkit's mean Dice, and average by its rules.",
)
@click.option("--nnunet-summary", metavar="FILE.json", help="Write nnU-Net's summary.json.")
@click.option(
    "--threshold",
    type=float,
    help="Every value above this is foreground, on both sides. With --soft, in GT alone.",
)
@resize_option
@click.option(
    "--extent",
    type=click.Choice(get_args(Extent)),
    help="What to score of two files on one lattice that cover different extents.",
)
@click.option(
    "--empty-score",
    type=float,
    help="Per-image score of a class that is on neither side. Default: it is left out.",
)
@click.option("--exclude-background", is_flag=True, help="Leave class 0 out of every mean.")
@click.option(
    "--regions",
    metavar="FILE|WT=1,2,3;ET=3",
    help="Score these groups of labels in place of classes. FILE may be nnU-Net's dataset.json.",
)
@click.option(
    "--multilabel/--no-multilabel",
    default=None,
    help="Whether each plane of an image is a class, and not a slice. Classes may then overlap.",
)
@click.option("--instance-weighted", is_flag=True, help="Add Cityscapes' iIoU.")
@click.option("--soft", is_flag=True, help="PRED is scores: give AUROC, AP, AUPRO and max F.")
@click.option("--boundary", is_flag=True, help="Add boundary IoU.")
@click.option("--surface", is_flag=True, help="Add HD, HD95, ASSD and surface Dice.")
@click.option("--include-background", is_flag=True, help="Measure the contours of class 0 too.")
@click.option(
    "--dilation-ratio",
    type=float,
    help="Boundary width as a fraction of the image diagonal. Default: 0.02.",
)
@click.option(
    "--spacing",
    type=Separated(float, "0.8,0.8,3"),
    help="A pixel's size along each array axis. Default: from the header, or 1.",
)
@click.option(
    "--tolerance",
    metavar="N|CLASS=N,...",
    callback=_tolerance,
    help="For surface Dice, in the unit of the spacing: one, or one for each class. Default: 1.",
)
@click.option(
    "--surface-convention",
    type=click.Choice(get_args(SurfaceConvention), case_sensitive=False),
    help="Whose definition of HD95. Default: monai.",
)
@click.option(
    "--one-sided",
    type=click.Choice(get_args(OneSided)),
    help="The distances of a class that an image has on one side only. Default: diagonal, "
    "or infinity under --protocol monai.",
)
@click.option("--instances", is_flag=True, help="Each value is an object: score F1, PQ and AJI.")
@click.option("--components", is_flag=True, help="The objects are connected components.")
@click.option(
    "--connectivity",
    type=int,
    help="Components touch by faces (1), edges too (2) or corners too (3). Default: 3.",
)
@click.option(
    "--iou-thresholds",
    type=Separated(float, "0.5,0.75"),
    help="Overlaps that match two objects. Default: 0.5.",
)
@pairing_options
@click.option("--images", metavar="FOLDER", help="The images, to draw the report's masks on.")
@scoring
def command(gt: str, pred: str, ignore_index: dict[str, Any], **options: Any) -> "Result":
    """Score segmentation masks: mIoU, Dice and accuracy.

    GT and PRED are two folders of label images or volumes, paired by name, or two files.
    """
    from cveval.segmentation.evaluate import evaluate_masks

    if (path := options.pop("nnunet_summary", None)) is None:
        return evaluate_masks(gt, pred, **options, **ignore_index)
    import json

    from cveval.base.atomic import write_bytes
    from cveval.base.urls import without_marked

    if path == "-" or options.get("soft") or options.get("instances"):
        raise click.UsageError("--nnunet-summary writes the scores of classes, to a file.")
    if click.get_current_context().command.name != "masks":
        raise click.UsageError("--nnunet-summary describes one model. Give it to cveval masks.")
    # nnU-Net keeps this file among the predictions, so an earlier one may be replaced.
    inputs = {"gt": gt, "pred": pred, **options}
    check_destinations([path], inputs, header='{\n    "foreground_mean": {')
    result = evaluate_masks(gt, pred, **options, **ignore_index)
    summary = json.dumps(result.to_nnunet(), indent=4, sort_keys=True)
    write_bytes(path, without_marked(summary).encode())
    return result
