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
    }
)
# Other ways to compare the same shapes, which a protocol names as its `measure`.
MEASURES = LazyTable[Geometry](
    {
        "ProbIoU": "cveval.geometry.oriented:GAUSSIANS",
        "OKS by the box's area": "cveval.geometry.keypoints:BY_BOX",
        "OKS by the box's area, of labelled points only": "cveval.geometry.keypoints:LABELLED_ONLY",
    }
)
