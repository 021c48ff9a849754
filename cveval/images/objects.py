"""Images of SimpleITK, nibabel and MONAI, which bring their grid. No library is imported here."""

import sys
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.tensors import as_array
from cveval.images.image import Decoded, has_channels, kept_axes


def object_images(given: Any, name: str) -> list[Decoded] | None:
    """The image, or those of a batch, in the order of axes of its own library's arrays.

    None for anything that states no grid.
    """
    if _is_instance(given, "SimpleITK", "Image"):
        from cveval.images.itk import from_itk

        image = from_itk(given, name, as_stored=True)
        if image.axes == "YXC" and has_channels(image.samples, expect_colour=False):
            return [Decoded(name, image.samples, image.shape[:2], axes="YX")]  # It is RGB.
        return [image]
    if _is_instance(given, "nibabel.spatialimages", "SpatialImage"):
        from cveval.images.nifti import from_nibabel

        return [from_nibabel(given, name)]
    if (affines := _monai_affines(given)) is None:
        return None
    samples = as_array(given, name)
    stated = np.shape(given.meta.get("spatial_shape", ()))[-1:]
    is_lps = "LPS" in str(given.meta.get("space"))
    # A batch that was made by hand has one affine for all its images.
    if not (affines.ndim == 3 or samples.ndim > 4 or samples.shape[1:-2] == (1,)):
        samples = samples[None]
    affines = affines.reshape(-1, *affines.shape[-2:])
    if len(affines) != len(samples):
        affines = affines[[0] * len(samples)]
    return [
        _from_monai(*both, sum(stated), is_lps, name) for both in zip(samples, affines, strict=True)
    ]


def grids_matter(gt: object, pred: object, *, is_measured: bool) -> bool:
    """Whether tensors state grids that may differ, or in which distances are to be measured."""
    if "monai" not in sys.modules:
        return False
    ours, theirs = (
        [
            affine
            for one in (side if isinstance(side, list | tuple) else [side])
            if (affine := _monai_affines(one)) is not None
        ]
        for side in (gt, pred)
    )
    if is_measured or not (ours and theirs):
        return is_measured and bool(ours or theirs)
    return len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs))


def _is_instance(given: object, module: str, kind: str) -> bool:
    return isinstance(given, getattr(sys.modules.get(module), kind, ()))


def _monai_affines(given: Any) -> Array | None:
    """MONAI puts the identity where nothing was stated, as for a PNG."""
    if not _is_instance(given, "monai.data", "MetaTensor") or given.ndim < 2:
        return None
    affines = as_array(given.affine, "affine")
    return None if (affines == np.eye(affines.shape[-1])).all() else affines


def _from_monai(
    samples: Array, affine: Array, stated_axes: int, is_lps: bool, name: str
) -> Decoded:
    """Channels come first, if there are any."""
    from cveval.images.grid import make_grid

    count = min(samples.ndim, len(affine) - 1, stated_axes or 3, 3)
    if samples.ndim == count == 3 and not stated_axes and _are_channels(samples):
        count = 2
    world, known = np.zeros((3, 4)), min(len(affine) - 1, 3)
    world[:known, :known], world[:known, 3] = affine[:known, :known], affine[:known, -1]
    if is_lps:
        world[:2] *= -1
    letters = "XYZ"[:count].rjust(samples.ndim, "C")
    steps = dict(zip("XYZ", np.linalg.norm(world, axis=0).tolist(), strict=False))
    kept = kept_axes(samples.shape)
    samples = samples.reshape([samples.shape[axis] for axis in kept])
    axes = "".join(letters[axis] for axis in kept)
    grid = make_grid([steps.get(letter, 1.0) for letter in axes], axes, [world], "")
    return Decoded(name, samples, samples.shape, grid=grid, axes=axes)


def _are_channels(planes: Array) -> bool:
    """Whether the first axis is one channel, one-hot, probabilities of classes or logits."""
    is_logits = planes.dtype.kind == "f" and planes.min() < 0 and (planes % 1).any()
    return bool(len(planes) == 1 or is_logits or np.allclose(planes.sum(0), 1, atol=0.02))
