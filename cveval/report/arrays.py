"""Packs the explorer's values for the page: JSON, and then the bytes of its arrays, deflated."""

import base64
import json
import struct

import deflate
import numpy as np

from cveval.base.aliases import Array

_SAMPLE = 1 << 15


class Store:
    """Takes in arrays of whole numbers from 0 up. scripts/data.js reads them."""

    def __init__(self) -> None:
        self._content = bytearray()
        # Equal arrays, such as the ground truth of two models, are kept once.
        self._starts: dict[bytes, int] = {}

    def add(self, numbers: Array) -> dict[str, object]:
        """Keep an array, and give what stands for it in the JSON."""
        most = int(numbers.max(initial=0))
        width = next((width for width in (1, 2, 4) if most < 256**width), None)
        if width is None:
            return {"numbers": numbers.tolist()}
        plain = numbers.astype(f"<u{width}")
        # The differences of a sorted column are small. They wrap around, as the page's sums do.
        forms = plain, np.diff(plain, prepend=np.zeros(1, plain.dtype))
        sizes = [len(deflate.zlib_compress(_planes(form[:_SAMPLE]), 6)) for form in forms]
        is_summed = sizes[1] < sizes[0]
        if (planes := _planes(forms[is_summed])) not in self._starts:
            self._starts[planes] = len(self._content)
            self._content += planes
        return {"array": [self._starts[planes], len(plain), width, is_summed]}

    def text(self, value: object) -> str:
        """Give a value, and the arrays that it refers to, in base 64."""
        header = json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
        content = struct.pack("<I", len(header)) + header + self._content
        return base64.b64encode(deflate.zlib_compress(content, 9)).decode()


def _planes(numbers: Array) -> bytes:
    """Put all the lowest bytes first, since bytes of one rank compress best together."""
    return numbers.view(np.uint8).reshape(-1, numbers.itemsize).T.tobytes()
