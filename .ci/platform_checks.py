"""The parts of `.ci/platforms` that are written in Python. Each public function is a command."""

import contextlib
import ctypes
import hashlib
import io
import json
import math
import mmap
import re
import runpy
import shlex
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import tomllib

ROOT = Path(__file__).parent.parent
# These values take the system's sine, logarithm or linear algebra, whose last bit is its own.
# docs/platforms.md names them too.
_SYSTEM_MATH = "p_value|interval|FID|KID|AOE|orient_err|NDS|nd_score"
_SEGMENT, _SIGNATURE = 0x19, 0x1D


def requirements(purpose):
    """Print what is needed to "build" the wheels, or to "run" the checks without Numba."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    project = settings["project"]
    oracles = "hypothesis|pandas|pycocotools|pytest$|scikit-learn|scipy|shapely"
    run = [one for one in project["dependencies"] if not one.startswith("numba")] + ["nibabel"]
    run += [one for one in project["optional-dependencies"]["dev"] if re.match(oracles, one)]
    print(*(settings["build-system"]["requires"] if purpose == "build" else run), sep="\n")


def wheels(*files):
    """Check each wheel's tag, and the format, outside symbols and arithmetic of its libraries."""
    sys.path.insert(0, str(ROOT))
    from cveval.jit.kernel import all_kernels
    from cveval.jit.linking import C_FUNCTIONS, OPTIONAL_C_FUNCTIONS
    from cveval.jit.targets import TARGETS

    for target in TARGETS.values():
        (wheel,) = (file for file in files if file.endswith(f"-py3-none-{target.tag}.whl"))
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
            libraries = sorted(Path(folder, "cveval/jit/compiled").iterdir())
            assert len(libraries) == len(all_kernels()), libraries
            code = _output("llvm-objdump", "--disassemble", *libraries)
            formats = set(re.findall(r"file format (.*)", code))
            assert formats == {_FORMATS[target.name]}, formats
            # One rounding in place of two would change the last bit of an overlap.
            fused = re.findall(r"\t(v?fn?m(?:add|sub|la|ls)\S*)", code)
            assert not fused, f"{target.name} has fused arithmetic: {set(fused)}"
            outside = _outside_symbols(libraries, target.extension)
            allowed = C_FUNCTIONS | OPTIONAL_C_FUNCTIONS | {"__chkstk", "dyld_stub_binder"}
            assert outside <= allowed, outside - allowed
            if target.extension == "dylib":
                _check_macos(libraries)
        if target.extension == "so":
            verdict = " ".join(_output("auditwheel", "show", wheel).split())
            glibc = re.search(
                r'consistent with the following platform tag: "manylinux_2_(\d+)', verdict
            )
            assert glibc and int(glibc[1]) <= 17, verdict
        print(f"{target.name}: {len(libraries)} libraries, which call {', '.join(sorted(outside))}")


_FORMATS = {
    "linux-x86_64": "elf64-x86-64",
    "linux-aarch64": "elf64-littleaarch64",
    "windows-x86_64": "coff-x86-64",
    "macos-arm64": "mach-o arm64",
}


def _output(*command):
    return subprocess.check_output(command, text=True)


def _outside_symbols(libraries, extension):
    if extension == "dll":
        imports = _output("llvm-readobj", "--coff-imports", *libraries)
        assert set(re.findall(r"Name: (\S+)", imports)) <= {"ucrtbase.dll", "ntdll.dll"}
        return set(re.findall(r"Symbol: (\S+)", imports))
    dynamic = ["--dynamic"] if extension == "so" else []
    listed = _output("llvm-nm", "--undefined-only", *dynamic, *libraries)
    return set(re.findall(r" U (\S+)" if extension == "so" else r"(?m)^_?(\w+)$", listed))


def _load_commands(data):
    """Yield the kind and the offset of each load command of a Mach-O file."""
    start = 32
    for _ in range(struct.unpack_from("<I", data, 16)[0]):
        kind, size = struct.unpack_from("<II", data, start)
        yield kind, start
        start += size


def _check_macos(libraries):
    """Check that each needs only macOS 11 and its C library, and that its signature holds."""
    headers = _output("llvm-objdump", "--macho", "--private-headers", *libraries)
    assert re.findall(r"minos (\S+)", headers) == ["11.0"] * len(libraries)
    assert set(re.findall(r"name (/\S+)", headers)) <= {
        "/usr/lib/libSystem.B.dylib",
        "/usr/lib/dyld",
    }
    for library in libraries:
        data = library.read_bytes()
        (command,) = (start for kind, start in _load_commands(data) if kind == _SIGNATURE)
        signed, size = struct.unpack_from("<II", data, command + 8)
        assert signed + size == len(data)
        magic, _, _, first_slot, offset = struct.unpack_from(">5I", data, signed)
        assert (magic, first_slot) == (0xFADE0CC0, 0)
        directory = data[signed + offset :]
        magic, _, _, flags, hashes, _, _, count, limit = struct.unpack_from(">9I", directory)
        _, algorithm, _, page_bits = directory[36:40]
        # It is an ad hoc signature, with the SHA-256 of every page before it.
        assert (magic, flags & 2, algorithm, limit) == (0xFADE0C02, 2, 2, signed)
        page = 1 << page_bits
        pages = [data[start : min(start + page, limit)] for start in range(0, limit, page)]
        expected = b"".join(hashlib.sha256(one).digest() for one in pages)
        assert directory[hashes : hashes + 32 * count] == expected, library


def _map_macos_library(library):
    """Do on Linux what macOS's loader would. Return the functions that the library exports."""
    data = library.read_bytes()
    starts = (start for kind, start in _load_commands(data) if kind == _SEGMENT)
    segments = [struct.unpack_from("<4Q", data, start + 24) for start in starts]
    rights = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    memory = mmap.mmap(-1, max(address + size for address, size, *_ in segments), prot=rights)
    for address, _, offset, size in segments:
        memory[address : address + size] = data[offset : offset + size]
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))

    def table(pattern, *flags):
        found = re.findall(pattern, _output("llvm-objdump", "--macho", *flags, library))
        return [(int(address, 16), name) for address, name in found]

    for address, _ in table(r"0x(\w+) +(pointer)", "--rebase"):
        ctypes.c_uint64.from_buffer(memory, address).value += base
    for address, name in table(r"0x(\w+) .* _(\w+)\n", "--bind", "--lazy-bind"):
        function = ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p)
        ctypes.c_uint64.from_buffer(memory, address).value = function.value
    exports = table(r"0x(\w+) +_(cveval_\w+)", "--exports-trie")
    functions = {name: ctypes.CFUNCTYPE(None)(base + address) for address, name in exports}
    return functions | {"memory": memory}


def score(output, macos_libraries=None):
    """Run each scoring command of the README and the manual, and write what they all give."""
    from cveval.cli.main import main
    from cveval.jit import kernel, shipped

    if macos_libraries:
        files = Path(macos_libraries).iterdir()
        mapped = {file.name.partition(".")[0]: _map_macos_library(file) for file in files}
        shipped._open = mapped.__getitem__
    for kernels in kernel.all_kernels().values():
        for one in kernels:
            one.load_shipped(0)
    results = {}
    for command in _commands():
        printed = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
        said = io.StringIO()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(said):
            try:
                main([*shlex.split(command)[1:], "--json", "-"])
            except SystemExit as stop:
                status = stop.code
        assert status != 3, f"{command}\n{said.getvalue()}"
        # A command that needs an extra, or a file that its page makes, is refused everywhere.
        if status in (0, 1):
            results[command] = json.loads(printed.buffer.getvalue())
    assert "numba" not in sys.modules
    Path(output).write_text(json.dumps(results), encoding="utf-8")


def _commands():
    block = runpy.run_path(str(ROOT / "tests/manual.py"))["BLOCK"]
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"), key=str)]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    code = "\n".join(code for _, language, code in block.findall(text) if language == "sh")
    pattern = r"""\bcveval \w+ datasets/(?:'[^'\n]*'|"[^"\n]*"|[^\n|>&;#])*"""
    commands = re.findall(pattern, code.replace("\\\n", " "))
    return [one for one in dict.fromkeys(commands) if "--scheduler" not in one]


def compare(expected, found):
    """Fail unless two outputs of `score` have the same bits."""
    expected, found = (
        dict(_leaves(json.loads(Path(one).read_text()))) for one in (expected, found)
    )
    unlike = [key for key in expected | found if repr(expected.get(key)) != repr(found.get(key))]
    wrong = [
        key
        for key in unlike
        if not re.search(_SYSTEM_MATH, str(key[1:]))
        or not math.isclose(expected[key], found[key], rel_tol=1e-12, abs_tol=1e-12)
    ]
    for key in wrong[:40]:
        print(*key, f"is {found.get(key)}, not {expected.get(key)}")
    commands = len({key[0] for key in expected})
    print(f"{commands} commands gave {len(expected)} values. Unlike those of Linux on x86-64:")
    print(f"{len(unlike) - len(wrong)} that take the system's mathematics, in their last digits")
    print(f"{len(wrong)} others")
    sys.exit(bool(wrong) or commands < 10)


def _leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(member, (*path, key))
    else:
        yield path, value


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
