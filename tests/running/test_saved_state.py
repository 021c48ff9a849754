import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from cveval import DetectionEvaluator, InputError, MaskEvaluator
from cveval.results.state import VERSION
from tests.coco_sets import score
from tests.stored.write import SAMPLES, SEED
from tests.streams import assert_same, feed, quietly, stream_set

STORED = Path(__file__).parent.parent / "stored"
FILES = sorted(STORED.glob("*.npz"))


def load(path, name=None):
    is_masks = (name or path.name).startswith("masks")
    return (MaskEvaluator if is_masks else DetectionEvaluator).load(path)


def contents(path):
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def rewritten(path, header, arrays):
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return path


def test_this_version_has_its_samples():
    assert {f"{name}-v{VERSION}.npz" for name in SAMPLES} <= {path.name for path in FILES}


@pytest.mark.parametrize("path", FILES + sorted(STORED.glob("*.pickle")), ids=lambda p: p.name)
def test_stored_samples_open_whole(path, tmp_path):
    evaluator = load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())
    result, expected = quietly(evaluator.compute), json.loads(path.with_suffix(".json").read_text())
    plain = result.to_dict()
    if path.name == "detection-lvis-masks-v1.npz":
        # Its figures are from a release that ignored LVIS's crowds, and its unseen image has one.
        header, arrays = contents(path)
        arrays["truth_flagged"] = arrays["truth_flagged"] | arrays["truth_crowd"]
        as_then = load(rewritten(tmp_path / "then.npz", header, arrays))
        plain = quietly(as_then.compute).to_dict()
    assert plain["summary"].items() >= expected["summary"].items()
    for name, row in expected["per_class"].items():
        assert plain["per_class"][name].items() >= row.items()
    # Its settings and ground truth are those of an evaluator that is built today.
    today = SAMPLES[path.stem.rpartition("-")[0]]()
    today.reset()
    # A stored ground truth has only the warnings of the release that read it.
    newer = "width or height of 0"
    assert_same(quietly(today.merge(evaluator).compute), result, apart_from=newer)
    if path.stem.endswith(f"-v{VERSION}"):
        evaluator.save(tmp_path / "again")
        np.testing.assert_equal(contents(tmp_path / "again"), contents(path.with_suffix(".npz")))


def test_a_stored_evaluator_goes_on_where_it_stopped():
    dataset, results, images = stream_set(SEED, "keypoints")
    evaluator = feed(load(STORED / "detection-keypoints-v1.npz"), images[-1:], with_gt=False)
    assert_same(quietly(evaluator.compute), score(dataset, results, iou_type="keypoints"))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    MaskEvaluator(num_classes=3).save(path := tmp_path / "state.npz")
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        MaskEvaluator(num_classes=4).save(path)
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["state.npz"]


def test_files_that_are_something_else(tmp_path):
    source, path = STORED / "detection-boxes-v1.npz", tmp_path / "state.npz"
    header, arrays = contents(source)
    with pytest.raises(InputError, match="No such file"):
        DetectionEvaluator.load(path)
    with pytest.raises(InputError, match="not a MaskEvaluator"):
        MaskEvaluator.load(source)
    with pytest.raises(InputError, match="not saved state"):
        DetectionEvaluator.load(source.with_suffix(".pickle"))
    with pytest.raises(InputError, match="Upgrade cveval"):
        DetectionEvaluator.load(rewritten(path, header | {"format": VERSION + 1}, arrays))
    with pytest.raises(InputError, match="damaged"):
        DetectionEvaluator.load(rewritten(path, header, arrays | {"pred_score": np.array([{}])}))


def test_cut_or_flipped_bytes_are_noticed_or_harmless(tmp_path):
    source, path = STORED / "detection-boxes-v1.npz", tmp_path / "state.npz"
    data, expected = source.read_bytes(), quietly(load(source).compute)
    for at in range(0, len(data), 41):
        path.write_bytes(data[:at])
        with pytest.raises(InputError, match=r"state\.npz"):
            DetectionEvaluator.load(path)
        stream = io.BytesIO(data)
        stream.getbuffer()[at] ^= 0x11
        path.write_bytes(stream.getvalue())
        try:
            evaluator = DetectionEvaluator.load(path)
        except InputError:
            continue
        assert_same(quietly(evaluator.compute), expected)


@pytest.mark.parametrize("name", ["detection-lvis-masks", "masks-contours", "masks-instances"])
def test_arrays_that_do_not_fit_together_are_refused(name, tmp_path):
    header, arrays = contents(STORED / f"{name}-v1.npz")
    indices = ("_class", "_count", "_length", "_image", "_kind", "_numbers")
    for key, array in arrays.items():
        changes = [array[:-1], array.astype(np.complex64)]
        for changed in changes + ([array + 10**6] if key.endswith(indices) else []):
            path = rewritten(tmp_path / "state.npz", header, arrays | {key: changed})
            with pytest.raises(InputError, match="damaged"):
                load(path, name)
