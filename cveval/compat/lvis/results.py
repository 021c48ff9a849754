"""`lvis.results`."""

import copy
import os
from collections import defaultdict
from typing import Any

from cveval.base.gc_pause import collector_paused
from cveval.compat.lvis.lvis import LVIS
from cveval.compat.pycocotools.coco import load_json
from cveval.compat.shared.columns import Dicts
from cveval.compat.shared.results import complete_results


class LVISResults(LVIS):
    """The best `max_dets` results of each image, or all for -1. Their dicts are completed."""

    @collector_paused()
    def __init__(self, lvis_gt: Any, results: Any, max_dets: int = 300) -> None:
        super().__init__(None)
        header = as_lvis(lvis_gt)._header()
        results = load_json(results) if isinstance(results, str | os.PathLike) else results
        if not isinstance(results, list):
            raise AssertionError("results is not a list.")
        if max_dets >= 0:
            results = self.limit_dets_per_image(results, max_dets)
        complete_results(results, with_crowd=False)
        own = {key: value for key, value in header.items() if key != "annotations"}
        self.dataset = copy.deepcopy(own) | {"annotations": results}
        self.createIndex()
        if not self.imgToAnns.keys() <= self.imgs.keys():
            raise AssertionError("Results do not correspond to current LVIS set.")

    def limit_dets_per_image(self, anns: Dicts, max_dets: int) -> Dicts:
        """Image by image. Only an image with too many is sorted by score."""
        by_image = defaultdict(list)
        for result in anns:
            by_image[result["image_id"]].append(result)
        for own in by_image.values():
            if len(own) > max_dets:
                own.sort(key=lambda result: -result["score"])
        return [result for own in by_image.values() for result in own[:max_dets]]

    def get_top_results(self, img_id: Any, score_thrs: float) -> Dicts:
        return [one for one in self.imgToAnns.get(img_id, ()) if one["score"] > score_thrs]


def as_lvis(given: Any) -> LVIS:
    if isinstance(given, str | os.PathLike):
        return LVIS(given)
    if not isinstance(given, LVIS):
        raise TypeError(f"lvis_gt must be an LVIS or a path, not {type(given)}.")
    return given
