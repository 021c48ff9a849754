"""Puts the compiled kernels in the wheel. Without them it works too, and compiles on first use."""

import os
import platform
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

targets = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "cveval/jit/targets.py")))

# Loads every new library, and scores a sample with them. A false positive comes first, and the
# other box has an IoU of 0.72, so the precision is 0.5 at five of COCO's ten thresholds.
SAMPLE = """
import json, pathlib, sys
sys.modules["numba"] = None
import cveval
from cveval.jit import kernel, shipped

shipped.FOLDER = sys.argv[1]
if shipped.missing_features():
    sys.exit(0)
for kernels in kernel.all_kernels().values():
    for one in kernels:
        one.load_shipped(0)
ids = {"image_id": 1, "category_id": 1}
truth = ids | {"id": 1, "bbox": [0, 0, 10, 10], "area": 100, "iscrowd": 0}
sample = {"images": [{"id": 1}], "categories": [{"id": 1, "name": "a"}], "annotations": [truth]}
found = [ids | {"bbox": [0, 0, 10, 7.2], "score": 0.8}, ids | {"bbox": [8, 8, 9, 9], "score": 0.9}]
gt, pred = (pathlib.Path(sys.argv[2], name) for name in ("gt.json", "pred.json"))
gt.write_text(json.dumps(sample))
pred.write_text(json.dumps(found))
ap = cveval.evaluate_detections(gt, pred).summary["AP"]
if not abs(ap - 0.25) < 1e-12:
    sys.exit(f"the new libraries gave a sample the AP {ap}, not 0.25")
"""


class KernelsHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        target = targets.chosen()
        if _is_skipped() or target is None or targets.system_linker(target):
            return []
        return ["ziglang>=0.16,<0.18"]

    def initialize(self, version: str, build_data: dict) -> None:
        self.work = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        target, built = targets.chosen(), Path(self.work.name, "built")
        failure = "CVEVAL_BUILD_KERNELS was 0" if _is_skipped() else self._build(target, built)
        if failure is None:
            files = list(built.iterdir())
            # The libraries use nothing of Python's, so one wheel serves every version.
            build_data.update(tag=f"py3-none-{_tag(target)}", pure_python=False)
        elif os.environ.get("CVEVAL_TARGET"):
            self.app.abort(f"cveval: no wheel for {target.name} was built: {failure}")
        else:
            self.app.display_warning(f"cveval will compile its kernels on first use: {failure}")
            # pip hides that warning, so the first command that compiles repeats it.
            files = [Path(self.work.name, "not-built.txt")]
            files[0].write_text(failure, encoding="utf-8")
        for file in files:
            build_data["force_include"][str(file)] = f"cveval/jit/compiled/{file.name}"

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        self.work.cleanup()

    def _build(self, target, built: Path) -> str | None:
        """Build the libraries, and try them if they can run here. Return why, if that fails."""
        self.app.display_waiting("cveval: compiling the kernels")
        command = ["-m", "cveval.jit.build", "--into", str(built)]
        if not os.environ.get("NUMBA_CACHE_DIR"):
            command += ["--cache", os.path.join(self.work.name, "cache")]
        failure = self._python(*command)
        if failure is None and target == targets.host():
            failure = self._python("-c", SAMPLE, str(built), self.work.name)
        return failure

    def _python(self, *arguments: str) -> str | None:
        """Run Python on this source tree. Return its last line if it fails."""
        path = os.pathsep.join(filter(None, [self.root, os.environ.get("PYTHONPATH")]))
        settings = {"PYTHONPATH": path, "PYTHONIOENCODING": "utf-8", "PYTHONDONTWRITEBYTECODE": "1"}
        settings |= {"CVEVAL_JIT": "", "NUMBA_BOUNDSCHECK": "0"}
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=self.root,
            env=os.environ | settings,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        self.app.display_info(done.stderr)
        lines = done.stderr.strip().splitlines() or [f"Python ended with status {done.returncode}"]
        return lines[-1] if done.returncode else None


def _is_skipped() -> bool:
    return os.environ.get("CVEVAL_BUILD_KERNELS") == "0"


def _tag(target) -> str:
    """The Linux libraries suit any C library, but an installer takes only its own system's tag."""
    if target == targets.host() and sys.platform == "linux" and platform.libc_ver()[0] != "glibc":
        return target.tag.replace("manylinux_2_17", "musllinux_1_1")
    return target.tag
