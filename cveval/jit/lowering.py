"""Emits the instructions for each function of `cveval.jit.primitives`, in portable LLVM."""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from cveval.jit import primitives
from cveval.jit.types import U8_1D, Out

_BYTE, _WORD, _WIDE = ir.IntType(8), ir.IntType(64), ir.IntType(128)
_BLOCK, _HALF = ir.VectorType(_BYTE, 64), ir.VectorType(_BYTE, 32)
_WRITTEN_BYTES = types.Array(types.uint8, 1, "C")
_TYPES = {
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    None: types.none,
    primitives.FourFloats: types.UniTuple(types.float64, 4),
    U8_1D: _WRITTEN_BYTES.copy(readonly=True),
    Out[U8_1D]: _WRITTEN_BYTES,
}


class _Emitter:
    """Has one method for each primitive. An array arrives as its LLVM structure."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def byte_at(self, data: Any, position: Any) -> Any:
        return self.builder.zext(self._load(data, position, _BYTE), _WORD)

    def word_at(self, data: Any, position: Any) -> Any:
        return self._load(data, position, _WORD)

    def put_word(self, data: Any, position: Any, word: Any) -> Any:
        self.builder.store(word, self._pointer(data, position, _WORD), align=1)
        return self.context.get_dummy_value()

    def bytes_equal(self, data: Any, position: Any, value: Any) -> Any:
        return self._compare("==", self._load(data, position, _BLOCK), self._spread(value))

    def bytes_below(self, data: Any, position: Any, value: Any) -> Any:
        return self._compare("<", self._load(data, position, _BLOCK), self._spread(value))

    def digit_bits(self, data: Any, position: Any) -> Any:
        values = self.builder.sub(self._load(data, position, _HALF), _HALF([ord("0")] * 32))
        flags = self.builder.icmp_unsigned("<", values, _HALF([10] * 32))
        return self.builder.zext(self.builder.bitcast(flags, ir.IntType(32)), _WORD)

    def digit_groups(self, data: Any, position: Any, masks: Any, start: Any) -> Any:
        builder = self.builder
        values = builder.and_(self._load(data, position, _HALF), self._load(masks, start, _HALF))
        # One product joins each pair of neighbours: first digits, then pairs of them.
        for bits, weight in ((8, 10), (16, 100)):
            lanes = ir.VectorType(ir.IntType(2 * bits), 128 // bits)
            joined = builder.mul(builder.bitcast(values, lanes), lanes(weight << bits | 1))
            values = builder.lshr(joined, lanes(bits))
        words, floats = ir.VectorType(_WORD, 4), ir.VectorType(ir.DoubleType(), 4)
        values = builder.bitcast(values, words)
        high = builder.mul(builder.and_(values, words(2**32 - 1)), words(10_000))
        values = builder.add(high, builder.lshr(values, words(32)))
        # As the mantissa of 2**52, a small integer is a double already.
        biased = builder.bitcast(builder.or_(values, words(1075 << 52)), floats)
        values = builder.fsub(biased, floats(2.0**52))
        return cgutils.pack_array(
            builder, [builder.extract_element(values, _WORD(i)) for i in range(4)]
        )

    def bytes_differ(self, first: Any, start: Any, second: Any, other_start: Any) -> Any:
        blocks = self._load(first, start, _BLOCK), self._load(second, other_start, _BLOCK)
        return self._compare("!=", *blocks)

    def fill_bytes(self, data: Any, position: Any, value: Any) -> Any:
        self.builder.store(self._spread(value), self._pointer(data, position, _BLOCK), align=1)
        return self.context.get_dummy_value()

    def add_bytes(self, target: Any, base: Any, position: Any, other: Any, start: Any) -> Any:
        blocks = self._load(base, position, _BLOCK), self._load(other, start, _BLOCK)
        pointer = self._pointer(target, position, _BLOCK)
        self.builder.store(self.builder.add(*blocks), pointer, align=1)
        return self.context.get_dummy_value()

    def as_branch(self, condition: Any) -> Any:
        kind = ir.FunctionType(condition.type, [condition.type] * 2)
        expect = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.expect.i1")
        return self.builder.call(expect, [condition, cgutils.true_bit])

    def trailing_zeros(self, word: Any) -> Any:
        return self.builder.cttz(word, cgutils.false_bit)

    def leading_zeros(self, word: Any) -> Any:
        return self.builder.ctlz(word, cgutils.false_bit)

    def count_ones(self, word: Any) -> Any:
        return self.builder.ctpop(word)

    def shift_right(self, word: Any, bits: Any) -> Any:
        return self.builder.lshr(word, bits)

    def unsigned_less(self, a: Any, b: Any) -> Any:
        return self.builder.icmp_unsigned("<", a, b)

    def without_lowest_one(self, word: Any) -> Any:
        return self.builder.and_(word, self.builder.sub(word, _WORD(1)))

    def wrapping_add(self, a: Any, b: Any) -> Any:
        return self.builder.add(a, b)

    def multiply_low(self, a: Any, b: Any) -> Any:
        return self.builder.mul(a, b)

    def multiply_high(self, a: Any, b: Any) -> Any:
        product = self.builder.mul(self.builder.zext(a, _WIDE), self.builder.zext(b, _WIDE))
        return self.builder.trunc(self.builder.lshr(product, _WIDE(64)), _WORD)

    def bits_of_float(self, value: Any) -> Any:
        return self.builder.bitcast(value, _WORD)

    def float_of_bits(self, word: Any) -> Any:
        return self.builder.bitcast(word, ir.DoubleType())

    def address_of(self, data: Any, position: Any) -> Any:
        return self.builder.ptrtoint(self._pointer(data, position, _BYTE), _WORD)

    def call_c(self, function: Any, *words: Any) -> Any:
        kind = ir.FunctionType(_WORD, [_WORD] * len(words))
        return self.builder.call(self.builder.inttoptr(function, kind.as_pointer()), words)

    def _pointer(self, data: Any, position: Any, kind: Any) -> Any:
        if self.context.enable_boundscheck:
            last = self.builder.add(position, _WORD(self.context.get_abi_sizeof(kind) - 1))
            for index in (position, last):
                cgutils.do_boundscheck(self.context, self.builder, index, data.nitems)
        return self.builder.bitcast(self.builder.gep(data.data, [position]), kind.as_pointer())

    def _load(self, data: Any, position: Any, kind: Any) -> Any:
        return self.builder.load(self._pointer(data, position, kind), align=1)

    def _spread(self, value: Any) -> Any:
        index = ir.IntType(32)
        one = self.builder.insert_element(_BLOCK(None), self.builder.trunc(value, _BYTE), index(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(index, 64)(None))

    def _compare(self, operator: str, left: Any, right: Any) -> Any:
        return self.builder.bitcast(self.builder.icmp_unsigned(operator, left, right), _WORD)


def register() -> None:
    """Teach Numba every primitive, with the types of its annotations."""
    for name in vars(_Emitter):
        if not name.startswith("_"):
            _register(getattr(primitives, name))


def _register(primitive: Callable[..., Any]) -> None:
    *declared, returned = (_TYPES[kind] for kind in primitive.__annotations__.values())

    def accepts(given: Any, wanted: Any) -> bool:
        if isinstance(wanted, types.Array):
            return given in (wanted, _WRITTEN_BYTES)
        return isinstance(given, type(wanted) | types.Boolean)

    @type_callable(primitive)
    def infer(_: Any) -> Callable[..., Any]:
        def typer(*given: Any) -> Any:
            return returned if all(map(accepts, given, declared)) else None

        typer.pysig = inspect.signature(primitive)  # type: ignore[attr-defined]
        return typer

    @lower_builtin(primitive, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            context.make_array(given)(context, builder, value)
            if isinstance(wanted, types.Array)
            else context.cast(builder, value, given, wanted)
            for value, given, wanted in zip(values, signature.args, declared, strict=True)
        ]
        return getattr(_Emitter(context, builder), primitive.__name__)(*operands)
