"""The saved form of a result: small, whole or refused, and never a pickle."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest

import cveval
from cveval.results.packing import pack_value, unpack_value
from cveval.results.saved import from_bytes, to_bytes

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")


@pytest.fixture(scope="module")
def result(datasets):
    return cveval.evaluate_detections(datasets / "coco/gt.json", datasets / "coco/pred.json")


def rewritten(data, change):
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(out := io.BytesIO(), **arrays)
    return out.getvalue()


def test_every_value_keeps_its_bits():
    rng = np.random.default_rng(0)
    floats = [rng.random(9000), rng.random(9000).round(2), rng.random(9000).astype("f4") * 1.0]
    floats += [np.tile([0.0, -0.0, 1.5], 3000), np.tile([np.nan, np.inf, 3e9, 1e300], 3000)]
    whole = [np.arange(9000) * step for step in (0, 1, -1, 2**20, 2**40)]
    arrays = [*(a.astype("f8") for a in floats), *whole, np.uint64([2**64 - 1]), np.eye(3) > 0]
    plain = {1: (np.inf, None), "a": [{"b": [1.5, "\ud800"]}, frozenset({2}), range(3), 2**80]}
    back, same = from_bytes(to_bytes((arrays, plain)))
    assert same == plain
    for one, other in zip(arrays, back, strict=True):
        assert (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())


def test_the_error_analysis_and_the_report_need_no_input(result, tmp_path):
    result.save(tmp_path / "a.npz")
    loaded = cveval.load_result(tmp_path / "a.npz")
    assert cveval.explain(loaded).to_dict() == cveval.explain(result).to_dict()
    for name, one in ("a", result), ("b", loaded):
        cveval.write_report(one, tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_pickle_is_the_saved_form(result):
    data = to_bytes(result)
    assert data in pickle.dumps(result) and data == to_bytes(result)
    members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    assert {member.compress_type for member in members} == {zipfile.ZIP_DEFLATED}


def test_damage_gives_an_error_or_the_same_result(result):
    data, rng, refused = to_bytes(result), np.random.default_rng(0), 0
    for at in [*rng.integers(0, len(data), 100), *range(len(data) - 200, len(data), 3)]:
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]:
            try:
                assert from_bytes(damaged, "a.npz").summary == result.summary
            except cveval.InputError as error:
                refused += str(error).startswith("a.npz: ")
    assert refused > 250


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda header, _: header.update(format=2), "version 2.*Upgrade"),
        (lambda header, _: header.update(kind="MaskEvaluator"), "state of a MaskEvaluator"),
        (lambda _, arrays: arrays.pop("small_int32"), "damaged"),
        (lambda _, arrays: arrays["small_int32"].fill(99), "checksum"),
        (lambda header, _: header["records"][0].__setitem__(0, "os:system"), "damaged"),
        (lambda header, _: header["records"][0].__setitem__(0, "zipfile:ZipFile"), "damaged"),
    ],
)
def test_what_is_refused(result, change, words):
    with pytest.raises(cveval.InputError, match=words):
        from_bytes(rewritten(to_bytes(result), change))


def test_other_files_are_named(datasets, tmp_path):
    np.savez(tmp_path / "a.npz", a=[1])
    for path in tmp_path / "a.npz", datasets / "coco/gt.json", datasets / "regression/depth.npy":
        with pytest.raises(cveval.InputError, match="no result"):
            cveval.load_result(path)


def test_a_record_is_stored_once(result):
    first, second = unpack_value(pack_value([result, result]))
    assert first is second


def test_json_gives_its_metrics(cli, datasets, tmp_path):
    files = datasets / "coco/gt.json", datasets / "coco/pred.json"
    flags = "--by", "width", "--interval", "--resamples", 40, "--json", tmp_path / "a.json"
    shown = cli("detect", *files, *flags, "--per-class")
    assert cli("show", tmp_path / "a.json", "--per-class").out == shown.out != ""
    loaded = cveval.load_result(tmp_path / "a.json")
    assert loaded.to_dict() == json.loads((tmp_path / "a.json").read_text())
    assert loaded.metrics["AP"] == ("higher", (0, 1), "")
    assert cli("show", tmp_path / "a.json", "--fail-under", "AP=0.9").status == 1
    assert "--save" in cli("compare", tmp_path / "a.json", tmp_path / "a.json").err


def test_the_json_of_every_release_opens(datasets, tmp_path):
    paths = sorted(datasets.parent.glob("tests/stored/results/*.json"))
    for path in paths:
        loaded, stored = cveval.load_result(path), json.loads(path.read_text())
        assert {key: loaded.to_dict()[key] for key in stored} == stored
        assert loaded.headline in str(loaded) and loaded.to_markdown()
    assert len(paths) > 10
