"""Tracks of the sizes of MOT20, KITTI and BDD100K, from files to HOTA, CLEAR and IDF1."""

import os
from functools import partial
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

# Frames, people, and the mean number of frames for which a person is seen.
_SEQUENCES = [(430, 75, 270), (2800, 270, 560), (2400, 700, 450), (3300, 1170, 550)]


def _write(folder: Path) -> None:
    import numpy as np

    from datasets.make_tracks import write_sequence

    rng = np.random.default_rng(20)
    for number, sizes in enumerate(_SEQUENCES, 1):
        write_sequence(folder, f"crowd-{number}", rng, *sizes)


def _cveval(folder: Path) -> float:
    import cveval

    return cveval.evaluate_tracking(folder / "gt", folder / "pred").summary["HOTA"]


def _official(folder: Path, kind: str, row: str, **files: object) -> float:
    """With a process for each core. The peak memory that is reported leaves those out."""
    import trackeval

    files |= {"GT_FOLDER": str(folder / "gt"), "TRACKERS_FOLDER": str(folder)}
    files |= {"TRACKERS_TO_EVAL": ["pred"], "TRACKER_SUB_FOLDER": ""}
    dataset = getattr(trackeval.datasets, kind)(files)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    outputs = ["PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"]
    options = {"LOG_ON_ERROR": None, "USE_PARALLEL": True, "NUM_PARALLEL_CORES": cores}
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
    evaluator = trackeval.Evaluator(options | dict.fromkeys(outputs, False))
    scores = evaluator.evaluate([dataset], metrics)[0][kind]["pred"]
    return scores["COMBINED_SEQ"][row]["HOTA"]["HOTA"].mean()


def _trackeval(folder: Path) -> float:
    names = dict.fromkeys(sorted(os.listdir(folder / "gt")))
    return _official(folder, "MotChallenge2DBox", "pedestrian", SKIP_SPLIT_FOL=True, SEQ_INFO=names)


def _write_kitti(folder: Path) -> None:
    """As many frames and boxes as the training set has."""
    import numpy as np

    from datasets.make_road_tracks import write_kitti

    rng = np.random.default_rng(21)
    lines = [write_kitti(folder / "gt", f"{at:04}", rng, 380, 56, 56) for at in range(21)]
    (folder / "gt/evaluate_tracking.seqmap.training").write_text("".join(lines))
    (folder / "gt/pred").rename(folder / "pred")


def _cveval_kitti(folder: Path) -> float:
    import cveval

    return cveval.evaluate_tracking(folder / "gt", folder / "pred").per_class["car"]["HOTA"]


def _write_bdd100k(folder: Path) -> None:
    """Half of the validation set: 100 videos of 200 frames, with 11 boxes in each."""
    import json

    import numpy as np

    from datasets.make_road_tracks import bdd100k_frames

    rng = np.random.default_rng(22)
    for at in range(100):
        for side, frames in zip(
            ("gt", "pred"), bdd100k_frames(f"v{at}", rng, 200, 90, 25), strict=True
        ):
            # TrackEval reads only the keys of the first release.
            text = json.dumps(frames).replace('"frameIndex"', '"index"').replace("crowd", "Crowd")
            (folder / side).mkdir(parents=True, exist_ok=True)
            (folder / side / f"v{at}.json").write_text(text)


BENCHMARKS = [
    Benchmark(
        name,
        write,
        {"cveval": Entrant("cveval", ours), "trackeval": Entrant("trackeval", theirs, slow=True)},
    )
    for name, write, ours, theirs in (
        ("tracks", _write, _cveval, _trackeval),
        (
            "tracks-kitti",
            _write_kitti,
            _cveval_kitti,
            partial(_official, kind="Kitti2DBox", row="car"),
        ),
        (
            "tracks-bdd100k",
            _write_bdd100k,
            _cveval,
            partial(_official, kind="BDD100K", row="cls_comb_cls_av"),
        ),
    )
]
