"""Limits that keep a damaged or hostile file from exhausting the machine."""

import os
from typing import NamedTuple

from cveval.errors import InputError


class Limit(NamedTuple):
    """A ceiling well above real use, which an environment variable can move."""

    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable)
        try:
            return int(float(text)) if text else self.default
        except (ValueError, OverflowError):
            raise InputError(f"{self.variable} is {text!r}, but must be a number.") from None

    def check(self, amount: int, what: str) -> None:
        """Refuse `what` (a file, or a place in one) if `amount` is past the limit."""
        if amount > self.value:
            raise InputError(
                f"{what} has more than {self.value:,} {self.unit}, which is the limit. "
                f"If that is right, raise the limit with the environment variable {self.variable}."
            )


PIXELS = Limit("CVEVAL_MAX_PIXELS", 2**32 - 1, "pixels")
DECOMPRESSED_BYTES = Limit("CVEVAL_MAX_DECOMPRESSED_BYTES", 2**33, "bytes once decompressed")
EXPANSION = Limit("CVEVAL_MAX_EXPANSION", 200, "times its own size once decompressed")
# Labels that are stored raw, as in .npy files, do shrink as far as deflate goes: by 1,032 times.
ARCHIVE_EXPANSION = Limit("CVEVAL_MAX_ARCHIVE_EXPANSION", 1100, "times its own size once unpacked")
# Five times this still fits the 32-bit integers that COCO rasterises polygons in.
POLYGON_COORDINATE = Limit("CVEVAL_MAX_POLYGON_COORDINATE", 10**7, "pixels in a coordinate")
MASK_RUNS = Limit("CVEVAL_MAX_MASK_RUNS", 2**24, "runs in its mask")
IMAGE_BYTES = Limit("CVEVAL_MAX_IMAGE_BYTES", 2**30, "bytes to hold in memory at once")
CLASSES = Limit("CVEVAL_MAX_CLASSES", 2**16, "classes")
LABEL_PAIRS = Limit("CVEVAL_MAX_LABEL_PAIRS", 2**22, "different pairs of labels")
