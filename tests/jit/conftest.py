import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cveval

KERNEL = """
from cveval.jit.kernel import kernel
from cveval.jit.primitives import word_at
from cveval.jit.types import U8_1D
from cveval.kernels.other import constant

@kernel
def add(data: U8_1D, position: int) -> int:
    return word_at(data, position) + constant()
"""
HELPER = """
from cveval.jit.kernel import helper

@helper
def constant():
    return {}
"""
PROGRAM = """
import sys, numpy as np
from cveval.jit.registry import compile_listeners
from cveval.kernels.sample import add

compile_listeners.append(lambda why: (print("compiling"), print(why, file=sys.stderr)))
{}
try:
    print(add(np.zeros(8, np.uint8), int(sys.argv[1])), "numba" if "numba" in sys.modules else "")
except IndexError:
    print("IndexError")
"""


class Sample:
    """A copy of `cveval.jit`, whose only kernel calls a helper in another file."""

    def __init__(self, root):
        self.root, self.package = root, root / "cveval"
        source = Path(cveval.__file__).parent
        unwanted = shutil.ignore_patterns("compiled", "__pycache__")
        for folder in ("base", "jit"):
            shutil.copytree(source / folder, self.package / folder, ignore=unwanted)
        shutil.copy(source / "errors.py", self.package)
        (self.package / "kernels").mkdir()
        for folder in (self.package, self.package / "kernels"):
            (folder / "__init__.py").touch()
        (self.package / "kernels" / "sample.py").write_text(KERNEL)
        self.set_constant(1)

    def set_constant(self, value):
        (self.package / "kernels" / "other.py").write_text(HELPER.format(value))

    def python(self, *arguments, **environment):
        settings = {"NUMBA_CACHE_DIR": str(self.root / "cache"), "PYTHONPATH": str(self.root)}
        settings |= {"CVEVAL_JIT": "", "CVEVAL_TARGET": "", "NUMBA_BOUNDSCHECK": "0"} | environment
        command = [sys.executable, "-B", *arguments]
        options = {"cwd": self.root, "env": os.environ | settings}
        return subprocess.run(command, capture_output=True, text=True, **options)

    def build(self, **environment):
        done = self.python("-m", "cveval.jit.build", **environment)
        assert done.returncode == 0, done.stderr
        return sorted((self.package / "jit" / "compiled").iterdir())

    def run(self, position=0, before="", **environment):
        done = self.python("-c", PROGRAM.format(before), str(position), **environment)
        assert done.returncode == 0, done.stderr
        self.said = done.stderr.strip()
        return " ".join(done.stdout.split())


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path)
