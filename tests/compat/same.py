import numpy as np

from cveval.compat.shared.entries import Entry


def assert_same(ours, theirs, path="value"):
    """Equal values, and for arrays and NumPy scalars equal types and shapes too."""
    kind = dict if isinstance(ours, Entry) else type(ours)
    assert kind is type(theirs) or {kind, type(theirs)} == {int, float}, path
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), path
        for key, value in theirs.items():
            assert_same(ours[key], value, f"{path}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), path
        for index, value in enumerate(theirs):
            assert_same(ours[index], value, f"{path}[{index}]")
    elif isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), path
        assert (ours == theirs).all(), path
    else:
        assert ours == theirs, path
