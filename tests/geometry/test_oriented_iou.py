"""The kernels of oriented boxes, against shapely and their twins."""

import json

import numpy as np
import pytest
import shapely

from cveval import InputError, InputWarning, oriented_box_iou
from cveval.annotations.quads import from_angles
from cveval.geometry.base import full_matrix, one_cell
from cveval.geometry.candidates import candidates
from cveval.geometry.oriented import gaussian_similarity, quad_similarity
from cveval.kernels.quads import count_crossed
from tests.reference import oriented as reference


def rectangles(rng, count):
    five = np.c_[rng.uniform(0, 40, (count, 2)), rng.uniform(1, 50, (count, 2))]
    return np.c_[five, rng.uniform(-4, 4, count)]


def simple(quads):
    return quads[shapely.is_valid(shapely.polygons(quads))]


def shapes(kind, count):
    """Two sets of corners, in which equal positions make the pairs that `kind` names."""
    rng = np.random.default_rng(len(kind))
    a = rectangles(rng, count)
    b = a.copy()
    if kind == "concave":
        return (simple(rng.uniform(0, 50, (8 * count, 4, 2)))[:count] for _ in "ab")
    if kind == "on a grid":
        return (simple(rng.integers(0, 4, (8 * count, 4, 2)) * 1.0)[:count] for _ in "ab")
    if kind == "touching":
        b[:, :2] += a[:, 2:3] * np.c_[np.cos(a[:, 4]), np.sin(a[:, 4])]
    elif kind == "nested":
        b[:, 2:4] *= rng.choice([0.3, 0.5, 0.9], (count, 1))
    elif kind == "nearly parallel":
        b[:, 4] += 10.0 ** rng.uniform(-7, -2, count)
    elif kind == "flat":
        a[::2, 2], b[::3, 3], b[1::3, 3] = 0, 0, 1e-3
    elif kind == "far from the origin":
        a[:, :2] += 30_000
        b[:, :2] += 30_003
    return from_angles(a, "cw-radians"), from_angles(b, "cw-radians")[:, ::-1].copy()


KINDS = [
    "concave",
    "on a grid",
    "touching",
    "nested",
    "nearly parallel",
    "flat",
    "far from the origin",
]


@pytest.mark.parametrize("kind", KINDS)
def test_polygon_iou_is_shapelys(kind):
    a, b = shapes(kind, 120)
    first, second = (shapely.make_valid(shapely.polygons(quads)) for quads in (a, b))
    # On a fixed grid, since shapely's floating overlay can lose a polygon that shares an edge.
    grid = 1e-13 if kind == "touching" else None
    shared = shapely.area(shapely.intersection(first[:, None], second, grid_size=grid))
    union = shapely.area(first)[:, None] + shapely.area(second) - shared
    expected = np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)
    assert expected.max() > 0.1
    np.testing.assert_allclose(oriented_box_iou(a, b), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_polygon_iou_is_its_twins(kind):
    a, b = shapes(kind, 7)
    crowd = np.arange(7) % 3 == 0
    expected = reference.quad_overlaps(a, b, crowd)
    ours = full_matrix(quad_similarity(b, a, crowd), 7, 7)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_floor_loses_no_pair_that_reaches_it(kind):
    a, b = shapes(kind, 60)
    crowd = np.arange(60) % 5 == 0
    full, floored = (full_matrix(quad_similarity(b, a, crowd, low), 60, 60) for low in (0, 0.25))
    assert ((floored == full) | ((floored == 0) & (full < 0.25))).all()


def test_equal_boxes_never_overlap_by_more_than_one():
    a, _ = shapes("nested", 300)
    same = oriented_box_iou(a, np.roll(a, 1, axis=1)).diagonal()
    assert (same <= 1).all() and (same > 1 - 1e-12).all()


def test_the_stored_pairs(shared_data):
    for pair in json.loads((shared_data / "obb-synthetic/iou_pairs.json").read_text())["pairs"]:
        forms = [(pair["a_corners"], pair["b_corners"])]
        forms += [(pair["a"], pair["b"])] if pair.get("a") else []
        for a, b in forms:
            ours = oriented_box_iou([a], [b], angles="ccw-degrees")[0, 0]
            assert ours == pytest.approx(pair["shapely"], abs=1e-9), pair["case"]


@pytest.mark.parametrize(
    ("angles", "box"),
    [
        ("ccw-degrees", (40, 10, 30)),
        ("cw-degrees", (10, 40, 60)),
        ("cw-radians", (40, 10, -np.pi / 6)),
        ("ccw-radians", (40, 10, np.pi / 6)),
    ],
)
def test_each_convention_on_a_box_that_rises_to_the_right(angles, box):
    corners = [[30.18, 55.67, 64.82, 35.67, 69.82, 44.33, 35.18, 64.33]]
    assert oriented_box_iou([[50, 50, *box]], corners, angles=angles)[0, 0] > 0.999


def test_prob_iou_is_its_twins():
    rng = np.random.default_rng(0)
    a = from_angles(rectangles(rng, 12), "cw-radians") + rng.normal(0, 0.1, (12, 4, 2))
    b = np.vstack([a[:3], from_angles(rectangles(rng, 8), "cw-radians"), a[:1] + 5000])
    expected = [[reference.prob_iou(one, other) for other in b] for one in a]
    ours = full_matrix(gaussian_similarity(b, a), 12, 12)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("floor", [1e-9, 0.05, 0.5, 0.95])
@pytest.mark.parametrize("scale", [0.003, 0.3, 1, 2000, 1e12])
def test_prob_iou_reaches_its_floor_only_where_the_extents_touch(scale, floor):
    rng, rows = np.random.default_rng(0), np.arange(300)
    five = rectangles(rng, 600) * [3 * scale, 3 * scale, scale, scale, 1]
    five[::3, 4], five[::7, 3], five[::11, 2:4] = 0, 0.4, 0
    five[::5, 3] *= 1e-6
    # Equal shapes that are moved along an axis come closest to the bound.
    five[300:450, 1:] = five[:150, 1:]
    quads = from_angles(five, "cw-radians")
    similarity = gaussian_similarity(quads[:300], quads[300:], floor)
    pred, gt = similarity.extents(rows, rows)
    touch = ((pred[:, None, :2] <= gt[:, 2:]) & (gt[:, :2] <= pred[:, None, 2:])).all(axis=2)
    reached = full_matrix(similarity, 300, 300) >= floor
    assert reached.any() and touch[reached].all()


def test_a_crowded_image_has_few_pairs_under_prob_iou():
    quads = from_angles(
        rectangles(np.random.default_rng(0), 1500) * [50, 50, 1, 1, 1], "cw-radians"
    )
    similarity, compared = gaussian_similarity(quads, quads + 1, 0.5), []
    matrix, fill = full_matrix(similarity, 1500, 1500), similarity.fill
    similarity.fill = lambda cells, out: (compared.append(len(out)), fill(cells, out))
    parts = candidates(similarity, one_cell(1500, 1500), 0.5)
    found = [pair for part in parts for pair in zip(*map(list, part), strict=True)]
    assert found == [(*at, matrix[tuple(at)]) for at in np.argwhere(matrix >= 0.5).tolist()]
    assert sum(compared) < 5 * 1500


def test_crossed_sides_are_counted():
    quads = np.random.default_rng(0).integers(0, 6, (400, 4, 2)) * 1.0
    assert 0 < count_crossed(quads) == sum(map(reference.is_crossed, quads))


def test_corners_out_of_order_give_a_warning():
    with pytest.warns(InputWarning, match="b: 1 oriented boxes have sides that cross"):
        oriented_box_iou([[0, 0, 9, 0, 9, 5, 0, 5]], [[0, 0, 9, 0, 0, 5, 9, 5]])


def test_empty_sides():
    assert oriented_box_iou([], [[0, 0, 1, 0, 1, 1, 0, 1]]).shape == (0, 1)
    assert oriented_box_iou(np.zeros((2, 8)), np.zeros((0, 5))).shape == (2, 0)


@pytest.mark.parametrize(
    ("boxes", "options", "words"),
    [
        ([[5, 5, 4, 2, 30]], {}, "Set angles"),
        ([[5, 5, 4, 2, 30]], {"angles": "degrees"}, "ccw-degrees"),
        ([[5, 5, 4, 2]], {}, r"shape \(1, 4\)"),
        ([[np.nan] * 8], {}, "finite"),
        ([[1e300] * 8], {}, "at most 1e"),
    ],
)
def test_bad_boxes_are_refused(boxes, options, words):
    with pytest.raises(InputError, match=words):
        oriented_box_iou(boxes, boxes, **options)
