"""`faster_coco_eval.core.coco`."""

import copy
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any

from cveval.compat.pycocotools import coco as base

logger = logging.getLogger("faster_coco_eval.core.coco")


class COCO(base.SnakeCase):
    """pycocotools' dataset, which also takes a dict, logs, and makes image ids whole numbers."""

    _REAL = "faster_coco_eval.core.coco", "COCO"

    def __init__(
        self,
        annotation_file: Any = None,
        use_deepcopy: bool = False,
        print_function: Callable[[Any], object] = logger.debug,
    ) -> None:
        self.print_function, self.use_deepcopy = print_function, use_deepcopy
        self.annotation_file = annotation_file
        if isinstance(annotation_file, dict):
            super().__init__()
            self.dataset = self.load_json(annotation_file, use_deepcopy)
            self.createIndex()
        elif annotation_file is None or isinstance(annotation_file, str | os.PathLike):
            super().__init__(annotation_file)
            if not all(type(key) is int for key in self.imgs):
                self.createIndex()
        else:
            raise TypeError(f"Give a path or a dict, not {type(annotation_file)}.")

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        tables = {"images": self.imgs, "annotations": self.anns, "categories": self.cats}
        yield "info", self._header().get("info", {})
        yield from ((key, list(table.values())) for key, table in tables.items())

    def _mend_dataset(self) -> None:
        for kind, key in ("images", "id"), ("annotations", "image_id"):
            for entry in self.dataset.get(kind, ()):
                if type(entry[key]) is not int:
                    entry[key] = int(entry[key])

    @staticmethod
    def load_json(json_file: Any, use_deepcopy: bool | None = False) -> Any:
        """The content of a file, or a copy of a dict or a list."""
        if isinstance(json_file, str | os.PathLike):
            return base.load_json(json_file)
        return copy.deepcopy(json_file) if use_deepcopy else json_file.copy()

    def loadRes(self, resFile: Any, min_score: float = 0.0) -> "COCO":
        """Results from a path, an (n, 7) array, or a list of dicts. There may be none."""
        if isinstance(resFile, list) or (min_score and isinstance(resFile, str | os.PathLike)):
            resFile = COCO.load_json(resFile, getattr(self, "use_deepcopy", False))
        elif min_score:
            resFile = self.loadNumpyAnnotations(resFile)
        if min_score:
            resFile = [result for result in resFile if result.get("score", 1) >= min_score]
        return base.load_results(self, resFile, COCO(), may_be_empty=True)

    def getAnnIds(
        self, imgIds: Any = None, catIds: Any = None, areaRng: Any = None, iscrowd: Any = None
    ) -> list[Any]:
        """The ids of the annotations that pass every filter given. `areaRng` excludes its ends."""
        rows = self.getAnns(imgIds, catIds)
        if areaRng is not None and len(areaRng) == 2:
            rows = [row for row in rows if areaRng[0] < row["area"] < areaRng[1]]
        if iscrowd is not None:
            rows = [row for row in rows if int(row.get("iscrowd", 0)) == int(iscrowd)]
        return [row["id"] for row in rows]

    def getAnns(self, imgIds: Any = None, catIds: Any = None) -> list[dict[str, Any]]:
        """The annotations of some images and categories."""
        images, classes = (set(base.listed(_given(ids))) for ids in (imgIds, catIds))
        rows = [row for image in images for row in self.imgToAnns.get(image, ())]
        rows = rows if images else self.dataset["annotations"]
        return [row for row in rows if not classes or row["category_id"] in classes]

    def getCatIds(self, catNms: Any = None, supNms: Any = None, catIds: Any = None) -> list[Any]:
        """The ids of the categories that pass every filter given."""
        return super().getCatIds(_given(catNms), _given(supNms), _given(catIds))

    def getImgIds(self, imgIds: Any = None, catIds: Any = None) -> list[Any]:
        """The ids of the images, among `imgIds` if given, that hold all of `catIds`."""
        return super().getImgIds(_given(imgIds), _given(catIds))

    def get_ann_ids(
        self, img_ids: Any = None, cat_ids: Any = None, area_rng: Any = None, iscrowd: Any = None
    ) -> list[Any]:
        return self.getAnnIds(img_ids, cat_ids, area_rng, iscrowd)

    def get_cat_ids(
        self, cat_names: Any = None, sup_names: Any = None, cat_ids: Any = None
    ) -> list[Any]:
        return self.getCatIds(cat_names, sup_names, cat_ids)

    def get_img_ids(self, img_ids: Any = None, cat_ids: Any = None) -> list[Any]:
        return self.getImgIds(img_ids, cat_ids)

    def load_anns(self, ids: Any) -> Any:
        return self.loadAnns(_given(ids))

    def load_cats(self, ids: Any) -> Any:
        return self.loadCats(_given(ids))

    def load_imgs(self, ids: Any) -> Any:
        return self.loadImgs(_given(ids))


def _given(ids: Any) -> Any:
    return () if ids is None else ids
