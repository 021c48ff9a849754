"""3D boxes, in sets the size of the validation splits of KITTI and nuScenes.

The peers need builds of their own, so each runs only if a variable names it. KITTI_EVALUATOR is
the program of asharakeh/kitti_native_evaluation, and NUSCENES_PYTHON a Python that has
nuscenes-devkit. The peak memory that is reported leaves them out.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

# It waits after its imports, so that the warm time holds only what grows with the data.
_DEVKIT = """
import sys, tempfile
from nuscenes import NuScenes
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.detection.evaluate import DetectionEval
print("ready", flush=True)
root = input()
with tempfile.TemporaryDirectory() as out:
    tables, config = NuScenes("v1.0-mini", root, False), config_factory("detection_cvpr_2019")
    run = DetectionEval(tables, config, root + "/results_nusc.json", "scored", out, False)
    print(run.evaluate()[0].nd_score)
"""


def _write_kitti(folder: Path) -> None:
    from datasets.make_kitti import write_kitti

    write_kitti(folder, 3769, objects=6.5, false=4.5)


def _write_nuscenes(lengths: list[int], scored: int, folder: Path) -> None:
    from datasets.make_nuscenes import write_nuscenes

    write_nuscenes(folder, lengths, scored, 34, 500, {"results_nusc.json": 1.0}, is_full=True)
    # Only the devkit wants these. It checks that the map's file exists, and never reads it.
    unused = {
        "log": [],
        "visibility": [],
        "map": [{"token": "", "log_tokens": [], "filename": "done"}],
    }
    for table, rows in unused.items():
        (folder / "v1.0-mini" / f"{table}.json").write_text(json.dumps(rows))


def _kitti(folder: Path) -> float:
    import cveval

    result = cveval.evaluate_detections_3d(folder / "label_2", folder / "pred")
    return result.per_class["Car"]["3d_moderate"]


def _kitti_native(folder: Path) -> float:
    """It writes its plots beside the results, and sums in float32."""
    with tempfile.TemporaryDirectory() as out:
        os.symlink(folder / "pred", Path(out, "data"))
        command = [os.environ["KITTI_EVALUATOR"], f"{folder}/label_2", out]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"car_detection_3D_AP : \S+ (\S+)", text)[0]) / 100


def _nuscenes(folder: Path) -> float:
    import cveval

    return cveval.evaluate_detections_3d(folder, folder / "results_nusc.json").summary["NDS"]


def _start_devkit(folder: Path) -> tuple[subprocess.Popen, Path]:
    command, pipe = [os.environ["NUSCENES_PYTHON"], "-c", _DEVKIT], subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=sys.stderr, text=True)
    process.stdout.readline()
    return process, folder


def _devkit(started: tuple[subprocess.Popen, Path]) -> float:
    process, folder = started
    return float(process.communicate(f"{folder}\n")[0].split()[-1])


def _with_peer(ours: Entrant, variable: str, name: str, peer: Entrant) -> dict[str, Entrant]:
    return {"cveval": ours} | ({name: peer} if variable in os.environ else {})


BENCHMARKS = [
    Benchmark(
        "kitti",
        _write_kitti,
        _with_peer(
            Entrant("cveval", _kitti),
            "KITTI_EVALUATOR",
            "kitti-native",
            Entrant("subprocess", _kitti_native, slow=True),
        ),
        tolerance=1e-3,
    ),
    # 6,019 samples in 150 scenes, of trainval's 34,149 in 850.
    Benchmark(
        "nuscenes",
        partial(_write_nuscenes, [41] * 19 + [40] * 701 + [41] * 130, 150),
        {"cveval": Entrant("cveval", _nuscenes)},
    ),
    # A twentieth of the results and of every table.
    Benchmark(
        "nuscenes-20th",
        partial(_write_nuscenes, [43] * 7 + [37] * 38, 7),
        _with_peer(
            Entrant("cveval", _nuscenes),
            "NUSCENES_PYTHON",
            "nuscenes-devkit",
            Entrant("subprocess", _devkit, _start_devkit, slow=True),
        ),
    ),
]
