"""The Python forms of the primitives that write blocks. The PNG tests cover the compiled ones."""

import numpy as np

from cveval.jit.primitives import add_bytes, fill_bytes


def test_fill_and_add_touch_64_bytes_and_wrap():
    base, target = np.zeros((2, 66), np.uint8)
    fill_bytes(base, 1, 250)
    assert base.tolist() == [0, *[250] * 64, 0]
    add_bytes(target, base, 1, np.arange(70, dtype=np.uint8), 6)
    assert target.tolist() == [0, *range(64), 0]
