"""Has Numba compile a kernel to LLVM IR that needs neither Numba nor Python, for any target.

The entry point follows Numba's calling convention, which is not public. So the build caps Numba's
version, and tries the new libraries.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils

from cveval.jit.compiler import compiling, dispatcher_of, numba_type
from cveval.jit.shipped import RAISED
from cveval.jit.signatures import Signature

_WORD = ir.IntType(64)
# The words of an ndarray after its object header, which NumPy's C ABI fixes.
_DATA, _DIMENSIONS = 0, 2


def portable_ir(function: Callable[..., object], signature: Signature, symbol: str) -> str:
    """Return IR in which `symbol` takes the arguments as 8-byte slots. It needs NUMBA_OPT=0."""
    argument_types = tuple(map(numba_type, signature))
    with compiling():
        dispatcher = dispatcher_of(function, no_cpython_wrapper=True)
        dispatcher.compile(argument_types)
    compiled = dispatcher.overloads[argument_types]
    context = llvm.create_context()
    module = llvm.parse_assembly(dispatcher.inspect_llvm(argument_types), context)
    module.link_in(llvm.parse_assembly(str(_entry_module(compiled, symbol)), context))
    return str(module)


def _entry_module(compiled: Any, symbol: str) -> Any:
    """Write a function that unpacks the slots, calls the kernel, and returns its int."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(symbol)
    entry = ir.Function(module, ir.FunctionType(_WORD, [_WORD.as_pointer()]), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    slots = (builder.load(builder.gep(entry.args[0], [_WORD(i)])) for i in count())
    header = next(slots)
    arguments = [_unpack(context, builder, header, slots, kind) for kind in signature.args]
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


def _unpack(context: Any, builder: Any, header: Any, slots: Iterator[Any], kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = [_unpack(context, builder, header, slots, member) for member in kind]
        return context.make_tuple(builder, kind, members)
    if kind == types.float64:
        return builder.bitcast(next(slots), ir.DoubleType())
    if kind == types.boolean:
        return builder.trunc(next(slots), ir.IntType(1))
    if kind == types.int64:
        return next(slots)
    array = context.make_array(kind)(context, builder)
    members = builder.add(next(slots), header)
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
