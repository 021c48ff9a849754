import os
import subprocess
import sys
import textwrap
from typing import NamedTuple

import numpy as np
import pytest

from cveval.jit.kernel import helper, kernel
from cveval.kernels import primitives as p


class Pair(NamedTuple):
    values: np.ndarray
    scale: float


@helper
def _scaled(pair, row, column):
    return pair.values[row, column] * pair.scale


@kernel
def _sum_rows(pair, negate, start, out):
    for row in range(start, pair.values.shape[0]):
        for column in range(pair.values.shape[1]):
            out[row] += -_scaled(pair, row, column) if negate else _scaled(pair, row, column)
    return pair.values.size


@kernel
def _every_primitive(data, a, b, out):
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
    p.put_word(data, 9, b)


def test_arguments_of_every_kind_arrive():
    values, out = np.arange(6, dtype=np.int16).reshape(3, 2), np.zeros(3)
    assert _sum_rows(Pair(values, 0.5), True, 1, out) == 6
    assert out.tolist() == [0, -2.5, -4.5]


def test_strided_arrays_are_refused():
    with pytest.raises(TypeError, match="contiguous"):
        _sum_rows(Pair(np.zeros((4, 4))[:, ::2], 1.0), False, 0, np.zeros(4))


def test_primitives_equal_their_definitions():
    rng = np.random.default_rng(0)
    words = [0, 1, -1, -(2**63), *rng.integers(-(2**63), 2**63, 200).tolist()]
    for a, b in zip(words, reversed(words), strict=True):
        data = rng.choice(np.array([0, 47, 48, 57, 58, 129, 130, 200], np.uint8), 80)
        plain_data, outs = data.copy(), np.zeros((2, 14), np.int64)
        _every_primitive(data, a, b, outs[0])
        _every_primitive.function(plain_data, a, b, outs[1])
        assert outs[0].tolist() == outs[1].tolist()
        assert data.tolist() == plain_data.tolist()


@pytest.fixture
def run_program(tmp_path):
    """Run a one-kernel program in a new process. Returns its value and whether Numba was used."""

    def run(constant=1, position=0, **environment):
        source = f"""
            import sys
            import numpy as np
            from cveval.jit.kernel import kernel
            from cveval.kernels.primitives import word_at

            @kernel
            def add(data, position):
                return word_at(data, position) + {constant}

            try:
                print(add(np.zeros(8, np.uint8), int(sys.argv[1])), "numba" in sys.modules)
            except IndexError:
                print("IndexError")
        """
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "CVEVAL_JIT": ""} | environment
        command = [sys.executable, tmp_path / "program.py", str(position)]
        return subprocess.check_output(command, env=os.environ | settings, text=True).strip()

    return run


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Numba's cache is used")


@linux_only
def test_cached_code_runs_without_numba_until_it_is_stale_or_damaged(run_program, tmp_path):
    assert run_program() == "1 True"
    assert run_program() == "1 False"
    assert run_program(constant=2) == "2 True"
    (stored,) = tmp_path.glob("cache/cveval/*.kernel")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert run_program(constant=2) == "2 True"


@linux_only
def test_bounds_checks_apply_whatever_the_cache_holds(run_program):
    assert run_program(NUMBA_BOUNDSCHECK="0") == "1 True"
    assert run_program(position=1, NUMBA_BOUNDSCHECK="1") == "IndexError"


@pytest.mark.parametrize("jit", ["", "numba"])
def test_a_cache_that_cannot_be_written_only_costs_time(run_program, tmp_path, jit):
    (tmp_path / "file").touch()
    assert run_program(NUMBA_CACHE_DIR=str(tmp_path / "file" / "x"), CVEVAL_JIT=jit) == "1 True"


def test_kernels_are_compiled_even_if_the_jit_is_disabled(run_program):
    assert run_program(NUMBA_DISABLE_JIT="1") == "1 True"
