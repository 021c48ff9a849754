"""The picture of a sample that has no geometry: its own image, if its id names one."""

from collections.abc import Sequence

import cv2

from cveval.drawing.canvas import Photographs
from cveval.drawing.explorer import Explorer
from cveval.drawing.pictures import Panel, Photo, Picture

# Small, so that a page can hold many.
_LONGER_SIDE, _PICTURES = 512, 100


def with_images(explorer: Explorer, ids: Sequence[str] | None) -> Explorer:
    """Draw each sample as the image that its id names. An index could name the wrong one."""

    def draw(sample: int, photographs: Photographs) -> list[Picture]:
        if not ids or (image := photographs.read(ids[sample])) is None:
            return []
        height, width = image.shape[:2]
        scale = min(1, _LONGER_SIDE / max(width, height))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        photo = Photo(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
        return [Picture({"image": [Panel(size, [photo])]})]

    if not ids:
        note = f"Without ids, the {explorer.unit}s are numbered from 0, and have no pictures."
        return explorer._replace(note=note)
    return explorer._replace(draw=draw, drawn=_PICTURES)
