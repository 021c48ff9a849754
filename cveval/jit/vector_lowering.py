"""Emits the instructions for `cveval.jit.vectors`, as LLVM's own vectors, which any target has."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from cveval.jit import vectors
from cveval.jit.vectors import LANES

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
_INDICES = ir.VectorType(_INDEX, LANES)
_ARITHMETIC = {
    "add": (operator.add, operator.iadd),
    "sub": (operator.sub, operator.isub),
    "mul": (operator.mul, operator.imul),
    "and_": (operator.and_, operator.iand),
    "or_": (operator.or_, operator.ior),
    "shl": (operator.lshift, operator.ilshift),
    "ashr": (operator.rshift, operator.irshift),
}
_COMPARISONS = {"<": operator.lt, ">": operator.gt}


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"cveval_vector({dtype})")


class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, LANES))


class _Emitter:
    """Has one method for each function, given the types of the call and then its values."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder = context, builder
        self.given, self.returned = signature.args, signature.return_type

    def lane_numbers(self) -> Any:
        return _INDICES(list(range(LANES)))

    def load(self, array: Any, position: Any) -> Any:
        return self.builder.load(self._pointer(array, position), align=1)

    def store(self, array: Any, position: Any, vector: Any) -> Any:
        vector = self._converted(vector, self.given[2], self.given[0].dtype)
        self.builder.store(vector, self._pointer(array, position), align=1)
        return self.context.get_dummy_value()

    def convert(self, vector: Any, _: Any) -> Any:
        return self._converted(vector, self.given[0], self.returned.dtype)

    def take(self, vector: Any, lanes: Any) -> Any:
        # LLVM has no shuffle by variable lanes, but makes one of this where the target does.
        lanes, taken = self.builder.and_(lanes, lanes.type([LANES - 1] * LANES)), vector
        for lane in map(_INDEX, range(LANES)):
            value = self.builder.extract_element(vector, self.builder.extract_element(lanes, lane))
            taken = self.builder.insert_element(taken, value, lane)
        return taken

    def where(self, flags: Any, vector: Any, other: Any) -> Any:
        other = self._converted(other, self.given[2], self.returned.dtype)
        return self.builder.select(flags, vector, other)

    def flag_bits(self, flags: Any) -> Any:
        return self.builder.zext(self.builder.bitcast(flags, ir.IntType(LANES)), _WORD)

    def lane_sum(self, vector: Any) -> Any:
        lane = vector.type.element
        kind, name = ir.FunctionType(lane, [vector.type]), f"llvm.vector.reduce.add.v{LANES}{lane}"
        reduce = cgutils.get_or_insert_function(self.builder.module, kind, name)
        total = self.builder.call(reduce, [vector])
        return self.context.cast(self.builder, total, self.given[0].dtype, types.int64)

    def arithmetic(self, instruction: str, *operands: Any) -> Any:
        return getattr(self.builder, instruction)(*self._alike(operands))

    def compare(self, sign: str, *operands: Any) -> Any:
        return self.builder.icmp_signed(sign, *self._alike(operands))

    def _alike(self, operands: tuple[Any, ...]) -> list[Any]:
        dtype = _common_type(*self.given).dtype
        return [self._converted(*pair, dtype) for pair in zip(operands, self.given, strict=True)]

    def _converted(self, value: Any, given: Any, dtype: Any) -> Any:
        wanted = self.context.get_value_type(_Vector(dtype))
        if not isinstance(given, _Vector):
            number = self.context.cast(self.builder, value, given, dtype)
            first = self.builder.insert_element(wanted(None), number, _INDEX(0))
            return self.builder.shuffle_vector(first, first, _INDICES(None))
        if given.dtype == dtype:
            return value
        if wanted.element.width < value.type.element.width:
            return self.builder.trunc(value, wanted)
        return (self.builder.sext if given.dtype.signed else self.builder.zext)(value, wanted)

    def _pointer(self, array: Any, position: Any) -> Any:
        array = self.context.make_array(self.given[0])(self.context, self.builder, array)
        position = self.context.cast(self.builder, position, self.given[1], types.int64)
        if self.context.enable_boundscheck:
            for index in (position, self.builder.add(position, _WORD(LANES - 1))):
                cgutils.do_boundscheck(self.context, self.builder, index, array.nitems)
        kind = self.context.get_value_type(_Vector(self.given[0].dtype))
        return self.builder.bitcast(self.builder.gep(array.data, [position]), kind.as_pointer())


def _common_type(*operands: Any) -> Any:
    """Return the one type of signed vectors among the operands, if the rest are integers."""
    others = {kind for kind in operands if not isinstance(kind, types.Integer)}
    kind = others.pop() if len(others) == 1 else None
    return kind if isinstance(kind, _Vector) and getattr(kind.dtype, "signed", False) else None


def _flags(*operands: Any) -> Any:
    return None if _common_type(*operands) is None else _Vector(types.boolean)


def _is_flat(array: Any) -> bool:
    is_array = isinstance(array, types.Array) and isinstance(array.dtype, types.Integer)
    return is_array and (array.ndim, array.layout) == (1, "C")


# The type that each function returns, or None for arguments that it does not take.
_RETURNS: dict[Callable[..., Any], Callable[..., Any]] = {
    vectors.lane_numbers: lambda: _Vector(types.int32),
    vectors.load: lambda array, _: _Vector(array.dtype) if _is_flat(array) else None,
    vectors.store: lambda array, *_: types.none if _is_flat(array) and array.mutable else None,
    vectors.convert: lambda _, dtype: _Vector(dtype.instance_type),
    vectors.take: lambda vector, _: vector,
    vectors.where: lambda _, vector, other: _common_type(vector, other),
    vectors.flag_bits: lambda _: types.int64,
    vectors.lane_sum: lambda _: types.int64,
}


def register() -> None:
    """Teach Numba the vectors, with their functions and operators."""
    register_model(_Vector)(_Model)
    for function, returns in _RETURNS.items():
        _register(function, returns, [(types.VarArg(types.Any),)], function.__name__)
    operands = [(_Vector, _Vector), (_Vector, types.Integer), (types.Integer, _Vector)]
    for instruction, functions in _ARITHMETIC.items():
        for function in functions:
            _register(function, _common_type, operands, "arithmetic", instruction)
    for sign, function in _COMPARISONS.items():
        _register(function, _flags, operands, "compare", sign)


def _register(
    function: Any, returns: Callable[..., Any], patterns: list[Any], method: str, *first: str
) -> None:
    @type_callable(function)
    def infer(_: Any) -> Callable[..., Any]:
        def typer(*given: Any) -> Any:
            return returns(*given)

        typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
        return typer

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(_Emitter(context, builder, signature), method)(*first, *values)

    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)
