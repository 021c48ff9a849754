"""Whether a JPEG 2000 stream holds every bit of its image. The fields are those of ISO 15444-1.

No header says that a stream was cut to a bit rate or a quality, and no decoder reports it. But
each packet lists the coding passes of its code blocks, and a cut block lacks its last ones.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

_SIZES, _STYLE, _QUANTISATION, _TILE_PART, _DATA = 0x51, 0x52, 0x5C, 0x90, 0x93
_OWN_QUANTISATION = 0x5D
# Markers and styles of code blocks that lay the packets out in ways that are not followed here.
_OTHER_LAYOUTS, _SEGMENTED_BLOCKS = {0x53, 0x5E, 0x5F, 0x60, 0x61}, 0b101
_HIGH_THROUGHPUT, _SIGNED = 0x40, 0x80
# For each progression, the order of layer, resolution, component and position in the packets.
_PROGRESSIONS = ((0, 1, 2, 3), (1, 0, 2, 3), (1, 3, 2, 0), (3, 2, 1, 0), (2, 3, 1, 0))
_START_OF_PACKET = re.compile(rb"(?s)(\xff\x91....)?")
_END_OF_HEADER = re.compile(rb"(\xff\x92)?")
# Its resolution, its component, and its top left corner.
_Precinct = tuple[int, int, tuple[int, int]]


class _Bits:
    """Reads the header of a packet, in which the byte after 255 has only seven bits."""

    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at, self.byte, self.left = data, at, 0, 0

    def take(self, count: int = 1) -> int:
        value = 0
        for _ in range(count):
            if not self.left:
                self.left, self.byte = 8 - (self.byte == 255), self.data[self.at]
                self.at += 1
            self.left -= 1
            value = value << 1 | self.byte >> self.left & 1
        return value

    def passes(self) -> int:
        count = 1
        for width in (1, 1, 2, 5, 7):
            count += (value := self.take(width))
            if value < (1 << width) - 1:
                break
        return count


class _TagTree:
    """A number for each code block of a grid, which is sent as the minima of ever smaller cells."""

    def __init__(self, rows: int, columns: int) -> None:
        self.depth = (max(rows, columns) - 1).bit_length()
        self.nodes: dict[tuple[int, int, int], tuple[int, bool]] = {}

    def value(self, bits: _Bits, row: int, column: int, limit: int) -> int:
        """Read until the number is known, or is known to be at least `limit`."""
        least = 0
        for level in range(self.depth, -1, -1):
            own, is_known = self.nodes.get(
                node := (level, row >> level, column >> level), (0, False)
            )
            least = max(least, own)
            while least < limit and not (is_known := is_known or bool(bits.take())):
                least += 1
            self.nodes[node] = least, is_known
        return least


@dataclass
class _Block:
    missing_passes: int
    length_bits: int = 3


class _Band:
    """The code blocks that one precinct has in one band of the wavelet."""

    def __init__(self, rows: int, columns: int, bit_planes: int) -> None:
        self.rows, self.columns, self.bit_planes = rows, columns, bit_planes
        self.first_layers, self.empty_planes = _TagTree(rows, columns), _TagTree(rows, columns)
        self.blocks: dict[tuple[int, int], _Block] = {}

    def read_layer(self, bits: _Bits, layer: int) -> int:
        """Read its part of a packet's header, and give the bytes of its part of the body."""
        length = 0
        for index in product(range(self.rows), range(self.columns)):
            if index not in self.blocks:
                if self.first_layers.value(bits, *index, layer + 1) > layer:
                    continue
                planes = self.bit_planes - self.empty_planes.value(bits, *index, 256)
                self.blocks[index] = _Block(3 * planes - 2)
            elif not bits.take():
                continue
            block, passes = self.blocks[index], bits.passes()
            block.missing_passes -= passes
            while bits.take():
                block.length_bits += 1
            length += bits.take(block.length_bits + passes.bit_length() - 1)
        return length


def is_whole(stream: bytes) -> bool:
    """Judge a stream by its first tile. One whose packets cannot be followed is not whole."""
    segments, data = _first_tile(stream)
    style, sizes = segments[_STYLE], segments[_SIZES]
    if style[9] != 1:
        return False  # Only the 5-3 wavelet is reversible.
    if style[8] & _HIGH_THROUGHPUT:
        return True  # Such blocks code many planes in one pass.
    is_shifted, is_subsampled = any(sizes[10:18]), {*sizes[37::3], *sizes[38::3]} != {1}
    if is_shifted or is_subsampled or style[8] & _SEGMENTED_BLOCKS or _OTHER_LAYOUTS & {*segments}:
        return False
    precincts, order, at = dict(_precincts(segments)), _PROGRESSIONS[style[1]], 0
    layers = range(int.from_bytes(style[2:4], "big"))
    if len(layers) * len(precincts) > len(data):
        return False
    packets = [(layer, *precinct) for layer in layers for precinct in precincts]
    for packet in sorted(packets, key=lambda packet: [packet[field] for field in order]):
        bits = _Bits(data, _after(_START_OF_PACKET, data, at))
        bands = precincts[packet[1:]] if bits.take() else []
        body = sum(band.read_layer(bits, packet[0]) for band in bands)
        at = _after(_END_OF_HEADER, data, bits.at + (bits.byte == 255)) + body
    # Unsigned samples are centred, so only a flat mid-grey has a coarsest block with no pass.
    coarsest = [bands[0] for key, bands in precincts.items() if key[:2] == (0, 0)]
    if sizes[36] < _SIGNED and any(len(one.blocks) < one.rows * one.columns for one in coarsest):
        return False
    blocks = (one for bands in precincts.values() for band in bands for one in band.blocks.values())
    return all(block.missing_passes <= 0 for block in blocks)


def _after(marker: re.Pattern[bytes], data: bytes, at: int) -> int:
    found = marker.match(data, at)
    assert found is not None
    return found.end()


def _first_tile(stream: bytes) -> tuple[dict[int, bytes], bytes]:
    """Give the marker segments that hold for it, and the packets of all its parts."""
    segments, parts, at = dict[int, bytes](), [], stream.index(b"\xff\x4f\xff\x51") + 2
    part_end = len(stream)
    while at + 4 <= len(stream) and stream[at : at + 2] != b"\xff\xd9":
        marker, end = stream[at + 1], at + 2 + int.from_bytes(stream[at + 2 : at + 4], "big")
        if marker == _TILE_PART:
            tile, length = struct.unpack_from(">HI", stream, at + 4)
            part_end = at + length if length else len(stream)
            end = part_end if tile else end
        elif marker == _DATA:
            parts.append(stream[at + 2 : part_end])
            end = max(part_end, at + 2)
        elif marker == _OWN_QUANTISATION:
            segments[-1 - stream[at + 4]] = stream[at + 5 : end]
        else:
            segments[marker] = stream[at + 4 : end]
        at = end
    return segments, b"".join(parts)


def _precincts(segments: dict[int, bytes]) -> Iterator[tuple[_Precinct, list[_Band]]]:
    """Give each precinct of the first tile, with its bands."""
    style, sizes = segments[_STYLE], struct.unpack_from(">2x8IH", segments[_SIZES])
    width, height, levels = min(sizes[0], sizes[4]), min(sizes[1], sizes[5]), style[5]
    for component, resolution in product(range(sizes[8]), range(levels + 1)):
        steps = segments.get(-1 - component, segments[_QUANTISATION])
        exponents = steps[max(1, 3 * resolution - 1) :]
        # All lengths are powers of two, and these are their logarithms in pixels of the image.
        scale, packed = levels - resolution, style[10 + resolution] if style[0] & 1 else 0xFF
        tall, wide, band_scale = (
            scale + (packed >> 4),
            scale + (packed & 15),
            scale + bool(resolution),
        )
        halves = ((0, 1), (1, 0), (1, 1)) if resolution else ((0, 0),)
        for top, left in product(range(0, height, 1 << tall), range(0, width, 1 << wide)):
            bands = [
                _Band(
                    _blocks(min(height - top - (down << scale), 1 << tall), band_scale + style[7]),
                    _blocks(
                        min(width - left - (across << scale), 1 << wide), band_scale + style[6]
                    ),
                    (steps[0] >> 5) + (exponent >> 3) - 1,
                )
                for (down, across), exponent in zip(halves, exponents, strict=False)
            ]
            yield (resolution, component, (top, left)), bands


def _blocks(pixels: int, exponent: int) -> int:
    """Count the code blocks along so many pixels. The smallest have four coefficients a side."""
    return max(0, -(-pixels >> exponent + 2))
