"""Tracks of the size of MOT20's training set, from files to HOTA, CLEAR and IDF1."""

import os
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


def _trackeval(folder: Path) -> float:
    """With a process for each core. The peak memory that is reported leaves those out."""
    import trackeval

    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(folder / "gt"),
            "TRACKERS_FOLDER": str(folder),
            "TRACKERS_TO_EVAL": ["pred"],
            "TRACKER_SUB_FOLDER": "",
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": dict.fromkeys(sorted(os.listdir(folder / "gt"))),
        }
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    outputs = ["PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"]
    options = {"LOG_ON_ERROR": None, "USE_PARALLEL": True, "NUM_PARALLEL_CORES": cores}
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
    evaluator = trackeval.Evaluator(options | dict.fromkeys(outputs, False))
    scores = evaluator.evaluate([dataset], metrics)[0]["MotChallenge2DBox"]["pred"]
    return scores["COMBINED_SEQ"]["pedestrian"]["HOTA"]["HOTA"].mean()


BENCHMARKS = [
    Benchmark(
        "tracks",
        _write,
        {
            "cveval": Entrant("cveval", _cveval),
            "trackeval": Entrant("trackeval", _trackeval, slow=True),
        },
    )
]
