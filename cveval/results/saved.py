"""The saved form of a result: a compressed `.npz` of plain arrays, one of which is a JSON header.

A file that one release wrote must open in every later one, and tests/stored has a sample of each
task. `packing` says how a value is laid out. To change that, raise `VERSION`, and read both.
"""

import io
import json
import struct
import zipfile
from typing import Any

import deflate
import numpy as np

from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.base.threads import map_tasks, thread_count
from cveval.errors import InputError, brief
from cveval.results.packing import pack_value, unpack_value
from cveval.results.state import State, damage_reported, header_array, require

VERSION = 1
KIND = "Result"
# Deflate cannot expand data by more than this.
_MOST_EXPANSION = 1032
_DECIMAL_SCALES = (1, 100, 1000, 100_000)
_SAMPLE = 256


def to_bytes(result: object) -> bytes:
    """Give the content of a saved result."""
    header, arrays = pack_value(result)
    narrowed = map_tasks(_narrowed, list(arrays.values()), thread_count(None))
    members = {name: array for name, (array, _) in zip(arrays, narrowed, strict=True)}
    columns = {
        name: [arrays[name].dtype.name, scale, deflate.crc32(array.view(np.uint8))]
        for name, (array, scale) in zip(arrays, narrowed, strict=True)
    }
    text = header_array({"format": VERSION, "kind": KIND, "arrays": columns} | header)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, array in ({"header": text} | members).items():
            np.save(member := io.BytesIO(), array, allow_pickle=False)
            # With a bare `ZipInfo` the file holds no time, so equal results give equal bytes.
            archive.writestr(
                zipfile.ZipInfo(f"{name}.npy"), member.getvalue(), zipfile.ZIP_DEFLATED, 1
            )
    return out.getvalue()


def from_bytes(data: bytes, source: str = "The pickled result") -> Any:
    """Rebuild a result. Pickles name this function."""
    with damage_reported(source, "result"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        if "header" in members:
            with collector_paused():
                header = json.loads(_inflated(data, members["header"]).tobytes())
            version, kind = header["format"], header["kind"]
    if "header" not in members or kind != KIND:
        what = "other arrays" if "header" not in members else f"the state of a {kind}"
        raise InputError(
            f"{source}: it holds {what}, and no result. Give a file that --save or result.save "
            "wrote."
        )
    if version not in range(1, VERSION + 1):
        raise InputError(
            f"{source}: its format is version {brief(version)}, but this release reads up to "
            f"{VERSION}. Upgrade cveval."
        )

    def read(name: str) -> Array:
        (dtype, scale, checksum), array = header["arrays"][name], _inflated(data, members[name])
        # Kernels trust these arrays, so one that was edited must not pass.
        require(deflate.crc32(array.view(np.uint8)) == checksum, f"the checksum of {name}")
        return array / scale if scale else array.astype(dtype)

    with damage_reported(source, "result"), collector_paused():
        names = list(header["arrays"])
        arrays = dict(zip(names, map_tasks(read, names, thread_count(None)), strict=True))
        return unpack_value(State(header, arrays))


def _narrowed(array: Array) -> tuple[Array, int]:
    """The same values in fewer bytes, and what to divide them by: 0 if they are as they were."""
    array = np.ascontiguousarray(array)
    if array.dtype.kind in "iu" and array.size:
        least, most = int(array.min()), int(array.max())
        fits = (kind for kind in ("u1", "i1", "u2", "i2", "i4") if _holds(kind, least, most))
        return array.astype(next(fits, array.dtype), copy=False), 0
    if array.dtype != np.float64:
        return array, 0

    def is_exact(values: Array, scale: int) -> bool:
        back = np.rint(values * scale).astype(np.int32) / scale if scale else values.astype("f4")
        return np.array_equal(back.astype(np.float64).view(np.int64), values.view(np.int64))

    # Most floats here were short decimals in a file, or float32 in a model.
    with np.errstate(all="ignore"):
        for scale in (*_DECIMAL_SCALES, 0):
            if is_exact(array[:: 1 + array.size // _SAMPLE], scale) and is_exact(array, scale):
                whole = np.rint(array * scale).astype(np.int32) if scale else None
                return array.astype(np.float32) if whole is None else _narrowed(whole)[0], scale
    return array, 0


def _holds(kind: str, least: int, most: int) -> bool:
    return np.iinfo(kind).min <= least and most <= np.iinfo(kind).max


def _inflated(data: bytes, info: zipfile.ZipInfo) -> Array:
    """Read one array with libdeflate, which is several times as fast as `zipfile`."""
    start = info.header_offset + 30 + sum(struct.unpack_from("<HH", data, info.header_offset + 26))
    content: Any = memoryview(data)[start : start + info.compress_size]
    if info.compress_type != zipfile.ZIP_STORED:
        require(info.file_size <= _MOST_EXPANSION * len(content), "its size")
        try:
            content = deflate.deflate_decompress(content, info.file_size)
        except deflate.DeflateError:
            raise ValueError(f"{info.filename} cannot be inflated") from None
    require(deflate.crc32(content) == info.CRC, f"the checksum of {info.filename}")
    head = io.BytesIO(content[:_SAMPLE])
    np.lib.format.read_magic(head)
    *_, dtype = np.lib.format.read_array_header_1_0(head)
    return np.frombuffer(content, dtype, offset=head.tell())
