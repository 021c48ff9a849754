"""`cveval restore`."""

from typing import TYPE_CHECKING, Any, get_args

import click

from cveval.base.options import ImageLayout, SsimConvention
from cveval.cli.options import pairing_options
from cveval.cli.scoring import scoring

if TYPE_CHECKING:
    from cveval.results.result import Result


@click.command("restore", epilog="HR/ SR/ --luma --crop-border 4")
@click.argument("gt")
@click.argument("pred")
@click.option(
    "--convention",
    type=click.Choice(get_args(SsimConvention)),
    help="Whose SSIM. Default: wang, the original.",
)
@click.option("--luma", is_flag=True, help="Score only the Y of YCbCr.")
@click.option("--crop-border", type=int, metavar="N", help="Leave out N pixels on each side.")
@click.option(
    "--data-range", type=float, metavar="L", help="White minus black. Default: that of the type."
)
@click.option("--ms-ssim", is_flag=True, help="Add multi-scale SSIM.")
@click.option("--all-conventions", is_flag=True, help="Add PSNR and SSIM under every convention.")
@click.option(
    "--layout",
    type=click.Choice(get_args(ImageLayout)),
    help="The axes of one image of an array, where its shape does not tell.",
)
@pairing_options
@scoring
def command(gt: str, pred: str, **options: Any) -> "Result":
    """Score restored or rendered images: PSNR, SSIM, MAE and MSE.

    GT and PRED are folders of images, which are paired by name; or two images; or two .npy files.
    """
    from cveval.restoration.evaluate import evaluate_restoration

    return evaluate_restoration(gt, pred, **options)
