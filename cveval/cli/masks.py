"""`cveval masks`."""

import re
from typing import TYPE_CHECKING, Any

import click

from cveval.cli.options import given, names_or_file, threads_option
from cveval.cli.progress import progress_bar
from cveval.cli.scoring import scoring

if TYPE_CHECKING:
    from cveval.result import Result


def _label_map(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is None or not re.fullmatch(r"(-?\d+[:=]-?\d+(,\s*|$))+", text):
        return text
    pairs = [(int(old), int(new)) for old, new in re.findall(r"(-?\d+)[:=](-?\d+)", text)]
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("a value is listed twice")
    return dict(pairs)


def _void(ctx: click.Context, param: click.Parameter, text: str) -> int | None:
    try:
        return None if text.lower() == "none" else int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a whole number nor none") from None


@click.command("masks")
@click.argument("gt")
@click.argument("pred")
@click.option("--num-classes", type=int, help="Classes, background included. Default: inferred.")
@click.option(
    "--class-names", metavar="FILE|A,B,...", callback=names_or_file, help="Class 0 first."
)
@click.option(
    "--ignore-index",
    metavar="N|none",
    default="255",
    callback=_void,
    help="The void label, whose true pixels are not scored. Default: 255.",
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
    type=click.Choice(["voc", "cityscapes", "ade20k"], case_sensitive=False),
    help="That data set's names, void and numbering.",
)
@click.option(
    "--threshold",
    type=float,
    help="Every value above this is foreground, on both sides. For soft maps and JPEG masks.",
)
@click.option("--resize", is_flag=True, help="Scale predictions to their ground truth's size.")
@click.option(
    "--empty-score",
    type=float,
    help="Per-image score of a class that is on neither side. Default: it is left out.",
)
@click.option("--image-set", metavar="FILE", help="Score only the images that this file lists.")
@click.option(
    "--missing",
    type=click.Choice(["error", "skip", "empty"]),
    help="What to do with an image that has no prediction. Default: error.",
)
@click.option("--gt-suffix", help="Use only GT files whose names end so. Default: inferred.")
@click.option("--pred-suffix", help="The same for PRED.")
@threads_option
@scoring
def command(gt: str, pred: str, ignore_index: int | None, **options: Any) -> "Result":
    """Score segmentation masks: mIoU, Dice and accuracy.

    GT and PRED are two folders of label images, paired by name, or two files.
    """
    from cveval.segmentation.semantic import evaluate_masks

    with progress_bar("Scoring") as progress:
        return evaluate_masks(
            gt, pred, ignore_index=ignore_index, progress=progress, **given(options)
        )
