"""The scanner of records against the `json` module, which is its twin."""

import json

import numpy as np
import pytest

from cveval.detection3d.nuscenes import records
from cveval.detection3d.nuscenes.records import Field
from cveval.errors import InputError
from cveval.kernels.json_tables import FLAG, NUMBER, TEXTS

FIELDS = [
    Field("token"),
    Field("at", 2),
    Field("tags", TEXTS),
    Field("on", FLAG),
    Field("n", NUMBER, -1),
]
NUMBERS = [0, -0.0, 7, -1e-7, 0.1 + 0.2, -1234.5678901234567, 1533151604047839, 1e22, float("nan")]


def some_records(rng, count):
    rows = []
    for _ in range(count):
        row = {
            "token": "t" * int(rng.choice([0, 1, 7, 8, 9, 32, 63])),
            "at": [NUMBERS[at] for at in rng.integers(len(NUMBERS), size=2)],
            "tags": ["a", "bc"][: rng.integers(3)],
            "on": bool(rng.integers(2)),
            "other": [None, "}", '\\"', "é", {"token": [1]}, "x" * 150][rng.integers(6)],
        } | ({"n": 3} if rng.integers(2) else {})
        rows.append({key: row[key] for key in rng.permutation([*row]).tolist()})
    return rows


def outcome(read, path):
    try:
        found = read(str(path))
    except InputError as error:
        return str(error)
    if isinstance(found, dict):
        return {key: column.tobytes() for key, column in found.items()}
    columns = [column.tobytes() for column in found.columns.values()]
    return found.names, found.offsets.tolist(), found.meta, columns


def by_json(read, path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_scan", lambda *_: None)
        return outcome(read, path)


def table(path, wanted=None):
    return records.read_table(path, FIELDS, 2, wanted)


def groups(path):
    return records.read_groups(path, FIELDS, 1)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(records, "_PIECE_BYTES", 300)


@pytest.mark.parametrize("form", [{}, {"indent": 0}, {"indent": 4}, {"separators": (",", ":")}])
@pytest.mark.parametrize("count", [0, 1, 40])
def test_what_json_writes_is_scanned(tmp_path, monkeypatch, form, count):
    rng, path = np.random.default_rng(count), tmp_path / "a.json"
    results = {f"s{at}": some_records(rng, rng.integers(4)) for at in range(count + 1)}
    for read, document in [
        (table, some_records(rng, count)),
        (lambda path: table(path, records.hashes(["", "t" * 8])), some_records(rng, count)),
        (groups, {"meta": {"a": True}, "results": results}),
        (groups, {"results": results, "meta": {"a": True}}),
    ]:
        path.write_text(json.dumps(document, **form))
        wanted = by_json(read, path)
        with monkeypatch.context() as patch:
            patch.delattr(records, "load_json")
            assert outcome(read, path) == wanted and not isinstance(wanted, str)


def test_a_cut_within_a_text_or_an_inner_list_is_noticed(tmp_path):
    rows = some_records(np.random.default_rng(0), 9)
    for other in "}, {" * 200, [rows[0]] * 9:
        (tmp_path / "a.json").write_text(json.dumps([row | {"other": other} for row in rows]))
        assert len(table(str(tmp_path / "a.json"))["token"]) == 9


def test_damaged_text_gives_what_json_gives(tmp_path):
    rng, path = np.random.default_rng(1), tmp_path / "a.json"
    rows = some_records(rng, 4)
    for read, document in (table, rows), (groups, {"results": {"a": rows, "b": [], "c": rows}}):
        text = json.dumps(document)
        for at in rng.integers(len(text), size=250).tolist():
            new = rng.choice([*'{}[],:"\\-0.eN ', ""])
            path.write_text(text[:at] + new + text[at + rng.choice([0, 1, 1, 9999]) :])
            assert outcome(read, path) == by_json(read, path)
