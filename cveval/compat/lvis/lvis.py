"""`lvis.lvis`."""

import logging
from typing import Any

from cveval.base.aliases import Array
from cveval.compat.pycocotools import coco


class LVIS(coco.SnakeCase):
    """An LVIS dataset and its index. A file is held as columns until its dicts are asked for."""

    logger = logging.getLogger("lvis.lvis")
    print_function = staticmethod(logger.info)
    _REAL = "lvis.lvis", "LVIS"

    def __init__(self, annotation_path: Any) -> None:
        super().__init__(annotation_path)

    def _create_index(self) -> None:
        self.createIndex()

    def get_ann_ids(
        self, img_ids: Any = None, cat_ids: Any = None, area_rng: Any = None
    ) -> list[Any]:
        """The ids of the annotations that pass every filter. `cat_ids` also asks for an area."""
        rows = self.dataset["annotations"]
        if img_ids is not None:
            rows = [row for image in img_ids for row in self.imgToAnns.get(image, ())]
        if cat_ids is not None:
            classes = set(cat_ids)
            rows = [row for row in rows if row["category_id"] in classes]
        if cat_ids is not None or area_rng is not None:
            least, most = (0, float("inf")) if area_rng is None else area_rng
            rows = [row for row in rows if least < row["area"] < most]
        return [row["id"] for row in rows]

    def get_cat_ids(self) -> list[Any]:
        return list(self.cats)

    def get_img_ids(self) -> list[Any]:
        return list(self.imgs)

    def load_anns(self, ids: Any = None) -> list[Any]:
        return _chosen(self.anns, ids)

    def load_cats(self, ids: Any) -> list[Any]:
        return _chosen(self.cats, ids)

    def load_imgs(self, ids: Any) -> list[Any]:
        return _chosen(self.imgs, ids)

    def ann_to_rle(self, ann: dict[str, Any]) -> dict[str, Any]:
        return self.annToRLE(ann)

    def ann_to_mask(self, ann: dict[str, Any]) -> Array:
        return self.annToMask(ann)


def _chosen(table: dict[Any, Any], ids: Any) -> list[Any]:
    return list(table.values()) if ids is None else [table[key] for key in ids]
