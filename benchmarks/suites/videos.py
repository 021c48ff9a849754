"""Video instance segmentation on synthetic sets the size of YouTube-VIS's and OVIS's val."""

import json
from functools import partial
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

WIDTH, HEIGHT, CLASSES = 1280, 720, 25
WORDS = ("no_occlusion", "slight_occlusion", "severe_occlusion")


def _track(rng, ovals):
    """The RLE and the area in each frame, of an oval whose outline is rough."""
    import numpy as np

    from cveval.annotations.rle import compress

    frames, areas = [], []
    for x, y, across, down in ovals:
        columns = np.arange(max(int(x - across), 0), min(int(x + across), WIDTH))
        half = down * np.sqrt((1 - ((columns - x) / across) ** 2).clip(0))
        half = half + 2 + rng.integers(2, size=len(half))
        ends = np.c_[y - half, y + half].clip(1, HEIGHT - 1).astype(int) + HEIGHT * columns[:, None]
        runs = np.diff(np.r_[0, ends.ravel(), WIDTH * HEIGHT])
        frames.append({"size": [HEIGHT, WIDTH], "counts": compress(runs).decode()})
        areas.append(int(runs[1::2].sum()))
    return frames, areas


def _write(videos: int, length: int, objects: int, predictions: int, folder: Path) -> None:
    import numpy as np

    rng, tracks = np.random.default_rng(videos), []
    with open(folder / "results.json", "w") as stream:
        for video in range(1, videos + 1):
            usual, found = int(rng.integers(CLASSES)), []
            for _ in range(objects):
                size = rng.uniform((50, 40), (350, 200))
                path = rng.uniform(0.3, 0.7, 2) * (WIDTH, HEIGHT) + rng.normal(0, 4, (length, 2))
                ovals = np.c_[path, np.tile(size, (length, 1))]
                frames, areas = _track(rng, ovals)
                words = [WORDS[at] for at in rng.integers(rng.integers(1, 4), size=length)]
                own = {"iscrowd": 0, "areas": areas, "occlusion": words, "segmentations": frames}
                ids = {"id": len(tracks) + 1, "video_id": video, "category_id": usual + 1}
                tracks.append(ids | own)
                for error in rng.uniform(0.02, 0.3, 2):
                    moved = ovals * (1 + rng.normal(0, error / 3, 4))
                    found.append((error, json.dumps(_track(rng, moved)[0])))
            # As in Mask2Former's results, one track comes under several classes.
            for at in range(predictions):
                (error, text), label = found[at % len(found)], usual + at // len(found) // 2
                score = rng.uniform(0.5, 1) * (1 - error) / (1 + at // len(found)) ** 2
                head = {"video_id": video, "score": score, "category_id": label % CLASSES + 1}
                start = "[" if (video, at) == (1, 0) else ", "
                stream.write(f'{start}{json.dumps(head)[:-1]}, "segmentations": {text}}}')
        stream.write("]")
    sizes = {"width": WIDTH, "height": HEIGHT, "length": length}
    dataset = {
        "videos": [{"id": video} | sizes for video in range(1, videos + 1)],
        "categories": [{"id": label} for label in range(1, CLASSES + 1)],
        "annotations": tracks,
    }
    (folder / "gt.json").write_text(json.dumps(dataset))


def _ours(protocol: str, folder: Path) -> float:
    import cveval

    files = folder / "gt.json", folder / "results.json"
    return cveval.evaluate_detections(*files, protocol=protocol).summary["AP"]


def _drop_in(folder: Path) -> float:
    from cveval.compat.pycocotools.ytvos import YTVOS
    from cveval.compat.pycocotools.ytvoseval import YTVOSeval

    gt = YTVOS(folder / "gt.json")
    return _steps(YTVOSeval(gt, gt.loadRes(folder / "results.json")))


def _steps(evaluator) -> float:
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return float(evaluator.stats[0])


def _pycocotools(folder: Path) -> float:
    """The official fork is on no registry, so pycocotools does its work: two merges a frame."""
    import numpy as np
    from pycocotools import mask
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def iou(pred, gt):
        frames = list(map(list, zip(pred["segmentations"], gt["segmentations"], strict=True)))
        both, either = (sum(int(mask.area(mask.merge(p, how))) for p in frames) for how in (1, 0))
        return both / either

    class OfTracks(COCOeval):
        def computeIoU(self, video, label):
            preds = sorted(self._dts[video, label], key=lambda track: -track["score"])
            return np.array([[iou(pred, gt) for gt in self._gts[video, label]] for pred in preds])

    dataset, results = (json.loads((folder / f).read_text()) for f in ("gt.json", "results.json"))
    sides = COCO(), COCO()
    for side, tracks in zip(sides, (dataset["annotations"], results), strict=True):
        for number, track in enumerate(tracks, 1):
            areas = track.get("areas") or [mask.area(frame) for frame in track["segmentations"]]
            track.update(id=number, image_id=track["video_id"], area=np.mean(areas))
        side.dataset = dataset | {"images": dataset["videos"], "annotations": tracks}
        side.createIndex()
    return _steps(OfTracks(*sides, "bbox"))


def _load(folder: Path) -> float:
    return len(json.loads((folder / "results.json").read_text()))


BENCHMARKS = [
    Benchmark(
        "ytvis",
        partial(_write, 300, 28, 2, 10),
        {
            "cveval": Entrant("cveval", partial(_ours, "ytvis")),
            "drop-in": Entrant("cveval", _drop_in),
            "pycocotools": Entrant("pycocotools", _pycocotools, slow=True),
        },
    ),
    # Its results take 780 MB. Merely loading them is there for scale.
    Benchmark(
        "ovis",
        partial(_write, 140, 63, 5, 100),
        {
            "cveval": Entrant("cveval", partial(_ours, "ovis")),
            "json.load": Entrant("json", _load, comparable=False, slow=True),
        },
    ),
]
