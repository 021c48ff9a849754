"""Turns the portable IR of kernels into a shared library for one target."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import llvmlite.binding as llvm

from cveval.jit.targets import Target, system_linker

_MATH = {"acos", "asin", "atan", "atan2", "cos", "sin", "tan", "cosh", "sinh", "tanh"}
_MATH |= {"cbrt", "exp", "exp2", "expm1", "log", "log10", "log1p", "log2", "pow", "sqrt", "erf"}
_MATH |= {"ceil", "copysign", "fabs", "floor", "fmax", "fmin", "fmod", "rint", "round", "trunc"}
# All that a kernel may take from outside. Every target's C library has these.
C_FUNCTIONS = {"memchr", "memcmp", "memcpy", "memmove", "memset", "strlen", *_MATH}
C_FUNCTIONS |= {f"{name}f" for name in _MATH}
# LLVM itself calls these, and only where the target has them.
OPTIONAL_C_FUNCTIONS = {"bcmp", "bzero", "exp10", "ldexp", "memset_pattern16", "sincos", "wcslen"}
_WINDOWS_LIBRARIES = {"ucrtbase": C_FUNCTIONS | {"ldexp", "wcslen"}, "ntdll": {"__chkstk"}}


def linker_for(target: Target) -> list[str]:
    """Return the start of the linker's command. Zig's package holds a linker for every target."""
    if linker := system_linker(target):
        return [linker]
    if find_spec("ziglang") is None:
        raise FileNotFoundError(f"there is no linker for {target.name} (pip install ziglang)")
    tool = {"so": "ld.lld", "dll": "lld-link", "dylib": "build-lib"}[target.extension]
    return [sys.executable, "-m", "ziglang", tool]


def object_file(ir: str, symbol: str, target: Target) -> bytes:
    """Optimise one kernel with its helpers, and return code that exports only `symbol`."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.processor, opt=3, reloc="pic", codemodel="small"
    )
    module = llvm.parse_assembly(ir, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    # These are Numba's own settings.
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    for value in (*module.functions, *module.global_variables):
        if value.name == symbol or value.name.startswith("llvm."):
            continue
        if not value.is_declaration:
            # Kernels that share a helper each bring their own copy.
            value.linkage = "internal"
        elif value.name not in C_FUNCTIONS | OPTIONAL_C_FUNCTIONS:
            raise TypeError(f"{symbol} needs {value.name}, which is not in every C library")
    return machine.emit_object(module)


def link(kernels: dict[str, str], target: Target, folder: Path, name: str) -> bytes:
    """Return the library of the kernels, given the IR of each symbol and an empty folder."""
    objects = [f"{symbol}.o" for symbol in kernels]
    for file, (symbol, ir) in zip(objects, kernels.items(), strict=True):
        (folder / file).write_bytes(object_file(ir, symbol, target))

    def run(*arguments: str) -> None:
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(folder))
        command = [*linker_for(target), *arguments]
        done = subprocess.run(command, cwd=folder, env=os.environ | caches, capture_output=True)
        if done.returncode:
            raise OSError(f"the linker failed: {done.stderr.decode(errors='replace').strip()}")

    if target.extension == "dll":
        for library, functions in _WINDOWS_LIBRARIES.items():
            lines = f"LIBRARY {library}.dll", "EXPORTS", *sorted(functions)
            (folder / f"{library}.def").write_text("\n".join(lines), encoding="ascii")
            run("/lib", "/machine:x64", f"/def:{library}.def", f"/out:{library}.lib")
            objects.append(f"{library}.lib")
        # Code with floats refers to `_fltused` but never reads it, so any symbol can stand in.
        flags = [f"/alternatename:_fltused={next(iter(kernels))}", f"/out:{name}"]
        flags += [f"/export:{symbol}" for symbol in kernels]
        run("/dll", "/noentry", "/nodefaultlib", "/noimplib", "/brepro", *flags, *objects)
    elif target.extension == "dylib":
        # Zig also signs the library, without which macOS on ARM would not load it.
        flags = ["-dynamic", "-target", "aarch64-macos.11.0", "-fno-compiler-rt", "-fstrip"]
        run(*flags, "-OReleaseFast", f"-femit-bin={name}", "-install_name", name, *objects)
    else:
        run("-shared", "-s", "-z", "noexecstack", "-o", name, *objects)
    return (folder / name).read_bytes()
