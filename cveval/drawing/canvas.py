"""What the pictures of the worst images are drawn on."""

import cv2
import numpy as np

from cveval.annotations.columns import Catalog
from cveval.annotations.names import find_images
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.images.sizes import list_images
from cveval.io.text import read_bytes

# Colours are (blue, green, red), as OpenCV has them.
Colour = tuple[int, int, int]
BLANK: Colour = (48, 38, 32)
LONGER_SIDE = 640


class Photographs:
    """Finds photographs by name in a folder. Nothing outside that folder is ever opened."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self.lacking: list[str] = []
        self.paths = list_images(folder) if folder else {}
        self.catalog = Catalog(list(self.paths))

    def read(self, name: str) -> Array | None:
        """Turned as a viewer shows it, or None if it is not there or cannot be decoded."""
        image = None
        if self.paths and (at := find_images(self.catalog, [name])[0]) >= 0:
            try:
                # `imread` cannot open every path on Windows.
                data = np.frombuffer(read_bytes(self.paths[str(self.catalog.ids[at])]), np.uint8)
                image = cv2.imdecode(data, cv2.IMREAD_COLOR)
            except (InputError, cv2.error):
                image = None
        if image is None:
            self.lacking.append(name)
        return image

    def notes(self) -> list[str]:
        if not self.folder or not self.lacking:
            return []
        names = some(list(dict.fromkeys(self.lacking)))
        return [f"{self.folder} has no readable photograph for {names}."]


def fitted(width: float, height: float) -> tuple[int, int]:
    """The width and height at which an image is drawn."""
    scale = LONGER_SIDE / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def backdrop(photograph: Array | None, size: tuple[int, int]) -> Array:
    """The photograph at this width and height, or a plain ground."""
    if photograph is None:
        return np.full((size[1], size[0], 3), BLANK, np.uint8)
    return cv2.resize(photograph, size, interpolation=cv2.INTER_AREA)


def css(colour: Colour) -> str:
    return "#" + bytes(colour[::-1]).hex()
