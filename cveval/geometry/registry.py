"""The table of geometries, by `iou_type`."""

from cveval.base.lazy import LazyTable
from cveval.geometry.base import Geometry

GEOMETRIES = LazyTable[Geometry](
    {
        "bbox": "cveval.geometry.boxes:BOXES",
        "segm": "cveval.geometry.masks:MASKS",
        "boundary": "cveval.geometry.masks:BOUNDARIES",
        "keypoints": "cveval.geometry.keypoints:KEYPOINTS",
        "obb": "cveval.geometry.oriented:POLYGONS",
        "tracks": "cveval.geometry.tracks:TRACKS",
    }
)
