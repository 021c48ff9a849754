"""The compiled vectors against their definitions in NumPy."""

import numpy as np

from cveval.jit import vectors as v
from cveval.jit.kernel import kernel
from cveval.jit.types import I32_1D, I64_1D, U8_1D, Out


@kernel
def _every_operation(data: U8_1D, numbers: I32_1D, number: int, out: Out[I64_1D]) -> int:
    a, b, lanes = v.load(numbers, 1), v.load(numbers, 9), v.lane_numbers()
    v.store(out, 0, a + b)
    v.store(out, 8, number - a * b)
    v.store(out, 16, (a << lanes | number) & b >> 3)
    v.store(out, 24, v.take(a, b))
    v.store(out, 32, v.where(a > b, lanes, number))
    v.store(out, 40, v.where(a < number, a, b))
    v.store(out, 48, v.convert(v.load(data, 3), np.int32) - 200)
    wide = v.convert(a, np.int64)
    wide *= 5
    v.store(out, 56, v.convert(wide, np.int32))
    out[64], out[65] = v.lane_sum(a), v.lane_sum(wide)
    return v.flag_bits(a < b)


def test_vectors_equal_their_definitions():
    rng = np.random.default_rng(0)
    for trial in range(200):
        numbers = rng.integers(-(2**31), 2**31, 17, np.int32) >> rng.choice([0, 30])
        given = rng.integers(256, size=11, dtype=np.uint8), numbers.astype(np.int32), trial - 100
        outs = np.zeros((2, 66), np.int64)
        assert _every_operation(*given, outs[0]) == _every_operation.function(*given, outs[1])
        assert outs[0].tolist() == outs[1].tolist()
