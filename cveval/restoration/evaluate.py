"""`evaluate_restoration`: from folders, files or arrays to a result."""

from collections.abc import Iterable, Sequence

from cveval.base.aliases import ArraySource, PathLike
from cveval.base.options import ImageLayout, Missing, SsimConvention
from cveval.io.given import takes_files
from cveval.restoration.result import RestorationResult
from cveval.restoration.task import RestorationTask
from cveval.running.runner import Progress, Runner


@takes_files
def evaluate_restoration(
    gt: ArraySource | Sequence[ArraySource],
    pred: ArraySource | Sequence[ArraySource],
    *,
    convention: SsimConvention = "wang",
    luma: bool = False,
    crop_border: int = 0,
    data_range: float | None = None,
    ms_ssim: bool = False,
    all_conventions: bool = False,
    layout: ImageLayout | None = None,
    image_set: PathLike | Iterable[str] | None = None,
    missing: Missing = "error",
    gt_suffix: str | None = None,
    pred_suffix: str | None = None,
    threads: int | None = None,
    executor: object = None,
    progress: Progress = None,
) -> RestorationResult:
    """PSNR, SSIM, MAE and MSE of each image, and their means, in float64.

    Parameters
    ----------
    gt, pred
        Two folders, whose files are paired by name. Or two files, arrays or tensors, or two lists
        of those. An array of two or three axes is one image, and one of four is a batch. Its
        channels come before or after its rows and columns, in the order R, G, B.
    convention
        Whose SSIM: "wang" (the original, and BasicSR's), "skimage", "torchmetrics" or "3dgs".
    luma
        Score only the Y of YCbCr, as papers on super-resolution do. Grey is left as it is.
    crop_border
        The pixels that are left out on each side.
    data_range
        White minus black. By default 255 for 8 bits and 65,535 for 16. Other types need it.
    ms_ssim
        Add MS_SSIM, which needs 176 pixels on each side.
    all_conventions
        Fill the result's `conventions`, to see why another tool's number differs.
    layout
        The axes of one image of an array. With "HW", three axes are a batch of grey images. With
        "HWC" or "CHW", there may be any number of channels, and none is taken for alpha.
    image_set, missing, gt_suffix, pred_suffix
        For folders, as in `evaluate_masks`. An "empty" prediction is black.
    threads
        By default, the cores that the process may use.
    executor, progress
        A Dask client or a `concurrent.futures` executor, and a function of the images done and
        their total.

    Returns
    -------
    RestorationResult
        `summary` and `per_image` have PSNR in dB, SSIM, and MAE and MSE on a scale where the range
        is 1. The PSNR of equal images is infinite, and so is a mean that includes it.

    Raises
    ------
    InputError
        If two images differ in size, or one is smaller than the window, has transparent pixels or
        a value that is not finite; or if the range is not known.

    References
    ----------
    Wang, Bovik, Sheikh and Simoncelli (2004) define SSIM, and Wang, Simoncelli and Bovik (2003)
    define MS-SSIM.

    Examples
    --------
    >>> import numpy as np
    >>> gt = np.full((16, 16, 3), 0.5)
    >>> round(evaluate_restoration(gt, gt + 0.1, data_range=1).summary["PSNR"], 6)
    20.0
    """
    task = RestorationTask.from_options(
        convention=convention,
        luma=luma,
        crop_border=crop_border,
        data_range=data_range,
        ms_ssim=ms_ssim,
        all_conventions=all_conventions,
        layout=layout,
        image_set=image_set,
        missing=missing,
        gt_suffix=gt_suffix,
        pred_suffix=pred_suffix,
    )
    return Runner.of(threads, executor, progress).evaluate(task, gt, pred)
