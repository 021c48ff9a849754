"""Damaged TIFF, NIfTI, NRRD, MetaImage, BMP and NumPy files: read, or refused by name."""

import contextlib
import functools
import logging
import tempfile
import warnings
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK
import tifffile
from PIL import Image

from cveval import InputError
from cveval.images.align import aligned
from cveval.images.open import open_image
from cveval.images.tiff_lzw import check_page_codes, read_small_lzw
from tests.fuzz import damage

PIECES = [b"\0", b"\xff", b"\x7f\xff", b"\x01", b"\x02", b"\x05", b"\x10", b"9", b"-", b" ", b"\n"]
VOLUME = np.random.default_rng(0).integers(3, size=(5, 18, 20), dtype=np.uint8)
GEO = [(33550, 12, 3, (2, 2, 0)), (33922, 12, 6, (0, 0, 0, 7, 9, 0)), (42113, 2, 0, "2")]
SIZES = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "axes": "ZYX"}


def with_mask_band(path):
    with tifffile.TiffWriter(path) as file:
        file.write(VOLUME[0], metadata=None, rowsperstrip=5)
        file.write(VOLUME[1] > 0, metadata=None, subfiletype=4, photometric="mask")


WRITERS = {
    "a.tif": lambda path: tifffile.imwrite(path, VOLUME[0], extratags=GEO),
    "b.tif": lambda path: tifffile.imwrite(path, VOLUME[0], tile=(16, 16), compression="zlib"),
    "c.tif": lambda path: tifffile.imwrite(path, VOLUME, ome=True, metadata=SIZES),
    "d.tif": lambda path: tifffile.imwrite(path, VOLUME, imagej=True, metadata={"unit": "um"}),
    "e.tif": lambda path: tifffile.imwrite(path, VOLUME[:3].T, compression="lzw"),
    "g.tif": lambda path: Image.fromarray(VOLUME[0]).save(path, compression="tiff_lzw"),
    "h.tif": lambda path: tifffile.imwrite(
        path, VOLUME[0].astype(">u2"), compression="lzw", predictor=True, rowsperstrip=4
    ),
    "i.tif": lambda path: tifffile.imwrite(path, VOLUME, compression="lzw"),
    "j.tif": lambda path: tifffile.imwrite(path, VOLUME[0], tile=(16, 16), compression="lzw"),
    "f.tif": with_mask_band,
    "a.nii": lambda path: nibabel.save(nibabel.Nifti1Image(VOLUME / 1, None, dtype="i2"), path),
    "a.nrrd": lambda path: SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOLUME), path, True),
    "a.mha": lambda path: SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOLUME), path),
    "a.bmp": lambda path: Image.fromarray(VOLUME[0]).quantize(2).save(path),
    "a.npy": lambda path: np.save(path, VOLUME),
}


@functools.cache
def sound(name):
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[name](f"{folder}/{name}")
        return Path(folder, name).read_bytes()


def lzw_trial(rng, path):
    """Our decoder against that of imagecodecs, with the damage in the strips."""
    shape = rng.integers(1, rng.choice([9, 200]), 2)
    values = rng.integers(rng.choice([2, 999]), size=shape).repeat(rng.choice([1, 40]), 1)
    samples = values.astype(rng.choice(["u1", "i1", "<u2", ">u2", ">i4"]))
    options = {"predictor": bool(rng.integers(2)), "rowsperstrip": int(rng.choice([1, 7, 999]))}
    tifffile.imwrite(path, samples, compression="lzw", **options)
    with tifffile.TiffFile(path) as file:
        np.testing.assert_array_equal(read_small_lzw(file.pages[0], path), samples)
        check_page_codes(file.pages[0])
        start = file.pages[0].dataoffsets[0]
    whole = Path(path).read_bytes()
    Path(path).write_bytes(
        (whole[:start] + damage(rng, whole[start:], PIECES) + whole)[: len(whole)]
    )
    with tifffile.TiffFile(path) as file:
        if (ours := read_small_lzw(file.pages[0], path)) is not None:
            np.testing.assert_array_equal(ours, file.asarray(maxworkers=1))
    with contextlib.suppress(InputError):
        open_image(path).read()
    return ours is not None


def trial(rng):
    if rng.random() < 0.15:
        with tempfile.TemporaryDirectory() as folder:
            return lzw_trial(rng, f"{folder}/a.tif")
    name = rng.choice(list(WRITERS))
    head = sound(name)[:400]
    content = damage(rng, head, PIECES).ljust(len(head))[: len(head)] + sound(name)[400:]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logging.disable()
        Path(folder, name).write_bytes(content)
        try:
            image = open_image(f"{folder}/{name}")
            samples = image.read()
            assert samples.shape == image.shape + (image.channels,) * bool(image.channels)
            if samples.size:
                np.testing.assert_array_equal(np.concatenate(list(image.strips(7))), samples)
            if image.grid:
                aligned(image, image)
        except InputError as error:
            assert name in str(error)
            return False
        finally:
            logging.disable(logging.NOTSET)
    return True
