"""Finds and reads the photographs that pictures are drawn on."""

import cv2
import numpy as np

from cveval.annotations.columns import Catalog
from cveval.annotations.names import find_images
from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.images.sizes import list_images
from cveval.io.text import read_bytes


class Photographs:
    """Finds photographs by name in a folder. Nothing outside that folder is ever opened."""

    def __init__(self, folder: str | None, is_guess: bool = False) -> None:
        # A folder that the user did not name need not hold any.
        self.folder, self.is_guess = folder, is_guess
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

    def missed(self) -> list[str]:
        """Name those that were asked for in vain, unless none were to be expected."""
        is_expected = self.paths or (self.folder and not self.is_guess)
        return list(dict.fromkeys(self.lacking)) if is_expected else []
