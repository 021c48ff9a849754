"""The masks, groups and attributes of CVAT and LabelMe."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from cveval import InputError
from cveval.annotations import rle
from cveval.formats.read import Reading, read_gt

WIDTH, HEIGHT = 12, 9
MASKS = Reading(column="masks")


def cvat(*shapes, size=f'width="{WIDTH}" height="{HEIGHT}"'):
    return f'<annotations><image name="a.jpg" {size}>{"".join(shapes)}</image></annotations>'


def labelme(*shapes):
    return json.dumps({"shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT})


def brush(bitmap, left, top, group=0):
    edges = np.flatnonzero(np.diff(bitmap.ravel(), prepend=False))
    runs = ", ".join(map(str, np.diff(edges, prepend=0, append=bitmap.size)))
    place = 'left="{}" top="{}" height="{}" width="{}"'.format(left, top, *bitmap.shape)
    return f'<mask label="k" rle="{runs}" {place} group_id="{group}"/>'


def mask_shape(bitmap, left, top, group=0):
    Image.fromarray(bitmap.astype(np.uint8)).save(stream := io.BytesIO(), "PNG")
    points = [[left, top], [left + bitmap.shape[1] - 1, top + bitmap.shape[0] - 1]]
    shape = {"label": "k", "shape_type": "mask", "points": points, "group_id": group or None}
    return shape | {"mask": base64.b64encode(stream.getvalue()).decode()}


def painted(*patches):
    canvas = np.zeros((HEIGHT + 40, WIDTH + 40), bool)
    for bitmap, left, top in patches:
        canvas[20 + top :, 20 + left :][: bitmap.shape[0], : bitmap.shape[1]] |= bitmap
    return canvas[20:-20, 20:-20]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("name", "page", "shape"), [("a.xml", cvat, brush), ("a.json", labelme, mask_shape)]
)
def test_bitmaps_land_on_their_pixels(name, page, shape, seed, write):
    rng = np.random.default_rng(seed)
    patches = [
        (
            rng.random(rng.integers(1, 13, 2)) < rng.choice([0.5, 1]),
            *rng.integers(-4, 8, 2).tolist(),
        )
        for _ in range(3)
    ]
    write({name: page(shape(*patches[0]), *(shape(*patch, 5) for patch in patches[1:]))})
    gt = read_gt(name, MASKS)
    assert np.array_equal(rle.decode(gt.masks, 0), painted(patches[0]))
    assert np.array_equal(rle.decode(gt.masks, 1), painted(*patches[1:]))
    bitmap, left, top = patches[0]
    assert read_gt(name, Reading()).boxes[0].tolist() == [left, top, *bitmap.shape[::-1]]


def test_a_group_unites_polygons_and_masks_and_takes_its_box(write):
    block = np.ones((2, 3), bool)
    polygon = '<polygon label="k" points="0,0;3,0;3,2;0,2" group_id="1"/>'
    box = '<box label="k" xtl="0" ytl="0" xbr="11" ybr="8" group_id="1"/>'
    write({"a.xml": cvat(polygon, brush(block, 6, 5, 1), box, polygon.replace('"k"', '"other"'))})
    gt = read_gt("a.xml", MASKS)
    assert np.array_equal(rle.decode(gt.masks, 0), painted((block, 0, 0), (block, 6, 5)))
    assert gt.corners.tolist() == [[0, 0, 11, 8], [0, 0, 3, 2]]


def test_attributes_are_the_users_own(write):
    def box(**attributes):
        inner = "".join(f'<attribute name="{k}">{v}</attribute>' for k, v in attributes.items())
        return f'<box label="k" xtl="0" ytl="0" xbr="5" ybr="5">{inner}</box>'

    write({"a.xml": cvat(box(confidence="high", difficult="a bit"), box(is_crowd="true"))})
    gt = read_gt("a.xml", Reading())
    assert (gt.flagged.tolist(), gt.crowd.tolist()) == ([False, False], [False, True])


def test_labelmes_ignore_is_no_class(write):
    shape = {"label": "k", "points": [[1, 2], [9, 2], [5, 8]]}
    write({"a.json": labelme(shape, shape | {"label": "__ignore__"})})
    assert read_gt("a.json", Reading()).classes.ids == ["k"]


ONE = np.ones((2, 2), bool)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", cvat(brush(ONE, 0, 0).replace("0, 4", "0, 5")), "shape 1: its rle"),
        ("a.xml", cvat(brush(ONE, 0, 0).replace('width="2"', 'width="1e12"')), "CVEVAL_MAX"),
        ("a.xml", cvat(brush(ONE, 0, 0), size=""), "size of its image.*--images"),
        ("a.json", labelme(mask_shape(ONE, 0, 0) | {"mask": None}), "PNG in base64"),
    ],
)
def test_broken_masks_are_refused(name, content, message, write):
    write({name: content})
    with pytest.raises(InputError, match=message):
        read_gt(name, MASKS)
