"""`pycocotools.coco`."""

import copy
import itertools
import json
import os
import sys
import time
from collections import defaultdict
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.compat.pycocotools import mask as maskUtils
from cveval.compat.shared.columns import python_ids
from cveval.compat.shared.results import complete_results
from cveval.compat.shared.stored import LAZY, Stored, untouched
from cveval.compat.switch import real_member
from cveval.errors import InputError, import_extra

# pycocotools has no `__all__`, so scripts count on a star import to bring its modules too.
__all__ = [
    "COCO",
    "copy",
    "defaultdict",
    "itertools",
    "json",
    "maskUtils",
    "np",
    "os",
    "sys",
    "time",
]
__version__ = "2.0"

_CROWD_COLOUR = (0.0, 0.65, 0.4)
_ATOMS = frozenset((int, float, str, bool))
_OTHER_IMAGES = "Results do not correspond to current coco set"


def _isArrayLike(obj: Any) -> bool:
    return hasattr(obj, "__iter__") and hasattr(obj, "__len__")


def listed(given: Any) -> Any:
    return given if _isArrayLike(given) else [given]


class COCO:
    """A COCO dataset and its index.

    A file is held as columns. `dataset`, `anns`, `imgToAnns` and `catToImgs` are made when one of
    them is first read or assigned, and from then on they alone say what the data is.
    """

    dataset: dict[str, Any]
    anns: dict[Any, Any]
    imgToAnns: defaultdict[Any, list[Any]]
    catToImgs: defaultdict[Any, list[Any]]
    # What `imgs` is made from when it is first read, for results that were given as dicts.
    _images: tuple[Any, ...]
    # The module and the class from which a relative borrows the members that it lacks.
    _REAL: tuple[str, ...] = ()

    def __init__(self, annotation_file: Any = None) -> None:
        self.dataset, self.anns, self.imgs, self.cats = {}, {}, dict[Any, Any](), dict[Any, Any]()
        self.imgToAnns, self.catToImgs = defaultdict(list), defaultdict(list)
        if annotation_file is None:
            return
        _say(self, "loading annotations into memory...")
        started = time.time()
        stored = Stored.load(annotation_file, False) if is_original(self, "createIndex") else None
        if stored is None:
            self.dataset = load_json(annotation_file)
            if type(self.dataset) is not dict:
                raise AssertionError(f"annotation file format {type(self.dataset)} not supported")
        _say(self, f"Done (t={time.time() - started:0.2f}s)")
        self._index(stored)

    def __getattr__(self, name: str) -> Any:
        if name == "imgs" and "_images" in vars(self):
            self.imgs = _by_id(self._images)
            return self.imgs
        if name == "download" or (self._REAL and name not in LAZY):
            member = real_member(*self._REAL or ("pycocotools.coco", "COCO"), name)
            return member.__get__(self) if hasattr(member, "__get__") else member
        if name not in LAZY or "_stored" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._make_tables()
        return vars(self)[name]

    def createIndex(self) -> None:
        """Rebuild the five tables from `dataset`."""
        self._make_index(with_images=True)

    def info(self) -> None:
        """Print the dataset's "info"."""
        for key, value in self._header()["info"].items():
            _say(self, f"{key}: {value}")

    def getAnnIds(
        self, imgIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        """The ids of the annotations that pass every filter given. `areaRng` excludes its ends."""
        images, classes = listed(imgIds), listed(catIds)
        if len(images):
            found = [ann for image in images for ann in self.imgToAnns.get(image, ())]
        else:
            found = self.dataset["annotations"]
        if len(classes):
            given = np.asarray(classes).tolist() if hasattr(classes, "shape") else classes
            wanted = set(python_ids(given))
            found = [ann for ann in found if ann["category_id"] in wanted]
        if len(areaRng):
            found = [ann for ann in found if areaRng[0] < ann["area"] < areaRng[1]]
        return [ann["id"] for ann in found if iscrowd is None or ann["iscrowd"] == iscrowd]

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        """The ids of the categories that pass every filter given."""
        found = self._header()["categories"]
        for key, given in (("name", catNms), ("supercategory", supNms), ("id", catIds)):
            if len(wanted := listed(given)):
                found = [category for category in found if category[key] in wanted]
        return [category["id"] for category in found]

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        """The ids of the images, among `imgIds` if given, that hold all of `catIds`."""
        images, classes = listed(imgIds), listed(catIds)
        if not len(images) and not len(classes):
            return list(self.imgs)
        found = set(images)
        for position, category in enumerate(classes):
            if position or found:
                found &= set(self.catToImgs[category])
            else:
                found = set(self.catToImgs[category])
        return list(found)

    def loadAnns(self, ids: Any = ()) -> Any:
        """The annotations with these ids, as a list."""
        return _look_up(self.anns, ids)

    def loadCats(self, ids: Any = ()) -> Any:
        """The categories with these ids, as a list."""
        return _look_up(self.cats, ids)

    def loadImgs(self, ids: Any = ()) -> Any:
        """The images with these ids, as a list."""
        return _look_up(self.imgs, ids)

    def showAnns(self, anns: Any, draw_bbox: bool = False) -> Any:
        """Draw annotations on Matplotlib's current axes, or print captions."""
        return _show_annotations(self, anns, draw_bbox)

    def loadRes(self, resFile: Any) -> "COCO":
        """Results from a path, an (n, 7) array, or a list of dicts, which it completes in place."""
        return load_results(self, resFile, COCO())

    def loadNumpyAnnotations(self, data: Array) -> list[dict[str, Any]]:
        """Results from rows of image id, x, y, width, height, score and category id."""
        _say(self, "Converting ndarray to lists...")
        if type(data) is not np.ndarray:
            raise AssertionError("Give a NumPy array.")
        _say(self, data.shape)
        if data.shape[1] != 7:
            raise AssertionError("Each row needs 7 numbers.")
        for start in range(0, len(data), 1_000_000):
            _say(self, f"{start}/{len(data)}")
        return [
            {"image_id": int(image), "bbox": box, "score": score, "category_id": int(category)}
            for image, *box, score, category in data
        ]

    def annToRLE(self, ann: dict[str, Any]) -> dict[str, Any]:
        """The mask of an annotation as a compressed RLE."""
        return compressed(ann["segmentation"], self.imgs[ann["image_id"]])

    def annToMask(self, ann: dict[str, Any]) -> Array:
        """The mask of an annotation as a (height, width) uint8 array."""
        return maskUtils.decode(self.annToRLE(ann))

    def _mend_dataset(self) -> None:
        """What a relative changes in `dataset` before it is indexed."""

    def _make_index(self, with_images: bool) -> None:
        _say(self, "creating index...")
        self._mend_dataset()
        tables, images = _annotation_index(self.dataset), self.dataset.get("images", ())
        if with_images:
            tables["imgs"] = _by_id(images)
        else:
            tables["_images"] = tuple(images)
            del self.imgs
        tables["cats"] = _by_id(self.dataset.get("categories", ()))
        _say(self, "index created!")
        for name, table in tables.items():
            setattr(self, name, table)

    def _index(self, stored: Stored | None) -> None:
        if stored is None:
            self.createIndex()
            return
        _say(self, "creating index...")
        for name in LAZY:
            delattr(self, name)
        self.imgs, self.cats = (_by_id(stored.header.get(k, ())) for k in ("images", "categories"))
        self._stored = stored
        _say(self, "index created!")

    @collector_paused()
    def _make_tables(self) -> None:
        """Make the lazy attributes, but for any that was assigned."""
        stored = self._stored
        if stored.tables is None:
            dataset = stored.dataset()
            stored.tables = {"dataset": dataset} | _annotation_index(dataset)
        while stored.pending:
            stored.pending.pop(0).apply_to(stored.tables)
        vars(self).update(stored.tables | vars(self))
        vars(self).pop("_stored", None)

    def _header(self) -> dict[str, Any]:
        """`dataset`, for a caller that does not need its annotations."""
        stored = untouched(self)
        return self.dataset if stored is None else stored.header


class SnakeCase(COCO):
    """A dataset that also has lvis's names for two tables, as that of faster-coco-eval does."""

    img_ann_map = property(
        lambda self: self.imgToAnns, lambda self, table: setattr(self, "imgToAnns", table)
    )
    cat_img_map = property(
        lambda self: self.catToImgs, lambda self, table: setattr(self, "catToImgs", table)
    )


_METHODS = dict(vars(COCO))
Results = TypeVar("Results", bound=COCO)


@collector_paused()
def load_results(gt: Any, given: Any, pred: Results, may_be_empty: bool = False) -> Results:
    """Fill the empty dataset `pred`. `gt` may be of any package's class."""
    own = COCO._header(gt)
    header = {"info": copy.deepcopy(own.get("info", {})), "images": list(own["images"])}
    _say(gt, "Loading and preparing results...")
    started = time.time()
    stored = Stored.load(given, True) if is_original(pred, "createIndex") else None
    try:
        used = stored.side("bbox").images.ids if stored else None
    except InputError:
        stored = used = None
    if stored is None:
        results = gt.loadNumpyAnnotations(given) if type(given) is np.ndarray else given
        results = load_json(results) if isinstance(results, str | os.PathLike) else results
        if type(results) is not list:
            raise AssertionError("results in not an array of objects")
        used = list(map(itemgetter("image_id"), results))
    known = gt.imgs.keys() if is_original(gt, "getImgIds") else set(gt.getImgIds())
    if not known >= set(used or ()):
        raise AssertionError(_OTHER_IMAGES)
    is_empty = may_be_empty and stored is None and not results
    if is_empty:
        header["categories"] = _copied(own.get("categories", []))
    elif stored is None and "caption" in results[0]:
        described = set(used or ())
        header["images"] = [image for image in header["images"] if image["id"] in described]
    elif stored or {"bbox", "segmentation", "keypoints"} & results[0].keys():
        header["categories"] = _copied(own["categories"])
    if stored is None:
        if not is_empty:
            complete_results(results)
        pred.dataset = header | {"annotations": results}
    else:
        stored.header = header
    _say(gt, f"DONE (t={time.time() - started:0.2f}s)")
    if stored is None and is_original(pred, "createIndex"):
        # Each batch of a loop lists all images of the set, and `imgs` is seldom read.
        pred._make_index(with_images=False)
    else:
        pred._index(stored)
    return pred


def _copied(value: Any) -> Any:
    """A deep copy that is quick for what JSON holds. A batch loop makes one for every batch."""
    if type(value) is list:
        return [one if type(one) in _ATOMS else _copied(one) for one in value]
    if type(value) is dict:
        return {key: one if type(one) in _ATOMS else _copied(one) for key, one in value.items()}
    return copy.deepcopy(value)


def _say(coco: Any, text: object) -> None:
    """Some of pycocotools' relatives log where it prints."""
    is_set = "print_function" in vars(coco) or hasattr(type(coco), "print_function")
    (coco.print_function if is_set else print)(text)


def is_original(instance: Any, *names: str, methods: dict[str, Any] = _METHODS) -> bool:
    """Whether none of these methods is overridden or patched."""
    return all(
        getattr(getattr(instance, name), "__func__", None) is methods[name] for name in names
    )


def compressed(segmentation: Any, image: dict[str, Any]) -> dict[str, Any]:
    """A segmentation of any form as a compressed RLE."""
    size = image["height"], image["width"]
    if type(segmentation) is list:
        if segmentation and isinstance(segmentation[0], list) and len(segmentation[0]) > 4:
            return maskUtils._rasterized([segmentation], [size])[0]
        return maskUtils.merge(maskUtils.frPyObjects(segmentation, *size))
    uncompressed = type(segmentation["counts"]) is list
    return maskUtils.frPyObjects(segmentation, *size) if uncompressed else segmentation


@collector_paused()
def load_json(path: Any) -> Any:
    with open(path, "rb") as stream:
        return json.load(stream)


def _look_up(table: dict[Any, Any], ids: Any) -> list[Any] | None:
    if isinstance(ids, int | np.integer) or (isinstance(ids, str) and ids in table):
        return [table[ids]]
    return [table[key] for key in ids] if _isArrayLike(ids) else None


def _by_id(entries: Any) -> dict[Any, Any]:
    return {entry["id"]: entry for entry in entries}


@collector_paused()
def _annotation_index(dataset: dict[str, Any]) -> dict[str, Any]:
    annotations = dataset.get("annotations", ())
    by_image, by_class = defaultdict(list), defaultdict(list)
    for annotation in annotations:
        by_image[annotation["image_id"]].append(annotation)
    for annotation in annotations if "categories" in dataset else ():
        by_class[annotation["category_id"]].append(annotation["image_id"])
    by_id = {annotation["id"]: annotation for annotation in annotations}
    return {"anns": by_id, "imgToAnns": by_image, "catToImgs": by_class}


def _show_annotations(coco: Any, annotations: Any, draw_boxes: bool) -> int | None:
    """Draw masks, skeletons and perhaps boxes, or print captions. Returns 0 for an empty list."""
    if not len(annotations):
        return 0
    if not {"segmentation", "keypoints"} & annotations[0].keys():
        if "caption" not in annotations[0]:
            raise Exception("datasetType not supported")
        print(*(annotation["caption"] for annotation in annotations), sep="\n")
        return None
    axes = import_extra("matplotlib.pyplot", "report").gca()
    axes.set_autoscale_on(False)
    for number, annotation in enumerate(annotations):
        colour = tuple(np.random.default_rng(number).uniform(0.4, 1, 3))
        segmentation = annotation.get("segmentation", [])
        if isinstance(segmentation, list):
            for part in segmentation:
                axes.fill(part[0::2], part[1::2], fc=(*colour, 0.4), ec=colour, linewidth=2)
        else:
            tint = _CROWD_COLOUR if annotation.get("iscrowd") else colour
            axes.imshow(coco.annToMask(annotation)[..., None] * np.array([*tint, 0.5]))
        if isinstance(annotation.get("keypoints"), list):
            points = np.reshape(annotation["keypoints"], (-1, 3))
            for bone in coco.cats[annotation["category_id"]].get("skeleton", ()):
                ends = points[np.subtract(bone, 1)]
                if (ends[:, 2] > 0).all():
                    axes.plot(ends[:, 0], ends[:, 1], color=colour, linewidth=3)
            x, y, visibility = points[points[:, 2] > 0].T
            rims = [colour if seen > 1 else "black" for seen in visibility]
            axes.scatter(x, y, s=60, color=colour, edgecolors=rims, zorder=3)
        if draw_boxes:
            corners = maskUtils.outline(annotation["bbox"])
            axes.fill(corners[0::2], corners[1::2], fill=False, ec=colour, linewidth=2)
    return None
