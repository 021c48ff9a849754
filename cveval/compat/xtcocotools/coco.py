"""`xtcocotools.coco`."""

from typing import Any

import numpy as np

from cveval.compat.pycocotools import coco as base
from cveval.compat.shared.stored import untouched


class COCO(base.COCO):
    """pycocotools' dataset, which fills in a missing "iscrowd", and takes empty results.

    `ann_data` stands for the file's content, and `test_index` keeps only some points of each pose.
    """

    _REAL = "xtcocotools.coco", "COCO"

    def __init__(
        self, annotation_file: Any = None, test_index: Any = None, ann_data: Any = None
    ) -> None:
        self.anno_file, self.test_index = [annotation_file], test_index
        super().__init__(annotation_file if ann_data is None else None)
        if ann_data is not None:
            self.dataset = ann_data
            self.createIndex()
        stored = untouched(self)
        if stored is not None and test_index is None and stored.records.has("iscrowd").all():
            return
        for row in self.dataset.get("annotations", ()):
            row.setdefault("iscrowd", False)
            if test_index is not None:
                points = np.reshape(row["keypoints"], (-1, 3))
                row["keypoints"] = points[test_index].ravel().tolist()

    def loadRes(self, resFile: Any, resData: Any = None) -> "COCO":
        """Results from a path, an (n, 7) array, or a list of dicts. There may be none."""
        self.anno_file[1:] = self.anno_file[1:] or [resFile]
        given = resFile if resData is None else resData
        return base.load_results(self, given, COCO(), may_be_empty=True)
