"""The fast readers of KITTI's rows and of Scalabel's JSON, against the general ones."""

import json
from pathlib import Path

import numpy as np

from cveval import InputError
from cveval.tracking.mot import kitti, reader, scalabel
from cveval.tracking.mot.rows import ROW_COLUMNS, checked_rows
from tests.fuzz import JSON_PIECES, TEXT_PIECES, damage
from tests.fuzz.mot_rows import padded

SAMPLE = Path(__file__).parents[2] / "datasets" / "road_tracks"
LINES = (SAMPLE / "kitti/label_02/0000.txt").read_bytes().splitlines(keepends=True)
FRAMES = json.loads((SAMPLE / "bdd100k/gt/day.json").read_text())
KEYS = b'"id":7, "box2d":null, "ignored":true, "index":3, "labels":[], "x1":-1, "\\u0069d":2,'


def trial(rng):
    start, count = rng.integers(10), rng.integers(1, 4)
    if rng.random() < 0.3:
        content = damage(rng, b"".join(LINES[start : start + count]), TEXT_PIECES)
        shows, scan, parse = kitti.shows_rows, kitti.scan_text, reader.parse_text
    else:
        frames = [
            one | {"labels": one["labels"][-rng.integers(3) :]} for one in FRAMES[start:][:count]
        ]
        whole = frames if rng.random() < 0.8 else {"config": {"id": [1]}, "frames": frames}
        text = json.dumps(whole, indent=[None, 1][rng.integers(2)])
        content = damage(rng, text.encode(), [*JSON_PIECES, *KEYS.split() * 4])
        shows, scan, parse = scalabel.shows_frames, scalabel.scan_text, scalabel.parse_text
    if not shows(content):
        return False
    fast, general = (_read(*route) for route in ((scan, padded(content)), (parse, content)))
    # In a file of a line or two, the general route takes a stray mark for the delimiter.
    if fast is None or (general is None and scan is kitti.scan_text):
        return False
    for field in (*ROW_COLUMNS, "videos"):
        assert np.array_equal(getattr(fast, field), getattr(general, field)), (field, content)
    assert repr(fast.listed) == repr(general.listed), content
    return True


def _read(route, given):
    try:
        raw = route(given, "file", True)
        if raw is not None:
            checked_rows(raw, True)
    except InputError:
        return None
    if raw is not None and raw.label_names is not None:
        return raw._replace(labels=np.array(raw.label_names, object)[raw.labels])
    return raw
