"""Compiles a kernel with Numba. Imported only when the cache does not have it."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import register_jitable

from cveval.jit import lowering
from cveval.jit.kernel import RAISED, compile_listeners, pending_helpers

# Fast math could fuse or reorder operations, and one bit can decide a tie between two overlaps.
# Without Numba's runtime (_nrt) there are no reference counts, and nothing to link against.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64}
_WORD = ir.IntType(64)
# The words of an ndarray after its object header, which NumPy's C ABI fixes.
_DATA, _DIMENSIONS = 0, 2

lowering.register()


def machine_code(function: Callable[..., Any], signature: tuple[Any, ...]) -> bytes:
    """An object file whose entry point takes the kernel's arguments as a block of 8-byte slots."""
    from cveval.jit.cache import ENTRY_SYMBOL, target_machine

    argument_types = tuple(_numba_type(kind) for kind in signature)
    with _compiling():
        dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
        dispatcher.compile(argument_types)
    compiled = dispatcher.overloads[argument_types]
    context = llvm.create_context()
    module = llvm.parse_assembly(compiled.library.get_llvm_str(), context)
    module.link_in(llvm.parse_assembly(str(_entry_module(compiled, ENTRY_SYMBOL)), context))
    _check_self_contained(module, function.__name__)
    return target_machine().emit_object(module)


def numba_dispatcher(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    """The kernel as an ordinary Numba function, in Numba's own cache if that can be written."""
    argument_types = tuple(_numba_type(kind) for kind in signature)
    options = _OPTIONS | {"nogil": True, "_nrt": True}
    with _compiling(announce=False):
        try:
            dispatcher = numba.njit(cache=True, **options)(function)
            dispatcher.compile(argument_types)
        except (RuntimeError, OSError):
            dispatcher = numba.njit(**options)(function)
            dispatcher.compile(argument_types)
    return dispatcher


@contextlib.contextmanager
def _compiling(announce: bool = True) -> Iterator[None]:
    for listener in compile_listeners if announce else ():
        listener()
    while pending_helpers:
        function, always_inline = pending_helpers.pop()
        register_jitable(forceinline=always_inline, **_OPTIONS)(function)
    # Kernels rely on integers that wrap, so as plain Python they would give wrong numbers.
    disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = disabled


def _numba_type(kind: Any) -> Any:
    if not isinstance(kind, tuple):
        return _SCALARS[kind]
    if isinstance(kind[0], np.dtype):
        return types.Array(numba.from_dtype(kind[0]), kind[1], "C")
    return types.BaseTuple.from_types([_numba_type(member) for member in kind[1]], kind[0])


def _entry_module(compiled: Any, symbol: str) -> Any:
    """A function that unpacks the slots, calls the kernel, and returns its int."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(symbol)
    entry = ir.Function(module, ir.FunctionType(_WORD, [_WORD.as_pointer()]), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    slots = (builder.load(builder.gep(entry.args[0], [_WORD(i)])) for i in range(2**16))
    arguments = [_unpack(context, builder, slots, kind) for kind in signature.args]
    callee = context.declare_function(module, compiled.fndesc)
    status, value = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, arguments
    )
    if signature.return_type == types.none:
        value = _WORD(0)
    elif isinstance(signature.return_type, types.Integer | types.Boolean):
        value = context.cast(builder, value, signature.return_type, types.int64)
    else:
        raise TypeError(f"a kernel returns an int or nothing, not {signature.return_type}")
    builder.ret(builder.select(status.is_error, _WORD(RAISED), value))
    return module


def _unpack(context: Any, builder: Any, slots: Iterator[Any], kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = [_unpack(context, builder, slots, member) for member in kind]
        return context.make_tuple(builder, kind, members)
    if kind == types.float64:
        return builder.bitcast(next(slots), ir.DoubleType())
    if kind == types.boolean:
        return builder.trunc(next(slots), ir.IntType(1))
    if kind == types.int64:
        return next(slots)
    array = context.make_array(kind)(context, builder)
    members = builder.add(next(slots), _WORD(object.__basicsize__))
    data = builder.inttoptr(_member(builder, members, _DATA), array.data.type)
    dimensions = _member(builder, members, _DIMENSIONS)
    shape = [_member(builder, dimensions, axis) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(
        array,
        data=data,
        shape=cgutils.pack_array(builder, shape),
        strides=cgutils.pack_array(builder, strides),
        itemsize=strides[-1],
        meminfo=None,
    )
    return array._getvalue()


def _member(builder: Any, address: Any, index: int) -> Any:
    words = builder.inttoptr(address, _WORD.as_pointer())
    return builder.load(builder.gep(words, [_WORD(index)]))


def _check_self_contained(module: Any, name: str) -> None:
    """Refuse code that needs a symbol of Numba's: it would crash a process without Numba."""
    process = ctypes.CDLL(None)
    for symbol in (*module.functions, *module.global_variables):
        external = symbol.is_declaration and not symbol.name.startswith("llvm.")
        if external and not hasattr(process, symbol.name):
            raise TypeError(f"kernel {name} needs {symbol.name} from Numba's runtime")
