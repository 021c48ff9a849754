"""Every `mask` function against pycocotools: values, types and shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as official

from cveval import InputWarning
from cveval.compat import mask
from cveval.compat.pycocotools import one_mask
from tests.compat.same import assert_same

STACKS = arrays(
    np.uint8, array_shapes(min_dims=3, max_dims=3, max_side=9), elements=st.integers(0, 1)
)
COORDINATES = st.floats(-20, 60) | st.integers(-5, 40)
BOXES = st.lists(
    st.lists(COORDINATES.map(lambda x: round(x, 3)), min_size=4, max_size=4), max_size=4
)
SIDES = st.integers(1, 40)


def both(name, *arguments):
    ours, theirs = (getattr(module, name)(*arguments) for module in (mask, official))
    assert_same(ours, theirs)
    return ours


@given(STACKS, st.booleans())
def test_functions_of_masks(stack, as_text):
    stack = np.asfortranarray(stack)
    rles = both("encode", stack)
    both("encode", stack[:, :, 0].astype(bool))
    if as_text:
        rles = [rle | {"counts": rle["counts"].decode()} for rle in rles]
    for given_rles in (rles, rles[0]):
        assert both("decode", given_rles).flags.f_contiguous
        both("area", given_rles)
        both("toBbox", given_rles)
    both("merge", rles)
    both("merge", rles, True)
    both("iou", rles, rles[::2], [index % 2 for index in range(len(rles[::2]))])
    both("iou", [], rles, [0] * len(rles))


@given(BOXES, BOXES, SIDES, SIDES)
def test_functions_of_boxes(found, truths, height, width):
    crowd = [index % 2 for index in range(len(truths))]
    both("iou", found, truths, crowd)
    arrays = [np.array(boxes, float).reshape(-1, 4) for boxes in (found, truths)]
    both("iou", *arrays, crowd)
    both("frPyObjects", arrays[0], height, width)


@given(
    st.lists(st.lists(COORDINATES, min_size=5, max_size=15), min_size=1, max_size=3), SIDES, SIDES
)
def test_polygons(parts, height, width):
    both("frPyObjects", [*parts, [], [1, 1]], height, width)


@given(st.lists(st.integers(0, 50), min_size=1).filter(any))
def test_uncompressed_runs(counts):
    rle = {"size": [sum(counts), 1], "counts": counts}
    both("frPyObjects", [rle, rle], 1, 1)
    compressed = both("frPyObjects", rle, 1, 1)
    both("decode", compressed)
    both("toBbox", compressed)
    both("merge", [compressed])


def test_empty_lists_and_unequal_sizes():
    small, large = (mask.encode(np.ones((side, side), np.uint8)) for side in (2, 3))
    for name in ("area", "toBbox", "merge"):
        both(name, [])
    both("merge", [small, large])
    with pytest.warns(InputWarning, match="different sizes"):
        both("iou", [small, large], [large], [0])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("encode", [np.ones((2, 2), int, order="F")]),
        ("decode", [{"size": [1, 1], "counts": b"55"}]),
        ("area", [{"size": [3, 3], "counts": [9]}]),
        ("area", [[[1, 2, 3, 4, 5, 6]]]),
        ("frPyObjects", [[[0, 0, 2, 2]], 4, 4]),
        ("frPyObjects", [[], 4, 4]),
        ("frPyObjects", [[[1, 1]], 4, 4]),
        ("iou", [[[0, 0, 1, 1]], [[0, 0, 1, 1]], []]),
        ("iou", [[[0, 0, 1]], [[0, 0, 1, 1]], [0]]),
    ],
)
def test_exception_types(name, arguments):
    with pytest.raises(Exception, match=r".") as theirs:
        getattr(official, name)(*arguments)
    with pytest.raises(theirs.type):
        getattr(mask, name)(*arguments)


def test_one_mask_of_many_runs_or_a_damaged_one():
    rle = mask.encode(np.random.default_rng(0).integers(2, size=(90, 90), dtype=np.uint8))
    for name in ("area", "toBbox"):
        both(name, rle)
        with pytest.raises(ValueError, match="Mask 0"):
            getattr(mask, name)({"size": [3, 3], "counts": "55"})


ODD = [
    None,
    0,
    -1,
    2**40,
    2**70,
    1.5,
    3.0,
    True,
    np.int64(3),
    np.nan,
    "",
    "3",
    "é",
    b"",
    b"9",
    [],
    {},
]
ODD += [[3, 3], (3, 3), [3], [3, 3, 3], np.array([3, 3]), b"0" * 20_000 + b"9", bytearray(b"9")]


def outcome(name, *arguments):
    try:
        return getattr(mask, name)(*arguments)
    except Exception as error:
        return type(error).__name__


def test_the_quick_routes_answer_odd_arguments_as_the_general_ones(monkeypatch):
    rng, calls = np.random.default_rng(0), []

    def odd(value):
        return ODD[rng.integers(len(ODD))] if rng.random() < 0.15 else value

    def some_rle():
        text = bytearray(official.encode(rng.integers(2, size=(3, 3), dtype="u1").T)["counts"])
        text[rng.integers(len(text))] ^= rng.integers(256) if rng.random() < 0.2 else 0
        return {"size": odd([odd(3), odd(3)]), "counts": odd(bytes(text))}

    for _ in range(400):
        rles = [some_rle() for _ in range(rng.integers(1, 3))]
        polygon = [odd(1), *rng.uniform(-3, 9, rng.integers(4, 9)).tolist()]
        calls += [(name, one) for name in ("area", "toBbox", "decode") for one in (rles, rles[0])]
        calls += [("merge", rles, rng.integers(2)), ("frPyObjects", [polygon], odd(5), odd(6))]
    quick = [outcome(*call) for call in calls]
    for route in ("measured", "merged", "rasterized"):
        monkeypatch.setattr(one_mask, route, lambda *_: None)
    for call, found in zip(calls, quick, strict=True):
        assert_same(found, outcome(*call))
