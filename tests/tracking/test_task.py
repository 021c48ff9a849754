"""Tracking through what all tasks share: slices, comparisons, workers and the evaluator."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import numpy as np
import pytest

import cveval
from cveval.base.options import TrackingProtocolName
from cveval.results.packing import pack_value, unpack_value
from cveval.tracking.protocols import PROTOCOLS
from cveval.tracking.task import TrackingTask
from tests.tracking.sets import random_sequence, write_tree

pytestmark = pytest.mark.filterwarnings("ignore::cveval.InputWarning")


def test_the_names_for_help_are_those_of_the_table():
    assert get_args(TrackingProtocolName) == tuple(PROTOCOLS)


def videos(by_class):
    """With classes, the first sequence alone would show mot17, and all together multiclass."""
    rng, gts, preds = np.random.default_rng(3), {}, {}
    for at in range(6):
        gt, pred = (side[:, : 8 if by_class else 6] for side in random_sequence(rng))
        if by_class:
            gt[:, 6], gt[:, 7] = 1, 1 + gt[:, 1] % 2 * (at % 3)
            pred[:, 7] = 1 + pred[:, 1] % 2 * (at % 3 or 1)
        gts[f"clip{at}"], preds[f"clip{at}"] = gt, pred
    return gts, preds


@pytest.mark.parametrize("by_class", [False, True])
def test_a_slice_has_the_values_of_its_sequences_alone(by_class):
    gt, pred = videos(by_class)
    whole = cveval.evaluate_tracking(gt, pred)
    groups = {name: at % 3 for at, name in enumerate(gt)}
    for one in cveval.slices(unpack_value(pack_value(whole)), groups).values():
        options = {"sequences": one.image_names, "protocol": whole.settings["protocol"]}
        alone = cveval.evaluate_tracking(gt, pred, **options)
        assert one.summary == alone.summary
        scored = {name: row["HOTA"] for name, row in one.per_class.items() if row["HOTA"] >= 0}
        assert scored == {name: row["HOTA"] for name, row in alone.per_class.items()}
    assert "HOTA_low" in str(cveval.bootstrap(whole, resamples=40))
    assert whole.per_image == whole.per_sequence


@pytest.mark.parametrize("by_class", [False, True])
def test_batches_change_neither_the_rules_nor_the_values(by_class, tmp_path):
    gt, pred = videos(by_class)
    whole, evaluator = cveval.evaluate_tracking(gt, pred), cveval.Evaluator("track")
    evaluator.update({n: pred[n] for n in [*gt][3:]}, {n: gt[n] for n in [*gt][3:]})
    for name in [*gt][3::-1]:
        sides = pred[name].copy(), gt[name].copy()
        evaluator.update(*sides, image_ids=[name])
        sides[0][:] = sides[1][:] = 0
    evaluator.save(tmp_path / "state.npz")
    for one in (pickle.loads(pickle.dumps(evaluator)), evaluator.load(tmp_path / "state.npz")):
        result = one.compute()
        assert (result.per_class, result.settings) == (whole.per_class, whole.settings)
        assert result.gt_digest == whole.gt_digest
        assert not any("more than once" in text for text in result.warnings)


def test_an_evaluator_without_names_without_sequences_and_with_huge_ids():
    evaluator = cveval.Evaluator("track")
    assert "0 sequences" in str(evaluator.compute())
    rows = np.array([[1, 2**63 + 1, 0, 0, 5, 5]], np.uint64)
    evaluator.update(rows, rows)
    evaluator.update([], rows)
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    assert [row["MOTA"] for row in result.per_sequence.values()] == [1, 0]


def test_files_workers_and_predictions_leave_the_digest_and_a_moved_box_does_not(tmp_path):
    gt, pred = videos(by_class=True)
    paths, calls = write_tree(tmp_path, {name: (gt[name], pred[name]) for name in gt}), []
    with ThreadPoolExecutor(2) as pool:
        a = cveval.evaluate_tracking(*paths, executor=pool, progress=lambda *at: calls.append(at))
    assert a.per_class == cveval.evaluate_tracking(gt, pred).per_class
    assert calls[-1] == (len(calls), len(calls))
    assert cveval.compare(a, cveval.evaluate_tracking(gt, gt), resamples=40).verdict == "better"
    gt["clip4"][0, 2] += 1
    with pytest.raises(cveval.InputError, match="clip4"):
        cveval.compare(a, cveval.evaluate_tracking(gt, gt))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,3,10.5,20,30,40,0.9,-1,-1,-1\r\n", True),
        ("684,8,273,116,0,0,0,0\n", False),
        ("0 0.5 0.5 0.1 0.1\n", False),
    ],
)
def test_only_the_rows_of_motchallenge_are_recognised(tmp_path, text, expected):
    (tmp_path / "a.txt").write_text(text)
    assert TrackingTask.recognise([str(tmp_path / "none"), str(tmp_path)]) == expected
