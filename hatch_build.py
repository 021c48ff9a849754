"""Puts the compiled kernels in the wheel. Without them it works too, and compiles on first use."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        self.work = tempfile.TemporaryDirectory()
        if version == "editable" or os.environ.get("CVEVAL_BUILD_KERNELS") == "0":
            return
        built = Path(self.work.name, "built")
        command = [sys.executable, "-B", "-m", "cveval.jit.build", "--into", str(built)]
        if not os.environ.get("NUMBA_CACHE_DIR"):
            command += ["--cache", os.path.join(self.work.name, "cache")]
        path = os.pathsep.join(filter(None, [self.root, os.environ.get("PYTHONPATH")]))
        self.app.display_waiting("cveval: compiling the kernels")
        if subprocess.run(command, cwd=self.root, env=os.environ | {"PYTHONPATH": path}).returncode:
            self.app.display_warning(
                "cveval: the package will work, but the kernels that were not built will be "
                "compiled on first use. `cveval warmup` does that ahead of time."
            )
        for library in built.glob("*.so"):
            build_data["force_include"][str(library)] = f"cveval/jit/compiled/{library.name}"
            # The libraries use nothing of Python's, so one wheel serves every version.
            build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
            build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        self.work.cleanup()
