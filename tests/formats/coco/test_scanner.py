"""The scanner against the `json` module: the same columns, or it declines."""

import itertools
import json
import math
import pickle
import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cveval.formats.coco.reader import read_coco_gt
from cveval.formats.coco.records import GT_FIELDS, PRED_FIELDS
from cveval.formats.coco.scanner import scan
from cveval.formats.coco.shapes import SHAPES
from cveval.io.source import Source
from tests.coco_sets import random_set
from tests.fuzz import coco_json

FINITE = st.floats(-1e300, 1e300).filter(lambda value: value == 0 or abs(value) > 1e-290)
NUMBERS = FINITE | st.integers(-(10**17), 10**17) | st.floats(0, 2048, width=32)
ANYTHING = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)
RECORDS = st.fixed_dictionaries(
    {"image_id": st.integers(-(2**52), 10**17), "category_id": st.sampled_from([0, 7, 7.0, 1e3])},
    optional={
        "bbox": st.lists(NUMBERS, min_size=4, max_size=4),
        "score": NUMBERS,
        "area": NUMBERS,
        "iscrowd": st.sampled_from([0, 1, True, False]),
        "segmentation": ANYTHING,
        "attributes": ANYTHING,
        "größe": st.lists(NUMBERS, max_size=40),
    },
).flatmap(lambda record: st.permutations(list(record.items())).map(dict))
LAYOUTS = st.sampled_from([{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": "\t\r"}])


@settings(max_examples=150)
@given(st.lists(RECORDS, min_size=1, max_size=8), LAYOUTS, st.sampled_from([64, 300, 1 << 20]))
def test_sound_json_is_scanned_to_the_same_columns(records, layout, block_size):
    dataset = {"info": {"year": 1}, "annotations": records, "images": [{"id": 1}, {"id": 2}]}
    for document, fields in ((records, PRED_FIELDS), (dataset, GT_FIELDS)):
        text = json.dumps(document, ensure_ascii=False, **layout).encode()
        assert coco_json.routes_agree(text, fields, (), block_size)


def test_records_that_change_their_layout_are_scanned_to_the_same_columns():
    """The scanner expects the text of the record before, however long that is."""
    rng = np.random.default_rng(1)
    members = [("image_id", 1), ("category_id", 2), ("score", 0.5), ("bbox", [1, 2, 3, 4.5])]
    members += [(key, [key]) for key in ("score_2", "image", "x" * 70, *"abcdefghijklmn")]
    texts = []
    for _ in range(100):
        record = dict(members[at] for at in rng.permutation(21)[: rng.integers(1, 22)])
        gaps = rng.choice([",", ", ", ",  ", " ,"]), rng.choice([":", ": ", ":  ", ":" + " " * 80])
        texts += [json.dumps(record, separators=gaps)] * rng.integers(1, 4)
    for block_size in (2000, 1 << 20):
        assert coco_json.routes_agree(f"[{','.join(texts)}]".encode(), PRED_FIELDS, (), block_size)


def test_damaged_json_is_declined_or_read_as_json_reads_it():
    rng = np.random.default_rng(0)
    accepted = sum(coco_json.trial(rng) for _ in range(4000))
    assert 400 < accepted < 3600


def test_damaged_images_are_left_to_json_or_read_as_it_reads_them():
    rng = np.random.default_rng(0)
    assert 40 < sum(coco_json.images_trial(rng) for _ in range(600)) < 560


def scanned_scores(numbers):
    text = ",".join(f'{{"image_id":1,"category_id":1,"score":{number}}}' for number in numbers)
    records = scan(Source.of("test", f"[{text}]".encode()), PRED_FIELDS, (), 2)
    return records and records.columns["score"]


def scanned_lists(key, lists, comma=", "):
    """Boxes and keypoints are read several numbers at a time."""
    start = f'{{"image_id":1,"category_id":1,"{key}":'
    text = ",".join(f"{start}[{comma.join(numbers)}]}}" for numbers in lists)
    records = scan(Source.of("test", f"[{text}]".encode()), PRED_FIELDS, SHAPES, 2)
    return records and records.columns["bbox" if key == "bbox" else "keypoint_numbers"].ravel()


def assert_lists_are_read_as_float_reads_them(numbers, commas=(", ", ",", ",\n  ", " , ")):
    numbers = numbers[: len(numbers) // 4 * 4]
    expected = np.array([float(number) for number in numbers]).view(np.int64)
    for key, size in ("bbox", 4), ("keypoints", 2), ("keypoints", 51), ("keypoints", 131):
        lists = [numbers[at : at + size] for at in range(0, len(numbers), size)]
        for comma in commas:
            np.testing.assert_array_equal(scanned_lists(key, lists, comma).view(np.int64), expected)


def test_doubles_are_those_of_float():
    rng = np.random.default_rng(1)
    doubles = [struct.unpack("d", rng.bytes(8))[0] for _ in range(30_000)]
    numbers = [repr(value) for value in doubles if 1e-290 < abs(value) < 1e307]
    numbers += map(repr, (rng.random(30_000) ** 4 * 700).astype(np.float32).tolist())
    numbers += [f"{value:.{rng.integers(19)}f}" for value in rng.random(30_000) * 9]
    numbers += [f"{value:.25E}" for value in (0.1, 1 / 3, 123456.789, 2.5e-40)]
    # Exactly halfway between two doubles, where the even one must win.
    numbers += [str(2**53 + odd) for odd in range(1, 99, 2)] + [f"{2**52 + i}.5" for i in range(99)]
    numbers += ["0", "-0.0", "0e5", "1E+2", "9999999999999999999", "0.9999999999999999999"]
    expected = np.array([float(number) for number in numbers])
    np.testing.assert_array_equal(scanned_scores(numbers).view(np.int64), expected.view(np.int64))
    assert_lists_are_read_as_float_reads_them(numbers[::3])


def test_neighbours_in_a_list_may_have_any_lengths():
    """One load of 64 bytes shows where two numbers end."""
    forms = ["7", "1234567", "12345678"]
    forms += [f"{whole}.{'5'.ljust(size, '0')}" for whole in forms for size in range(1, 28)]
    numbers = [one for a in forms for b in forms for one in (a, b)]
    assert_lists_are_read_as_float_reads_them(numbers)
    indents = [",\n" + " " * size for size in (0, 12, 31, 55, 63, 64, 70)]
    assert_lists_are_read_as_float_reads_them(numbers, [*indents, ",\r\n\t"])


def test_numbers_beside_a_halfway_point_are_rounded_to_the_right_side():
    """Each is within a unit of its last digit from the middle of two doubles."""
    rng, numbers = np.random.default_rng(2), []
    for value in (10 ** rng.uniform(-9, 8, 4000)).tolist():
        middle = (Fraction(value) + Fraction(math.nextafter(value, math.inf))) / 2
        places = int(rng.integers(1, 27))
        for digits in (math.floor(middle * 10**places), math.ceil(middle * 10**places)):
            whole, part = divmod(digits, 10**places)
            numbers.append(f"{rng.choice(['', '-'])}{whole}.{part:0{places}}")
    # Past 19 digits, the slow route of the scanner leaves the closest calls to `json`.
    scanned = {number: scanned_scores([number]) for number in numbers}
    read = {number: found[0] for number, found in scanned.items() if found is not None}
    assert all(number in read for number in numbers if len(number.lstrip("-0.")) <= 19)
    assert [value.hex() for value in read.values()] == [float(number).hex() for number in read]
    assert_lists_are_read_as_float_reads_them(list(read))
    assert_lists_are_read_as_float_reads_them([number for number in read if number[0] != "-"])
    for number in sorted(scanned.keys() - read.keys())[:50]:
        for key in ("bbox", "keypoints"):
            assert scanned_lists(key, [["1.5", number, "1.5", "1.5"]]) is None


@pytest.mark.parametrize("count", [0, 1, 100, 300])
def test_a_record_with_more_members_than_a_template_holds_is_left_to_json(count):
    record = {"image_id": 1, "category_id": 1} | {f"key{at}": at for at in range(count)}
    text = json.dumps([record] * 3).encode()
    assert coco_json.routes_agree(text, PRED_FIELDS, (), 1 << 20) == (count < 256)


def test_lists_of_numbers_survive_a_change_of_template():
    """A record can stop fitting the template after its list has been read."""
    records = []
    for at in range(40):
        records.append({"image_id": 1, "keypoints": [at, -0.5, 1e-7] * (at % 5), "category_id": 1})
        records[-1].update({"x": 1} if at % 3 else {})
        if at % 7 == 0:
            del records[-1]["keypoints"]
    for block_size in (300, 1 << 20):
        assert coco_json.routes_agree(json.dumps(records).encode(), PRED_FIELDS, SHAPES, block_size)


@pytest.mark.parametrize(
    "number",
    ["01", "1.", ".5", "-", "+1", "1e", "1e+", "1.5.2", "0x1", "NaN", "1e999", "1 2", "-01"],
)
def test_what_is_no_finite_json_number_is_declined(number):
    assert scanned_scores([number]) is None
    for key, place in itertools.product(("bbox", "keypoints"), range(4)):
        damaged = ["1.5"] * place + [number] + ["1.5"] * (3 - place)
        assert scanned_lists(key, [["1.5"] * 4, damaged]) is None


@pytest.mark.parametrize("size", [0, 1, 3, 5, 8])
def test_a_box_of_other_than_four_numbers_is_declined(size):
    assert scanned_lists("bbox", [["1.5"] * size]) is None
    assert scanned_lists("bbox", [["1.5"] * 4, ["1.5"] * size]) is None


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("layout", coco_json.LAYOUTS)
def test_usual_layouts_stay_on_the_fast_path(layout, iou_type):
    dataset, results = random_set(3, iou_type)
    lines = "\r\n".join(map(json.dumps, results)) + "\r\n"
    texts = [json.dumps(dataset, **layout), json.dumps(results, **layout), lines, "\ufeff" + lines]
    for text, fields in zip(texts, [GT_FIELDS, *[PRED_FIELDS] * 3], strict=True):
        assert coco_json.routes_agree(text.encode(), fields, SHAPES, 2000)


@pytest.mark.parametrize(
    "text",
    [
        '{"info": {"annotations": [%s]}, "annotations": [%s, %s]}',
        '{"x\\"annotations": [%s], "annotations": [%s, %s]}',
        '{"annotations": [%s, %s], "annotations": [%s]}',
        '[%s, %s, {"image_id": 1, "category_id": 1, "sc\\u006fre": 1, "x": %s}]',
        "[%s, %s] [%s]",
        "[%s, %s, %s,]",
    ],
)
def test_look_alikes_are_not_mistaken_for_the_annotations(text):
    filled = text % (('{"image_id": 1, "category_id": 2, "score": 0.5}',) * 3)
    assert not coco_json.routes_agree(filled.encode(), PRED_FIELDS, (), 1 << 20)


def many_images(**changes):
    """Enough to be scanned, in no order, and as unlike as exports make them."""
    images = [
        {"id": 7 * at % 500, "file_name": f"é/{at}, ].jpg", "width": 640, "height": 480.0 + at}
        for at in range(500)
    ]
    images[3] = {"coco_url": "a/b.jpg", "id": images[3]["id"], "width": -1, "tags": [1, [2]]}
    images[200] |= changes
    return images


@pytest.mark.parametrize("layout", coco_json.LAYOUTS)
@pytest.mark.parametrize("images_last", [False, True])
@pytest.mark.parametrize(
    ("changes", "is_scanned"),
    [
        ({}, True),
        ({"id": 900.0, "file_name": 12}, True),
        ({"id": 0}, False),
        ({"id": "a"}, False),
        ({"width": None}, False),
        ({"height": "480"}, False),
        ({"extra": {"id": 1}}, False),
        ({"file_name": "{.jpg"}, False),
    ],
)
def test_scanned_images_are_those_that_json_reads(
    tmp_path, layout, images_last, changes, is_scanned
):
    members = [("images", many_images(**changes)), ("categories", [{"id": 1}])]
    members.append(("annotations", [{"image_id": 7, "category_id": 1, "bbox": [1, 2, 3, 4]}]))
    dataset = dict(reversed(members) if images_last else members)
    (tmp_path / "gt.json").write_text(json.dumps(dataset, **layout))
    ours, theirs = read_coco_gt(tmp_path / "gt.json"), read_coco_gt(dataset)
    assert ("entries" not in vars(ours.images)) == is_scanned
    assert (ours.image.tolist(), len(ours.warnings)) == (
        theirs.image.tolist(),
        len(theirs.warnings),
    )
    some = np.array([499 - (changes.get("id") == 0), 0, 21])
    pairs = [(ours.images.take(some), theirs.images.take(some))]
    pairs += [
        (pickle.loads(pickle.dumps(ours.images)), theirs.images),
        (ours.images, theirs.images),
    ]
    for found, expected in pairs:
        assert (found.ids, found.names) == (expected.ids, expected.names)
        assert (found.entries, found.sizes.tolist()) == (expected.entries, expected.sizes.tolist())


@pytest.mark.parametrize(
    "text",
    [
        '{"info": {"images": %s}, "images": [{"id": 7}], %s}',
        '{"x\\"images": %s, "images": [{"id": 7}], %s}',
        '{"images": %s, "images": [{"id": 7}], %s}',
        '{"images": %s, %s, "images": [{"id": 7}]}',
    ],
)
def test_look_alikes_are_not_mistaken_for_the_images(tmp_path, text):
    box = {"image_id": 7, "category_id": 1, "bbox": [1, 2, 3, 4]}
    rest = json.dumps({"categories": [{"id": 1}], "annotations": [box]})[1:-1]
    (tmp_path / "gt.json").write_text(text % (json.dumps(many_images()), rest))
    assert read_coco_gt(tmp_path / "gt.json").images.ids == [7]


def test_a_dataset_is_scanned_wherever_its_first_read_ends():
    """In one of these, the first 64 KiB end with a brace, as a line of JSON Lines would."""
    box = {"image_id": 7, "category_id": 1, "bbox": [1, 2, 3, 4]}
    for padding in range(14):
        dataset = {"info": "x" * padding, "images": [{"id": 1000 + at} for at in range(5000)]}
        text = json.dumps(dataset | {"annotations": [box]}).encode()
        assert coco_json.routes_agree(text, GT_FIELDS, (), 1 << 20)


def test_records_may_be_far_shorter_than_the_first():
    record = {"image_id": 1, "category_id": 1}
    text = json.dumps([record | {"note": "x" * 20_000}] + [record] * 3000).encode()
    for block_size in (30_000, 1 << 20):
        assert coco_json.routes_agree(text, PRED_FIELDS, (), block_size)
