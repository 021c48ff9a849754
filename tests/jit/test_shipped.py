"""Building the libraries, and choosing between them and the compiler."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cveval.jit import shipped, targets
from cveval.jit.kernel import all_kernels
from cveval.jit.sources import KERNEL_IMPORT, KERNELS_FOLDER

needs_libraries = pytest.mark.skipif(targets.host() is None, reason="this system has no libraries")


@needs_libraries
def test_every_kernel_loads_without_numba(tmp_path):
    stems = [shipped.library_stem(name, own[0].digest) for name, own in all_kernels().items()]
    if not all(any(Path(shipped.FOLDER).glob(f"{stem}.*")) for stem in stems):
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
    harmless |= {"cveval.jit.vectors"}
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
def test_a_library_is_used_only_while_it_is_wanted_and_up_to_date(sample):
    sample.build(NUMBA_BOUNDSCHECK="1", NUMBA_DISABLE_JIT="1")
    assert sample.run() == "1"
    (sample.package / "kernels" / "unrelated.py").write_text("CONSTANT = 1")
    for file in sample.package.rglob("*.py"):
        file.write_bytes(file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert sample.run() == "1"
    assert sample.run(CVEVAL_JIT="numba") == "compiling 1 numba"
    assert sample.said == "CVEVAL_JIT is numba"
    assert sample.run(position=1, NUMBA_BOUNDSCHECK="1") == "compiling IndexError"
    sample.set_constant(2)
    assert sample.run() == "compiling 2 numba"
    assert "no library is up to date" in sample.said
    assert len(sample.build()) == 1
    assert sample.run() == "2"


@needs_libraries
def test_a_library_that_cannot_be_used_gives_way_with_one_line(sample):
    def line(**options):
        assert sample.run(**options) == "1 numba"
        (said,) = sample.said.splitlines()
        assert said.startswith("cveval falls back to Numba, since ")
        return said

    (library,) = sample.build()
    if targets.host().processor == "x86-64-v3":
        older = "core = np._core if np.__version__ >= '2' else np.core\n"
        older += "core._multiarray_umath.__cpu_features__['AVX2'] = False"
        assert "this processor lacks AVX2" in line(before=older)
    # The system's loader would crash on this one.
    os.truncate(library, library.stat().st_size // 2)
    assert "is damaged" in line()
    library.unlink()
    name = shipped.library_name(library.name.partition(".")[0], b"foreign", targets.host())
    library.with_name(name).write_bytes(b"foreign")
    assert "does not load" in line()
    assert sample.build() == [library]
    assert sample.run() == "1"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux uses the system's linker")
def test_a_build_that_cannot_link_says_so_and_leaves_nothing(sample):
    done = sample.python("-m", "cveval.jit.build", LD="false")
    assert done.returncode == 1
    assert "the linker failed" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not list(sample.root.rglob("*.so"))


def test_an_unknown_target_is_refused(sample):
    done = sample.python("-m", "cveval.jit.build", CVEVAL_TARGET="amiga")
    assert done.returncode == 1
    assert done.stderr.startswith("CVEVAL_TARGET is 'amiga', but must be one of linux-x86_64, ")


def test_the_first_command_that_compiles_says_why_the_install_built_nothing(tmp_path):
    (tmp_path / "not-built.txt").write_text("the linker failed")
    (tmp_path / "a.csv").write_text("id,y_true,score\na,0,0.2\nb,1,0.7\n")
    program = """
from cveval.cli.main import main
from cveval.jit import shipped
shipped.FOLDER, shipped.host = ".", lambda: shipped.Target(*"abcde")
main(["classify", "a.csv", "a.csv"])
"""
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "CVEVAL_JIT": "", "NUMBA_BOUNDSCHECK": "0"}
    options = {"cwd": tmp_path, "env": os.environ | settings, "capture_output": True, "text": True}
    first, second = (subprocess.run([sys.executable, "-c", program], **options) for _ in range(2))
    assert (first.returncode, first.stdout, second.stderr) == (0, second.stdout, "")
    (line,) = first.stderr.splitlines()
    assert "since the install built no libraries (the linker failed)" in line
