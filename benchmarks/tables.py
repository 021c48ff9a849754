"""Print the tables of docs/performance.md: python -m benchmarks.tables FIGURES.json...

A row takes all its figures from one file, the last that has both of its entrants, so that a ratio
never spans two runs. A row that no file has is left out.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

# The figures of each entrant of one benchmark, in one run.
Race = dict[str, dict[str, float]]

PEERS = ("hotcoco", "ultrafast", "vernier")
DROP_IN = "cveval-compat"
RACED = ["sample", "coco-taco", "bbox", "bbox10x", "dense", "segm", "keypoints"]
RACED += ["semantic-voc2012-300", "street", "scenes", "slide", "panoptic"]

_COCO_API = {"pycocotools": "pycocotools", "faster-coco-eval": "faster-coco-eval"}
_MEDPY = {"medpy": "MedPy", "medpy-cropped": "MedPy, cropped to each class first"}
_SCIKIT_IMAGE = {"scikit-image": "scikit-image, Gaussian"}
# A benchmark, its job, our entrant, and what each other entrant is called.
OTHERS = [
    *((name, "as above", "cveval", _COCO_API) for name in ("coco-taco", "bbox", "segm")),
    ("keypoints", "as above", "cveval", _COCO_API),
    (
        "batch-loop",
        "`bbox` through the drop-in, 16 images at a time, as torchvision does",
        DROP_IN,
        _COCO_API,
    ),
    (
        "streaming",
        "`bbox` as arrays, 16 images to an `update`",
        "cveval",
        {"hotcoco": "hotcoco's `StreamingEval`", "cveval-files": "cveval from files"},
    ),
    ("ultralytics", "`bbox` under that protocol", "ultralytics", {"coco": "cveval under `coco`"}),
    ("voc", "4,952 XML files, 500,000 detections", "cveval", {"mmeval": "OpenMMLab's MMEval"}),
    ("obb", "458 images, 300,000 oriented boxes", "cveval", {"hotcoco": "hotcoco"}),
    ("dota", "`obb` as DOTA's text files", "cveval", {"dotadevkit": "DOTA's devkit"}),
    ("tracks", "a set the size of MOT20", "cveval", {"trackeval": "TrackEval"}),
    ("tracks-kitti", "KITTI's files and rules", "cveval", {"trackeval": "TrackEval"}),
    ("tracks-bdd100k", "BDD100K's files and rules", "cveval", {"trackeval": "TrackEval"}),
    (
        "ytvis",
        "75 MB of video instances",
        "cveval",
        {"pycocotools": "the fork's method on pycocotools"},
    ),
    ("video-masks", "a set the size of DAVIS val", "cveval", {"vos-benchmark": "vos-benchmark"}),
    ("kitti", "3,769 frames of 3D boxes", "cveval", {"kitti-native": "kitti_native_evaluation"}),
    ("nuscenes-20th", "301 samples of 500 boxes", "cveval", {"nuscenes-devkit": "nuscenes-devkit"}),
    (
        "mosaic",
        "one tiled pair of 40,000 by 40,000",
        "cveval",
        {"rasterio": "rasterio and `np.bincount`"},
    ),
    ("lzw", "small LZW TIFFs", "cveval", {"imagecodecs": "cveval with imagecodecs' decoder"}),
    ("soft", "1,000 PNG maps of 512 by 512", "cveval", {"pysodmetrics": "PySODMetrics"}),
    ("anomaly", "200 float maps of 1,024 by 1,024", "cveval", {"scikit-learn": "scikit-learn"}),
    (
        "parquet",
        "`bbox`'s predictions from Parquet",
        "cveval",
        {"cveval, from JSON": "cveval from JSON"},
    ),
    ("ssim-arrays", "SSIM of 2K colour pairs", "cveval", _SCIKIT_IMAGE),
    (
        "ssim-folders",
        "the same, from PNG files",
        "cveval",
        _SCIKIT_IMAGE | {"torchmetrics": "torchmetrics"},
    ),
    ("surface", "HD95 of one pair of volumes", "cveval", _MEDPY),
    ("spine", "HD95 of a public spine scan", "cveval", _MEDPY),
    (
        "classify",
        "the whole summary of 50,000 by 1,000 scores",
        "cveval",
        {"scikit-learn": "scikit-learn"},
    ),
    (
        "classify-chance",
        "`classify`, for a model that guesses",
        "cveval",
        {"scikit-learn": "scikit-learn"},
    ),
]


def load(paths: list[str]) -> list[dict[str, Race]]:
    return [json.loads(Path(path).read_text()) for path in paths]


def latest(runs: list[dict[str, Race]], name: str, ours: str, others: tuple[str, ...]) -> Race:
    """The last race of a benchmark with our entrant and one of the others; empty if none."""
    races = (run.get(name, {}) for run in reversed(runs))
    return next((race for race in races if ours in race and race.keys() & others), {})


def best_peer(race: Race, key: str) -> str:
    return min((peer for peer in PEERS if peer in race), key=lambda peer: race[peer][key])


def seconds(value: float) -> str:
    return f"{value:.{3 if value < 0.1 else 2 if value < 10 else 1}f}"


def ratio(value: float) -> str:
    return f"{value:.{1 if value < 20 else 0}f}"


def speed_row(name: str, race: Race) -> list[str]:
    """A first run and a warm one may have different fastest peers, and then both are named."""
    peers = {key: best_peer(race, key) for key in ("process", "warm")}
    cells = [f"`{name}`", ", ".join(dict.fromkeys(peers.values()))]
    for key, peer in peers.items():
        ours, theirs = race["cveval"][key], race[peer][key]
        cells += [seconds(ours), seconds(theirs), ratio(theirs / ours)]
    if DROP_IN not in race:
        return [*cells, "", ""]
    warm = race[DROP_IN]["warm"]
    return [*cells, seconds(warm), ratio(race[peers["warm"]]["warm"] / warm)]


def memory_row(name: str, race: Race) -> list[str]:
    entrants = "cveval", best_peer(race, "peak"), DROP_IN
    return [f"`{name}`", *(f"{race[one]['peak']:,.0f}" if one in race else "" for one in entrants)]


def other_rows(runs: list[dict[str, Race]]) -> Iterator[list[str]]:
    for name, job, ours, others in OTHERS:
        for other, title in others.items():
            if race := latest(runs, name, ours, (other,)):
                warm, theirs = race[ours]["warm"], race[other]["warm"]
                figures = [seconds(warm), f"{race[ours]['peak']:,.0f}"]
                yield [f"`{name}`", job, *figures, title, seconds(theirs), ratio(theirs / warm)]
                job = "the same"


def table(title: str, header: str, texts: tuple[int, ...], rows: list[list[str]]) -> str:
    """The columns that are not among `texts` hold numbers."""
    names = header.split(" | ")
    rule = "".join("|---" if at in texts else "|--:" for at in range(len(names))) + "|"
    head, *lines = (f"| {' | '.join(cells)} |" for cells in (names, *rows))
    return "\n".join([f"## {title}", "", head, rule, *lines, ""])


def tables(runs: list[dict[str, Race]]) -> list[str]:
    races = [(name, race) for name in RACED if (race := latest(runs, name, "cveval", PEERS))]
    return [
        table(
            "Beside the Rust evaluators, in seconds",
            "Workload | Peer | First run: cveval | Peer | Ratio | Warm: cveval | Peer | Ratio | "
            "Warm: drop-in | Ratio",
            (0, 1),
            [speed_row(*race) for race in races],
        ),
        table(
            "Peak memory, in MB",
            "Workload | cveval | Leanest peer | Drop-in",
            (0,),
            [memory_row(*race) for race in races],
        ),
        table(
            "Other comparisons, warm",
            "Benchmark | Job | cveval, s | MB | Beside | s | Ratio",
            (0, 1, 4),
            list(other_rows(runs)),
        ),
    ]


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    print("\n".join(tables(load(sys.argv[1:]))), end="")
