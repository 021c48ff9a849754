"""Refuses pictures of soft maps, whose brightness is not the map: cut-outs and heat maps."""

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.images.image import Image

# How far from grey a lossy codec takes a grey pixel, and from its hue a coloured one, out of 255.
_LOSSY_TINT, _LOSSY_HUE = 8, 48
# A mask that is drawn in the colours of its classes has no more than this.
_MOST_DRAWN_COLOURS = 32
_SAMPLED_PIXELS = 1 << 14


def refuse_pictures(samples: Array, image: Image, *, is_soft: bool) -> None:
    """Refuse a prediction whose values do not rank its pixels.

    A soft map must be grey. For a threshold, a mask in a few colours or in one hue will do.
    """
    if samples.ndim > len(image.shape):
        pixels = samples.reshape(-1, samples.shape[-1])
    elif image.colour_table is not None and samples.max(initial=0) < len(image.colour_table):
        pixels = image.colour_table[np.bincount(samples.ravel()).nonzero()]
    else:
        return
    if not pixels.size:
        return
    has_alpha = pixels.shape[1] in (2, 4)
    colours = pixels[:, :-1] if has_alpha else pixels
    is_cut_out = has_alpha and np.ptp(pixels[:, -1]) and (pixels[:, -1] != colours[:, 0]).any()
    if is_cut_out and (is_soft or not _is_drawn(colours)):
        raise InputError(
            f"{image.name}: its alpha channel varies, so the map seems to be in it, and not in "
            "the colours. Save that channel as a grey image."
        )
    if colours.shape[1] == 1 or (colours[:, 1:] == colours[:, :1]).all():
        return
    if is_soft:
        tint = np.ptp(colours, axis=1)
        is_painted = not image.lossy or tint.max() > _LOSSY_TINT
    else:
        is_painted = not (_is_drawn(colours) or _has_one_hue(colours))
    if is_painted:
        raise InputError(
            f"{image.name}: it is painted in colours, as by a colour map, and their brightness is "
            "no probability. Save the map's own values, as a grey image or with numpy.save."
        )


def _sampled(colours: Array) -> Array:
    return colours[:: len(colours) // _SAMPLED_PIXELS | 1]


def _is_drawn(colours: Array) -> bool:
    return len(np.unique(_sampled(colours), axis=0)) <= _MOST_DRAWN_COLOURS


def _has_one_hue(colours: Array) -> bool:
    """Whether nearly all lie on the line from black to the brightest."""
    rgb = _sampled(colours).astype(np.float64)
    brightest = rgb[rgb.sum(1).argmax()]
    along = np.outer(rgb @ brightest / max(brightest @ brightest, 1e-30), brightest)
    off = np.linalg.norm(rgb - along, axis=1) * 255 > _LOSSY_HUE * brightest.max()
    return bool(off.mean() < 0.05)
