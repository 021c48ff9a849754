"""Declarations, and the checks of a call against them."""

from typing import NamedTuple

import numpy as np
import pytest

from cveval.jit import primitives as p
from cveval.jit.kernel import helper, kernel
from cveval.jit.types import F32_2D, F64_1D, I32_2D, I64_1D, U8_1D, Out


class Pair(NamedTuple):
    values: I32_2D | F32_2D
    scale: float


@helper
def _scaled(pair, row, column):
    return pair.values[row, column] * pair.scale


@kernel
def _sum_rows(pair: Pair, negate: bool, start: int, out: Out[F64_1D]) -> int:
    for row in range(start, pair.values.shape[0]):
        for column in range(pair.values.shape[1]):
            out[row] += -_scaled(pair, row, column) if negate else _scaled(pair, row, column)
    return pair.values.size


@kernel
def _every_primitive(data: Out[U8_1D], a: int, b: int, out: Out[I64_1D]) -> None:
    out[0] = p.byte_at(data, 3)
    out[1] = p.word_at(data, 5)
    out[2] = p.bytes_equal(data, 1, 200)
    out[3] = p.bytes_below(data, 2, 130)
    out[4] = p.bytes_differ(data, 0, data, 7)
    out[5] = p.trailing_zeros(a)
    out[6] = p.leading_zeros(a)
    out[7] = p.count_ones(a)
    out[8] = p.shift_right(a, b & 63)
    out[9] = p.unsigned_less(a, b)
    out[10] = p.multiply_high(a, b)
    out[11] = p.bits_of_float(p.float_of_bits(a & ~(1 << 60)) * 0.5)
    out[12] = p.digit_bits(data, 4)
    out[13] = p.as_branch(a < b)
    out[14] = p.without_lowest_one(a)
    out[15] = p.wrapping_add(a, b)
    out[16] = p.multiply_low(a, b)
    out[17], out[18], out[19], out[20] = p.digit_groups(data, 6, data[40:], 3)
    p.put_word(data, 9, b)


def read_only(array):
    array.flags.writeable = False
    return array


def sound_arguments(dtype=np.int32):
    values = read_only(np.arange(6, dtype=dtype).reshape(3, 2))
    return {"pair": Pair(values, 0.5), "negate": np.True_, "start": np.int32(1), "out": np.zeros(3)}


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_arguments_of_every_kind_arrive_by_position_or_by_name(dtype):
    given = sound_arguments(dtype)
    assert _sum_rows(*given.values()) == 6
    assert _sum_rows(**dict(reversed(given.items()))) == 6
    assert given["out"].tolist() == [0, -5, -9]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"out": np.zeros(3, np.float32)}, "out must be 1-D float64, not 1-D float32"),
        ({"out": np.zeros(3, ">f8")}, "out must be 1-D float64, not 1-D >f8"),
        ({"out": np.zeros((3, 1))}, "out must be 1-D float64, not 2-D"),
        ({"out": np.zeros(6)[::2]}, "out must be C-contiguous"),
        ({"out": read_only(np.zeros(3))}, "out is written to"),
        ({"out": [0.0] * 3}, "out must be an array, not list"),
        ({"start": 1.5}, "start must be int, not float"),
        ({"pair": (np.zeros((3, 2), np.int32), 1.0)}, "pair must be a Pair"),
        ({"pair": Pair(np.zeros((3, 2)), 1.0)}, "pair.values must be 2-D int32.*; or .*float32"),
        ({"other": 1}, "unexpected keyword"),
    ],
)
def test_what_is_not_declared_is_refused(change, message):
    _sum_rows(**sound_arguments())
    with pytest.raises(TypeError, match=message):
        _sum_rows(**sound_arguments() | change)


def test_an_argument_without_a_type_is_refused():
    @kernel
    def first(values: np.ndarray) -> int:
        return values[0]

    with pytest.raises(TypeError, match="kernel first: values must be annotated"):
        first(np.zeros(1, np.int64))


def test_only_outputs_can_be_written():
    @kernel
    def store(data: U8_1D) -> None:
        data[0] = 1

    @kernel
    def store_word(data: U8_1D) -> None:
        p.put_word(data, 0, 1)

    for writer in (store, store_word):
        with pytest.raises(Exception, match="readonly array"):
            writer(np.zeros(8, np.uint8))


def test_primitives_equal_their_definitions():
    rng = np.random.default_rng(0)
    words = [0, 1, -1, -(2**63), *rng.integers(-(2**63), 2**63, 200).tolist()]
    for a, b in zip(words, reversed(words), strict=True):
        data = rng.choice(np.array([0, 47, 48, 57, 58, 129, 130, 200], np.uint8), 80)
        data[43:75] = rng.choice([0, 9], 32)
        plain_data, outs = data.copy(), np.zeros((2, 21), np.int64)
        _every_primitive(data, a, b, outs[0])
        _every_primitive.function(plain_data, a, b, outs[1])
        assert outs[0].tolist() == outs[1].tolist()
        assert data.tolist() == plain_data.tolist()
