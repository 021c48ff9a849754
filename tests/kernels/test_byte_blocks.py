import numpy as np

from cveval.kernels.png import ROW_MARGINS, unfilter_row, unfilter_rows
from cveval.reference import png as reference


def test_block_primitives_mean_the_same_compiled_and_as_python():
    filtered = np.random.default_rng(0).integers(256, size=(4, 101), dtype=np.uint8)
    filtered[:, 0] = 1, 2, 4, 0
    expected = reference.unfilter_rows(filtered, 1)
    rows = np.zeros((4, 100 + ROW_MARGINS), np.uint8)
    for y in range(3):
        assert unfilter_row(filtered.ravel(), y, 1, rows[y], rows[y + 1])
    assert np.array_equal(rows[1:, 64:164], expected[:3])
    unfilter_rows(filtered.ravel(), 1, np.zeros_like(rows[:2]))
    assert np.array_equal(filtered.ravel()[:400], expected.ravel())
