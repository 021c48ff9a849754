"""Seeded sets of videos, and their scores by pycocotools' own matching on the twin's IoU."""

import contextlib
import io

import numpy as np
from pycocotools import mask as official_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.reference import video as twin

HEIGHT, WIDTH = 24, 32
WORDS = ["no_occlusion", "slight_occlusion", "severe_occlusion"]
# These small videos have ranges of their own, on whose ends some tracks lie.
RANGES = {"small": (0, 64), "medium": (64, 128), "large": (128, 1e10)}


def rle(bitmap):
    encoded = official_mask.encode(np.asfortranarray(bitmap, np.uint8))
    return encoded | {"counts": encoded["counts"].decode()}


def bitmaps(track):
    def one(mask):
        if not mask:
            return np.zeros((HEIGHT, WIDTH), bool)
        if isinstance(mask, list):
            mask = official_mask.merge(official_mask.frPyObjects(mask, HEIGHT, WIDTH))
        elif isinstance(mask["counts"], list):
            mask = official_mask.frPyObjects(mask, HEIGHT, WIDTH)
        return official_mask.decode(mask) > 0

    return np.array([one(mask) for mask in track["segmentations"]])


def _written(box, form):
    """A rectangle as null, an empty RLE, a compressed one, run lengths or a polygon."""
    left, top, right, bottom = box
    bitmap = np.zeros((HEIGHT, WIDTH), bool)
    bitmap[top:bottom, left:right] = form > 1
    if form == 3:
        ends = np.flatnonzero(np.diff(np.r_[False, bitmap.T.ravel()]))
        return {"counts": np.diff(np.r_[0, ends, bitmap.size]).tolist(), "size": [HEIGHT, WIDTH]}
    if form == 4:
        return [[left, top, right, top, right, bottom, left, bottom]]
    return rle(bitmap) if form else None


def random_videos(seed):
    """A dataset and results, whose rectangles lie on a coarse grid so that IoUs tie."""
    rng, videos, tracks, results = np.random.default_rng(seed), [], [], []

    def frames(boxes, forms):
        chances = np.r_[0.1, 0.05, np.full(forms - 2, 0.85 / (forms - 2))]
        return [_written(box, rng.choice(forms, p=chances)) for box in boxes.tolist()]

    for video in rng.permutation(6)[:5].tolist():
        length = int(rng.integers(1, 6))
        names = [f"{5 - video}/{frame:05}.jpg" for frame in range(length)]
        sizes = {"width": WIDTH, "height": HEIGHT, "length": length}
        videos.append({"id": video + 1, "file_names": names} | sizes)
        for _ in range(rng.integers(len(videos) == 1, 6)):
            corner = 4 * rng.integers(0, 3, 2) + 4 * (rng.random((length, 2)) < 0.2)
            boxes = np.c_[corner, corner + 4 * rng.integers(1, 4, 2)]
            ids = {"video_id": video + 1, "category_id": int(rng.integers(1, 3))}
            track = ids | {"id": len(tracks) + 1, "iscrowd": int(rng.random() < 0.15)}
            track["segmentations"] = frames(boxes, 5)
            track["areas"] = [int(area) or None for area in bitmaps(track).sum(axis=(1, 2))]
            track["occlusion"] = [WORDS[at] for at in rng.integers(3, size=length)]
            track["occlusion"][1::3] = [None] * len(track["occlusion"][1::3])
            tracks += [track] if rng.random() < 0.9 or not tracks else []
            for _ in range(rng.integers(0, 5)):
                found = boxes + np.array([0, 0, 4, 0]) * (rng.random((length, 1)) < 0.3)
                label = {"category_id": int(rng.integers(1, 4))} if rng.random() < 0.2 else {}
                scored = {"score": int(rng.integers(1, 6)) / 32, "segmentations": frames(found, 3)}
                results.append(ids | label | scored)
    categories = [{"id": at, "name": name} for at, name in enumerate("abc", 1)]
    dataset = {"videos": videos, "categories": categories, "annotations": tracks}
    return dataset, [results[at] for at in rng.permutation(len(results))]


class _OnBitmaps(COCOeval):
    occlusion = (0, 1)

    def _prepare(self):
        super()._prepare()
        for track in self.cocoGt.anns.values():
            outside = (
                not self.occlusion[0] <= twin.occlusion(track["occlusion"]) <= self.occlusion[1]
            )
            track["ignore"] = track["ignore"] or outside

    def computeIoU(self, video, category):
        classes = [category] if self.params.useCats else self.params.catIds
        gts, preds = (
            [t for c in classes for t in side[video, c]] for side in (self._gts, self._dts)
        )
        preds = sorted(preds, key=lambda track: -track["score"])[:100]
        ious = [[twin.track_iou(pred["pixels"], gt["pixels"]) for gt in gts] for pred in preds]
        return np.array(ious) if preds and gts else []


def reference(dataset, results, occlusion=(0, 1), pooled=False):
    """The finished evaluator, on the tracks within a range of occlusion."""
    sides = []
    with contextlib.redirect_stdout(io.StringIO()):
        for tracks in dataset["annotations"], results:
            side, rows = COCO(), []
            for number, track in enumerate(tracks, 1):
                own = {"image_id": track["video_id"], "pixels": bitmaps(track), "id": number}
                rows.append(track | own | {"area": twin.track_area(own["pixels"])})
            side.dataset = dataset | {"images": dataset["videos"], "annotations": rows}
            side.createIndex()
            sides.append(side)
        evaluator = _OnBitmaps(*sides, "bbox")
        evaluator.occlusion, evaluator.params.useCats = occlusion, int(not pooled)
        evaluator.params.areaRng = [[0, 1e10], *map(list, RANGES.values())]
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return evaluator


def as_batch(dataset, results, form=bitmaps):
    """The predictions and the ground truth as one dict for each video."""

    def entry(video, tracks, **keys):
        own = [track for track in tracks if track["video_id"] == video["id"]]
        columns = {name: [track[key] for track in own] for name, key in keys.items()}
        return columns | {"image_id": video["id"], "tracks": [form(track) for track in own]}

    keys = {"labels": "category_id", "iscrowd": "iscrowd", "occlusion": "occlusion"}
    return (
        [entry(one, results, labels="category_id", scores="score") for one in dataset["videos"]],
        [entry(one, dataset["annotations"], **keys) for one in dataset["videos"]],
    )
