"""`pycocotools.ytvos`, which YouTube-VIS's fork of pycocotools adds."""

import copy
import os
import time
from collections import defaultdict
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.compat.pycocotools import mask as maskUtils
from cveval.compat.pycocotools.coco import COCO, compressed, listed, load_json
from cveval.compat.shared.results import measures, rle_masks
from cveval.formats.ytvis import mean_area


class YTVOS:
    """A data set of videos and tracks, and its index."""

    # These mean for videos what they mean for images.
    info, getCatIds, loadAnns, loadCats = COCO.info, COCO.getCatIds, COCO.loadAnns, COCO.loadCats

    def __init__(self, annotation_file: Any = None) -> None:
        self.dataset: dict[str, Any] = {}
        self.anns, self.cats, self.vids = dict[Any, Any](), dict[Any, Any](), dict[Any, Any]()
        self.vidToAnns: defaultdict[Any, list[Any]] = defaultdict(list)
        self.catToVids: defaultdict[Any, list[Any]] = defaultdict(list)
        if annotation_file is None:
            return
        print("loading annotations into memory...")
        started, dataset = time.time(), _loaded(annotation_file)
        if type(dataset) is not dict:
            raise AssertionError(f"annotation file format {type(dataset)} not supported")
        print(f"Done (t={time.time() - started:0.2f}s)")
        self.dataset = dict(dataset)
        self.createIndex()

    def createIndex(self) -> None:
        """Rebuild the five tables from `dataset`."""
        print("creating index...")
        dataset = self.dataset
        if dataset.get("annotations", ()) is None:
            del dataset["annotations"]
        self.anns, self.vids, self.cats = (
            {entry["id"]: entry for entry in dataset.get(key, ())}
            for key in ("annotations", "videos", "categories")
        )
        self.vidToAnns, self.catToVids = defaultdict(list), defaultdict(list)
        for track in dataset.get("annotations", ()):
            self.vidToAnns[track["video_id"]].append(track)
            if "categories" in dataset:
                self.catToVids[track["category_id"]].append(track["video_id"])
        print("index created!")

    def getAnnIds(
        self, vidIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        """List the ids of the tracks that pass every filter given. `areaRng` excludes its ends."""
        videos, classes = listed(vidIds), set(listed(catIds))
        chosen = (track for video in videos for track in self.vidToAnns.get(video, ()))
        return [
            track["id"]
            for track in (chosen if len(videos) else self.dataset["annotations"])
            if (not classes or track["category_id"] in classes)
            and (not len(areaRng) or areaRng[0] < track["avg_area"] < areaRng[1])
            and (iscrowd is None or track["iscrowd"] == iscrowd)
        ]

    def getVidIds(self, vidIds: Any = (), catIds: Any = ()) -> list[Any]:
        """List the ids of the videos, among `vidIds` if given, that hold all of `catIds`."""
        index = COCO()
        index.imgs, index.catToImgs = self.vids, self.catToVids
        return index.getImgIds(vidIds, catIds)

    def loadVids(self, ids: Any = ()) -> Any:
        """List the videos with these ids."""
        return [self.vids[key] for key in listed(ids)]

    def loadRes(self, resFile: Any) -> Any:
        """Load results from a path, or from a list of dicts, which it completes in place."""
        pred = self._empty()
        pred.dataset["videos"] = list(self.dataset["videos"])
        print("Loading and preparing results...")
        started, results = time.time(), _loaded(resFile)
        if type(results) is not list:
            raise AssertionError("results in not an array of objects")
        if not {result["video_id"] for result in results} <= set(self.getVidIds()):
            raise AssertionError("Results do not correspond to current coco set")
        if "segmentations" in results[0]:
            pred.dataset["categories"] = copy.deepcopy(self.dataset["categories"])
            _complete(results)
        print(f"DONE (t={time.time() - started:0.2f}s)")
        pred.dataset["annotations"] = results
        pred.createIndex()
        return pred

    def annToRLE(self, ann: dict[str, Any], frameId: int) -> dict[str, Any]:
        """Give a track's mask in one frame as a compressed RLE."""
        return compressed(ann["segmentations"][frameId], self.vids[ann["video_id"]])

    def annToMask(self, ann: dict[str, Any], frameId: int) -> Array:
        """Give a track's mask in one frame as a (height, width) uint8 array."""
        return maskUtils.decode(self.annToRLE(ann, frameId))

    def _header(self) -> dict[str, Any]:
        return self.dataset

    def _empty(self) -> "YTVOS":
        return YTVOS()


def _loaded(given: Any) -> Any:
    return load_json(given) if isinstance(given, str | os.PathLike) else given


@collector_paused()
def _complete(results: list[dict[str, Any]]) -> None:
    """Write into each result its id, its areas, and the boxes that it lacks."""
    for number, result in enumerate(results, 1):
        frames = result["segmentations"]
        areas, boxes = measures(rle_masks([frame for frame in frames if frame]))
        measured = zip(areas.astype(np.uint32), boxes, strict=True)
        pairs = [next(measured) if frame else (None, None) for frame in frames]
        result["areas"] = [area for area, _ in pairs]
        given = result.setdefault("bboxes", [])
        given += [box for _, box in pairs[len(given) :]]
        result.update(id=number, avg_area=mean_area(areas), iscrowd=0)
