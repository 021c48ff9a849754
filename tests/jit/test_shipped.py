"""Building the libraries, and choosing between them and the compiler."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cveval.jit import shipped
from cveval.jit.kernel import all_kernels
from cveval.jit.sources import KERNEL_IMPORT, KERNELS_FOLDER

needs_libraries = pytest.mark.skipif(shipped.level() is None, reason="this system has no libraries")
BUILD = "-m", "cveval.jit.build"


@needs_libraries
def test_every_kernel_loads_without_numba(tmp_path):
    names = [shipped.library_name(name, own[0].digest) for name, own in all_kernels().items()]
    if not all(Path(shipped.FOLDER, name).exists() for name in names):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the libraries are missing or stale: run python -m cveval.jit.build")
    program = """
import sys
sys.modules["numba"] = sys.modules["llvmlite"] = None
from cveval.jit.kernel import all_kernels
kernels = [kernel for own in all_kernels().values() for kernel in own]
print(len([kernel.load(n) for kernel in kernels for n in range(len(kernel.signatures))]))
"""
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "CVEVAL_JIT": "", "NUMBA_BOUNDSCHECK": "0"}
    loaded = subprocess.check_output([sys.executable, "-c", program], env=os.environ | settings)
    sources = [file.read_text(encoding="utf-8") for file in Path(KERNELS_FOLDER).glob("*.py")]
    assert int(loaded) >= sum(source.count("\n@kernel\n") for source in sources) > 30


def test_no_kernel_lives_where_the_build_does_not_look():
    folder = Path(KERNELS_FOLDER)
    files = [file for file in folder.parent.rglob("*.py") if b"\n@kernel\n" in file.read_bytes()]
    assert {file.parent for file in files} == {folder}


def test_digests_cover_all_that_kernels_import():
    harmless = {"math", "typing", "numpy", "numpy.typing", "cveval.base.aliases"}
    harmless |= {"cveval.jit.kernel", "cveval.jit.primitives", "cveval.jit.types"}
    for file in Path(KERNELS_FOLDER).glob("*.py"):
        source, imported = file.read_bytes(), set()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom):
                imported.add(node.module)
            elif isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
        covered = {f"cveval.kernels.{name.decode()}" for name in KERNEL_IMPORT.findall(source)}
        assert imported - harmless == covered, file.name


@needs_libraries
def test_a_library_is_used_only_where_it_fits(sample):
    done = sample.python(*BUILD, NUMBA_BOUNDSCHECK="1", NUMBA_DISABLE_JIT="1")
    assert done.returncode == 0, done.stderr
    assert sample.run() == "1"
    (sample.package / "kernels" / "unrelated.py").write_text("CONSTANT = 1")
    assert sample.run() == "1"
    assert sample.run(CVEVAL_JIT="numba") == "compiling 1 numba"
    assert sample.run(position=1, NUMBA_BOUNDSCHECK="1") == "compiling IndexError"
    older = "from cveval.jit import shipped; shipped._processor_features = lambda: {'sse4_2'}"
    assert sample.run(before=older) == "1 numba"
    sample.set_constant(2)
    assert sample.run() == "compiling 2 numba"


@needs_libraries
@pytest.mark.parametrize(("linker", "message"), [("absent", "no linker"), ("false", "failed")])
def test_a_build_that_cannot_link_says_so_and_leaves_nothing(sample, linker, message):
    done = sample.python(*BUILD, LD=linker)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(sample.root.rglob("*.so"))
