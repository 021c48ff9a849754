"""From a file or an array to integer values, by the options that work on pixels.

Those are `palette`, `threshold` and `resize`. What the values stand for is left to
`cveval.labels.numbering`, which can be applied to their counts or to the array.
"""

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.images.image import Image, array_image, is_among
from cveval.images.open import open_image
from cveval.images.palette import Palette, pack_colours
from cveval.kernels.label_digest import NO_LABEL
from cveval.labels.pictures import refuse_pictures
from cveval.labels.settings import MaskSettings

SIDES = {"gt": "ground truth", "pred": "prediction"}
# How far a float may lie from its label. Resampling and NIfTI's scaling leave such errors.
ROUNDING = 1e-3
_THRESHOLD_VOID = 2
# The weights of red, green and blue in brightness, out of 65536, by ITU-R BT.601.
_LUMA = np.array([19595, 38470, 7471])


def open_labels(source: str | Array | Image, name: str, settings: MaskSettings) -> Image:
    """Open a path, or wrap an array that messages call `name`."""
    if isinstance(source, Image):
        return source
    expect_colour = settings.palette is not None and settings.preset is None
    if not isinstance(source, str):
        return array_image(name, source, expect_colour=expect_colour)
    image = open_image(source, expect_colour=expect_colour)
    if not settings.reads_nodata:
        image.mask = image.nodata = None
    if image.lossy and settings.threshold is None and not settings.soft:
        raise InputError(
            f"{source}: its compression is lossy, like JPEG's, and changes labels. Save masks as "
            "PNG, or score a binary mask with threshold (--threshold 127)."
        )
    return image


def with_voids_filled(image: Image) -> Image:
    """With sound values at the masked pixels of several bands, so that an argmax can be taken."""
    if image.mask is None or "C" not in image.axes:
        return image
    is_void = image.mask.read()
    filled = image.with_samples(_filled(image.read(), is_void))
    filled.mask = image.mask.with_samples(is_void)
    return filled


def to_labels(
    samples: Array,
    image: Image,
    settings: MaskSettings,
    side: str = "gt",
    warnings: set[str] | None = None,
    is_void: Array | None = None,
) -> Array:
    """The values of some part of an image. Those of soft maps stay as they are stored.

    `is_void` is that part of the image's mask.
    """
    if not _marks_voids_first(image, settings):
        return _values(samples, image, settings, side, warnings)
    if image.nodata:
        is_nodata = is_among(samples, [image.nodata])
        is_void = is_nodata if is_void is None else is_nodata | is_void
    assert is_void is not None
    is_void = is_void.reshape(is_void.shape + (1,) * (len(image.shape) - is_void.ndim))
    if is_void.all():
        values = np.zeros(samples.shape[: len(image.shape)], np.uint8)
    else:
        filled = _filled(samples, is_void.reshape(is_void.shape[:2]) if image.mask else is_void)
        values = _values(filled, image, settings, side, warnings)
    if settings.soft and side == "pred":
        return np.where(is_void, False, values)
    if settings.threshold is not None and not settings.soft:
        return np.where(is_void, np.uint8(_THRESHOLD_VOID), values)
    wide = np.float64 if values.dtype.kind == "f" else np.int64
    return np.where(is_void, wide(NO_LABEL), values.astype(wide, copy=False))


def _marks_voids_first(image: Image, settings: MaskSettings) -> bool:
    """Whether void pixels are known by their place, since no one value is left to mark them."""
    is_recoloured = settings.palette or settings.panoptic or settings.soft
    is_looked_up = image.colour_table is not None and (
        is_recoloured or settings.threshold is not None
    )
    return image.mask is not None or bool(image.nodata and is_looked_up)


def _filled(samples: Array, is_void: Array) -> Array:
    """A copy in which each void pixel is the first that is not, or else a 1 in the first band."""
    filled = samples.copy()
    filled[is_void] = samples[np.unravel_index(is_void.argmin(), is_void.shape)]
    if is_void.all():
        filled[...] = np.arange(samples.shape[-1]) == 0
    return filled


def _values(
    samples: Array, image: Image, settings: MaskSettings, side: str, warnings: set[str] | None
) -> Array:
    if side == "pred" and (settings.soft or settings.threshold is not None):
        refuse_pictures(samples, image, is_soft=settings.soft)
    if samples.ndim > len(image.shape):
        samples = _merge_channels(samples, image.name, settings)
    elif image.colour_table is not None and settings.panoptic:
        if samples.max() >= len(image.colour_table):
            raise InputError(f"{image.name}: its palette lacks a colour in use. Save it as RGB.")
        samples = colour_ids(image.colour_table, image.name)[samples]
    elif image.colour_table is not None:
        samples = _resolve_indices(samples, image, settings)
    if settings.soft:
        return samples
    nodata = nodata_of(image, settings)
    voids = [] if nodata in (None, NO_LABEL) else [nodata or 0]
    if settings.threshold is not None:
        # In a prediction, a void such as 255 is a probability like any other.
        voids += settings.stored_voids if side == "gt" else ()
        return _thresholded(samples, image.name, settings.threshold, voids, side, warnings)
    if samples.dtype.kind == "b":
        return foreground(samples, image.name, None).view(np.uint8)
    if samples.dtype.kind == "f":
        samples = np.where(is_among(samples, voids), float(NO_LABEL), samples) if voids else samples
        with np.errstate(invalid="ignore"):
            whole = samples.astype(np.int64)
            if (odd := whole != samples).any():
                whole = np.rint(samples).astype(np.int64)
                odd = ~(np.abs(samples - whole) <= ROUNDING)
        if odd.any():
            raise InputError(
                f"{image.name}: {brief(samples[odd][0])} is not a whole number, so it is no label. "
                "Score a soft map with soft (--soft) or threshold (--threshold), or take the "
                "argmax first."
            )
        return whole
    return samples


def nodata_of(image: Image | None, settings: MaskSettings) -> float | None:
    """The value of what a file itself marks as void. Not 0: tools write that for backgrounds."""
    if image is None:
        return None
    return NO_LABEL if _marks_voids_first(image, settings) else image.nodata or None


def void_values(image: Image | None, settings: MaskSettings) -> list[int]:
    """Those values from `to_labels` that are void whatever the numbering of their side."""
    nodata = nodata_of(image, settings)
    if settings.threshold is not None:
        return [_THRESHOLD_VOID] if settings.stored_voids or nodata is not None else []
    if nodata is None:
        return list(settings.stored_voids)
    is_label = float(nodata).is_integer() and abs(nodata) < 2**63
    return [*settings.stored_voids, NO_LABEL, *([int(nodata)] if is_label else [])]


def _thresholded(
    samples: Array,
    name: str,
    threshold: float,
    voids: list[float],
    side: str,
    warnings: set[str] | None,
) -> Array:
    if voids:
        is_void = is_among(samples, voids)
        samples = np.where(is_void, False, samples)
    values = foreground(samples, name, threshold).view(np.uint8)
    if warnings is not None and threshold > 0 and samples.dtype.kind != "b":
        top = float(samples.max(initial=0))
        if 255 * threshold < top and ((samples > threshold) & (samples < top / 2)).any():
            scale = 255 if top <= 255 else 65535
            warnings.add(
                f"threshold is {threshold:g}, but the {SIDES[side]} has values on a scale of 0 to "
                f"{scale}, so even faint ones are foreground. Half of that scale is --threshold "
                f"{scale // 2}; if {scale} is void, pass --ignore-index {scale}."
            )
    if voids:
        values[is_void] = _THRESHOLD_VOID
    return values


def foreground(values: Array, name: str, threshold: float | None) -> Array:
    """Where values are above the threshold, or else not 0. A mask of bools is kept as it is."""
    if values.dtype.kind == "b":
        # Not the array itself: one from Pillow holds the byte 255 for True.
        return values.view(np.uint8) != 0
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise InputError(f"{name}: this mask holds NaN. Check the model's output.")
    if threshold is None:
        return values != 0
    # Against a whole number, integers are compared without a detour through floats.
    return values > (threshold if values.dtype.kind == "f" else int(threshold // 1))


def resize_nearest(labels: Array, shape: tuple[int, ...]) -> Array:
    """Give each new pixel the label under its centre."""
    for axis, (old, new) in enumerate(zip(labels.shape, shape, strict=True)):
        if old != new:
            labels = labels.take((2 * np.arange(new) + 1) * old // (2 * new), axis)
    return labels


def colour_ids(colour: Array, name: str) -> Array:
    """R + 256 G + 65536 B, as in COCO's panoptic files."""
    if colour.dtype != np.uint8:
        raise InputError(
            f"{name}: its colours are of type {colour.dtype}. Save object ids as RGB of 8 bits a "
            "channel, or as grey."
        )
    return pack_colours(colour)


def _merge_channels(samples: Array, name: str, settings: MaskSettings) -> Array:
    has_alpha = samples.shape[-1] in (2, 4)
    colour = samples[..., :-1] if has_alpha else samples
    if has_alpha and samples.size and np.ptp(samples[..., -1]):
        first = colour[(0,) * (colour.ndim - 1)]
        if (colour == first).all():
            raise InputError(
                f"{name}: only the alpha channel varies, so the mask seems to be in it. "
                "Save that channel as a grey image."
            )
    grey = colour[..., 0]
    if colour.shape[-1] == 1:
        return grey
    if settings.instances and settings.connectivity is None:
        return colour_ids(colour, name)
    tinted = (grey != colour[..., 1]) | (grey != colour[..., 2])
    if settings.palette is not None:
        return _look_up(colour, not tinted.any(), settings.palette, name, settings.ignore_index)
    if not tinted.any():
        return grey
    if settings.soft:
        return _brightness(colour).astype(colour.dtype)
    if settings.threshold is not None:
        return _brightness(colour)
    if settings.connectivity is not None:
        return colour_ids(colour, name)
    raise InputError(
        f"{name}: this is a colour image, with {tuple(colour[tinted][0].tolist())} in it. "
        "Give the colour of each class with palette (--palette FILE)."
    )


def _look_up(colour: Array, is_grey: bool, palette: Palette, name: str, void: int | None) -> Array:
    rgb = colour.astype(np.uint8, copy=False)
    unknown = colour[(rgb != colour).any(axis=-1)] if rgb is not colour else rgb[:0]
    if not len(unknown):
        labels, unknown = palette.look_up(rgb)
        if not len(unknown):
            return labels
    # The other side may be class numbers saved as RGB. Black must then mean the same either way.
    grey = colour[..., 0]
    is_class = (grey < len(palette.colours)) | (grey == void)
    if is_grey and 0 not in palette.colours[1:] and is_class.all():
        return grey
    text = " ".join(map(str, unknown[0].tolist()))
    raise InputError(
        f"{name}: the colour {text} is not in the palette. Add it as a class, or as a last line "
        f"'{text} void'. If it is a blend of two colours, save the mask without smoothing."
    )


def _resolve_indices(indices: Array, image: Image, settings: MaskSettings) -> Array:
    """Indices are the labels, unless a tool has plainly numbered the colours its own way."""
    table = image.colour_table
    assert table is not None
    if len(table) > 1 and (table == table[0]).all():
        return indices
    if (settings.threshold is not None or settings.soft) and (table == table[:, :1]).all():
        return table[indices, 0] if indices.max() < len(table) else indices
    if (palette := settings.palette) is None or indices.max() >= len(table):
        return indices
    is_known = np.isin(pack_colours(table), palette.colours)
    # Writers fill a table up with black, and nodata has a colour that is no class's.
    is_spare = (np.arange(len(table)) == image.nodata) | ~table.any(1)
    if not (is_known | is_spare).all():
        return indices
    if not is_known.all() and not is_known[indices].all():
        return _look_up(table[indices], False, palette, image.name, settings.ignore_index)
    return palette.look_up(table)[0][indices]


def _brightness(colour: Array) -> Array:
    weighted = sum(colour[..., channel] * _LUMA[channel : channel + 1] for channel in range(3))
    return np.asarray(weighted / 65536 if colour.dtype.kind == "f" else (weighted + 32768) >> 16)
