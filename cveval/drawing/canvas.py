"""Finds and reads the photographs that pictures are drawn on."""

import cv2
import numpy as np

from cveval.annotations.columns import Catalog
from cveval.annotations.names import find_images
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.images.sizes import list_images
from cveval.io.text import read_bytes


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
