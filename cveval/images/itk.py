"""NRRD and MetaImage (`.mha`, `.mhd`) files, through SimpleITK."""

import contextlib
import math
import os
import re
import threading
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from cveval.base.urls import protocol_of
from cveval.errors import InputError, brief, import_extra
from cveval.images.grid import make_grid
from cveval.images.image import Decoded, check_size, damage_reported, kept_axes
from cveval.images.segments import flattened, read_segments
from cveval.io.open_file import HEAD_BYTES, OpenFile, local_copy
from cveval.io.paths import is_file

_ZLIB_OR_GZIP = 47
_SOUND_AXES = re.compile(rb"^NDims *= *[2-5] *\r?$", re.MULTILINE)
_END_OF_NRRD = re.compile(rb"\n\r?\n")
_END_OF_META = re.compile(rb"\nElementDataFile *=.*\n")
_DEFLATED = re.compile(rb"\n(?:encoding: *gz|CompressedData *= *[T1])", re.IGNORECASE)
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile *=) *(.*?)\s*$", re.MULTILINE)
_STATES_GRID = re.compile(
    rb"^(?:space directions:|spacings:|Element(?:Spacing|Size) *=)", re.MULTILINE
)
_FIELD = re.compile(r"^(Segment\w+):=(.*)", re.MULTILINE)
_LONGEST_HEADER = 1 << 24
_BITS = re.compile(r"(\d+)-bit")
# Both of ITK's readers keep their state of errors in globals.
_reading = threading.Lock()


def open_file(file: OpenFile, expect_colour: bool) -> Decoded:
    """A volume with x first and in RAS, as NIfTI has it. A flat image has rows first, as PNG."""
    itk = import_extra("SimpleITK", "volumes")
    path, header = file.name, _header(file)
    reader = itk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if header.startswith(b"NRRD") else "MetaImageIO")
    with _by_name(file, header) as name, _reading:
        reader.SetFileName(name)
        reader.ReadImageInformation()
        size, channels = reader.GetSize(), reader.GetNumberOfComponents()
        bits = _BITS.search(itk.GetPixelIDValueAsString(reader.GetPixelID()))
        itemsize = int(bits[1]) // 8 if bits else 8
        check_size((*size, channels), itemsize, path)
        data = _checked_data(file, header, math.prod(size) * channels * itemsize)
        read = reader.Execute()
    # ITK takes only paths.
    file.check(by_name=True)
    data.check(by_name=True)
    image = from_itk(read, path, as_stored=len(size) == 2)
    if not _STATES_GRID.search(header):
        image.grid = None  # ITK has made one up.
    return image


def from_itk(image: Any, name: str, *, as_stored: bool) -> Decoded:
    """An image of SimpleITK's, with x first or, if `as_stored`, with the axes of its arrays."""
    size, channels = image.GetSize(), image.GetNumberOfComponentsPerPixel()
    count = len(size)
    samples = import_extra("SimpleITK", "volumes").GetArrayFromImage(image)
    samples = samples.reshape(*size[::-1], channels)
    keys = [key for key in image.GetMetaDataKeys() if key.startswith("Segment")]
    segments = read_segments({key: image.GetMetaData(key) for key in keys})
    if segments and channels > 1:
        samples = flattened(samples, segments, name)[..., None]
    order = list(range(count))[:: -1 if as_stored else 1]
    samples = samples.transpose(*(count - 1 - axis for axis in order), count)
    letters = "".join("XYZTT"[axis] for axis in order) + "C"
    kept = kept_axes(samples.shape, [count, *map(order.index, range(count)[::-1])])
    samples = samples.squeeze(tuple(axis for axis in range(count + 1) if axis not in kept))
    space, affine = min(count, 3), np.zeros((3, 4))
    steps = np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()
    affine[:space, :space], affine[:space, 3] = steps[:space, :space], image.GetOrigin()[:space]
    affine[:2] *= -1  # ITK's world is LPS.
    spacing = [*(image.GetSpacing()[axis] for axis in order), 1.0]
    axes = "".join(letters[axis] for axis in kept)
    grid = make_grid([spacing[axis] for axis in kept], axes, [affine], "")
    decoded = Decoded(name, samples, samples.shape, grid=grid, axes=axes)
    decoded.segments = tuple((segment.label, segment.name) for segment in segments)
    return decoded


def segments_of_file(path: str) -> tuple[tuple[int, str], ...]:
    """`Image.segments`, from the header alone."""
    if not (file := OpenFile(path)).head.startswith(b"NRRD"):
        return ()
    with damage_reported(path, "NRRD"):
        fields = dict(_FIELD.findall(_header(file).decode(errors="surrogateescape")))
        return tuple((segment.label, segment.name) for segment in read_segments(fields))


def _header(file: OpenFile) -> bytes:
    head, is_nrrd = file.head, file.head.startswith(b"NRRD")
    ending = _END_OF_NRRD if is_nrrd else _END_OF_META
    if not (end := ending.search(head)) and len(head) == HEAD_BYTES:
        end = ending.search(head := file.read(0, min(file.size, _LONGEST_HEADER)))
    header = head[: end.end()] if end else head
    # ITK writes past its buffers on any other number, which ends the process.
    if not is_nrrd and (not _SOUND_AXES.search(header) or header.count(b"NDims") > 1):
        raise ValueError("its header does not give 2 to 5 axes, once")
    return header


@contextlib.contextmanager
def _by_name(file: OpenFile, header: bytes) -> Iterator[str]:
    """A path at which ITK finds the volume, which it cannot read from a store or an archive."""
    if file.is_local:
        yield file.name
        return
    with contextlib.ExitStack() as stack:
        content = file.read(0, file.size)
        if data := _data_file(file, header):
            name = os.fsencode(stack.enter_context(local_copy(data.read(0, data.size))))
            content = _DATA_FILE.sub(
                lambda line: line[0][: line.start(1) - line.start()] + name + b"\n", header
            )
        yield stack.enter_context(local_copy(content))


def _data_file(file: OpenFile, header: bytes) -> OpenFile | None:
    """The file that holds the voxels, if the header names another."""
    if not (found := _DATA_FILE.search(header)) or found[1].upper() == b"LOCAL":
        return None
    name = os.fsdecode(found[1])
    if protocol_of(name) or not is_file(path := os.path.join(os.path.dirname(file.name), name)):
        raise InputError(
            f"{file.name}: its voxels are in {brief(name)}, which is not one file that exists. "
            "Copy that beside it, or save the volume as one .nrrd or .mha file."
        )
    return OpenFile(path)


def _checked_data(file: OpenFile, header: bytes, size: int) -> OpenFile:
    """The file that holds the voxels, which is refused if it has less than `size` bytes of them.

    ITK gives whatever was in memory for those that a compressed file lacks, and no error.
    """
    file, start = (data, 0) if (data := _data_file(file, header)) else (file, len(header))
    if _DEFLATED.search(header):
        is_short = _inflated_size(file, start, size) < size
    else:
        # ITK finds out for itself, but only after it has taken the memory.
        is_short = size > 8 * file.size
    if is_short:
        raise ValueError("it is too short for the size in its header")
    return file


def _inflated_size(file: OpenFile, start: int, wanted: int) -> int:
    """Of the zlib or gzip streams from `start` on. Only those whose checksums hold count."""
    whole = size = 0
    inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
    with file.stream() as stream:
        stream.seek(start)
        while whole < wanted and (piece := inflater.unused_data or stream.read(1 << 14)):
            if inflater.eof:
                inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
            size += len(inflater.decompress(piece))
            if size > 2 * wanted:
                raise ValueError("it is too long for the size in its header")
            whole = size if inflater.eof else whole
    return whole
