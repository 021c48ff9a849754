"""The COCO scanner against the `json` module."""

import json
from functools import cache

import numpy as np

from cveval.formats.coco.general import convert, load_document
from cveval.formats.coco.records import (
    GT_FIELDS,
    IMAGE_FIELDS,
    NAME_KEYS,
    PRED_FIELDS,
    ScannedImages,
)
from cveval.formats.coco.scanner import scan
from cveval.formats.coco.shapes import SHAPES
from cveval.formats.coco.stated_names import name_field
from cveval.io.source import Source
from cveval.kernels.json_records import PLACE
from tests.coco_sets import random_set
from tests.fuzz import damage

LAYOUTS = [{}, {"separators": (",", ":")}, {"indent": 1}]
PIECES = [bytes([byte]) for byte in b'0019..,, \n\t-+eE"\\[]{}:\0\x7f\xff\xc3']
PIECES += b'null true false NaN 1e400 1e-400 -0 [] {} "" \\u00e9 \\ud800 \\n \\\\ }, ],['.split()
PIECES += ["é€😀".encode(), b"\xed\xa0\x80", b"\xe0\x80\x80", b"9" * 25, b" " * 70, b"[" * 70]
PIECES += [b'"bbox":[1,2,3,4],', b'"score":1,', b'"size":[1,1],', b'"counts":[1],', b'"id":2.0,']


def routes_agree(text, fields, shapes, block_size, threads=2):
    """Whether the scanner accepted `text`. If it did, `json` must give the same columns."""
    source = Source.of("test", text)
    fast = scan(source, fields, shapes, threads, block_size)
    if fast is None:
        return False
    general = convert(load_document(source), "test", fields, shapes)
    assert repr(fast.header) == repr(general.header)
    assert fast.columns.keys() == general.columns.keys()
    for key, column in fast.columns.items():
        rows = general.has(key) if key in fields else slice(None)
        ours, theirs = column[rows], general.columns[key][rows]
        np.testing.assert_array_equal(ours, theirs, key)
        if column.dtype != object:
            np.testing.assert_array_equal(np.signbit(ours), np.signbit(theirs), key)
    return True


@cache
def _sample(seed):
    dataset, results = random_set(seed, ["bbox", "segm", "keypoints"][seed % 3])
    extra = {"note": 'é "}, {"\\', "parts": [{"image_id": 1}, {"image_id": [-1.5e-7, None]}]}
    names = [{"file_name": 'é\\".jpg', "category_name": "a"}, {"category_name": "a"}, {}]
    results = [row | names[at % 3] for at, row in enumerate(results[:4])]
    results = [results[0] | extra, *results[1:]]
    dataset = dataset | {"annotations": dataset["annotations"][:3]}
    texts = [("\n".join(map(json.dumps, results)), PRED_FIELDS)]
    for layout in LAYOUTS:
        texts.append((json.dumps(results, ensure_ascii=False, **layout), PRED_FIELDS))
        texts.append((json.dumps(dataset, **layout), GT_FIELDS))
    return [(text.encode(), fields) for text, fields in texts]


def trial(rng):
    text, fields = _sample(int(rng.integers(60)))[rng.integers(7)]
    wanted = SHAPES if rng.random() < 0.5 else ()
    if fields is PRED_FIELDS and rng.random() < 0.5:
        fields = fields | dict.fromkeys(NAME_KEYS, PLACE)
        wanted = (*wanted, *map(name_field, NAME_KEYS))
    block_size = int(rng.choice([100, 700, 1 << 20]))
    return routes_agree(damage(rng, text, PIECES), fields, wanted, block_size, threads=1)


@cache
def _dataset_of_many_images(seed):
    images = [{"id": 3 * at % 400, "file_name": f"{at}.jpg", "width": 9.5} for at in range(400)]
    return json.dumps({"images": images}, **LAYOUTS[seed])[:-1].encode()


def images_trial(rng):
    """Whether a damaged list of images was scanned. If it was, `json` must give the same."""
    head = damage(rng, _dataset_of_many_images(int(rng.integers(3))), PIECES)
    source = Source.of("test", head + b',"annotations":[{"image_id":3,"category_id":1}]}')
    records = scan(source, GT_FIELDS, (), 1, scans_images=True)
    scanned = records and records.header and records.header.get("images")
    if not isinstance(scanned, ScannedImages):
        return False
    expected = load_document(source)["images"]
    assert repr(scanned.entries(np.arange(len(expected)))) == repr(expected)
    general = convert(expected, "test", IMAGE_FIELDS, ())
    for key in IMAGE_FIELDS:
        np.testing.assert_array_equal(scanned.records.has(key), has := general.has(key))
        np.testing.assert_array_equal(scanned.records.columns[key][has], general.columns[key][has])
    return True
