"""Which values are objects: 255, late objects, skipped ids and unknown ones."""

import numpy as np
import pytest

from cveval import InputError, InputWarning, evaluate_video_masks
from tests.video_masks.sets import sequence


@pytest.mark.parametrize(("true", "given"), [(255, 255), (255, 1), (1, 255)])
@pytest.mark.parametrize("starts_empty", [False, True])
def test_255_alone_is_one_object(true, given, starts_empty):
    gt, pred = sequence(0, objects=1)
    pred[:2] *= not starts_empty
    expected = evaluate_video_masks(gt, pred).per_object
    assert list(expected) == ["0_1"] and 0 < expected["0_1"]["F"] < 1
    assert evaluate_video_masks(gt * true, pred * given).per_object == expected


@pytest.mark.parametrize("objects", [1, 2])
def test_255_beside_ids_is_background(objects):
    gt, pred = sequence(1, objects=objects)
    pred[1] = 0
    gt[:, 20:25] = 0
    expected = evaluate_video_masks(gt, pred).summary
    gt[:, 20:25] = 255
    assert evaluate_video_masks(gt, pred).summary == expected
    # The first scored frame then looks like a mask of 0 and 255.
    pred[1, 20:25] = 255
    assert evaluate_video_masks(gt, pred).summary == expected


@pytest.mark.parametrize("protocol", ["davis", "vos-benchmark"])
def test_an_unknown_id_is_refused(protocol):
    gt, pred = sequence(2)
    void = np.where(gt, gt, np.uint8(255))
    lone = (gt > 0).astype(np.uint8)
    for true, given in (
        (gt, pred + 1),
        (gt, lone * 255),
        (void, lone * 255),
        (gt, void),
        (lone * 255, gt),
        (lone * 255, lone * 2),
        (lone * 255, np.where(gt == 2, np.uint8(255), gt)),
    ):
        with pytest.raises(InputError, match=r"pred, frame \d has an id that is no object"):
            evaluate_video_masks(true, given, protocol=protocol)


def test_an_object_of_255_is_not_taken_for_void_in_silence():
    gt = np.zeros((4, 20, 30), np.uint8)
    gt[:, 5:15, 5:15], gt[:, 4, 5] = 255, 1
    for pred in gt == 255, gt, gt * (gt == 255):
        with pytest.raises(InputError, match=r"more pixels of 255 than of 1.*--protocol davis"):
            evaluate_video_masks(gt, pred)
    assert evaluate_video_masks(gt, gt == 1, protocol="davis").summary["J"] == 1


def late_object():
    gt = np.zeros((7, 20, 30), np.uint8)
    gt[:, :5, :5], gt[3:, 10:, 10:20] = 1, 2
    return gt


def test_davis_leaves_out_a_late_object_and_refuses_its_prediction():
    gt = late_object()
    with pytest.warns(InputWarning, match="leaves out 1 object.*'0_2'.*vos-benchmark"):
        assert list(evaluate_video_masks(gt, gt == 1, protocol="davis").per_object) == ["0_1"]
    with pytest.raises(InputError, match=r"frame 3 has an object that is not in the first.*vos-b"):
        evaluate_video_masks(gt, gt, protocol="davis")


@pytest.mark.parametrize("ids", [[0, 1, 2], [0, 2, 1]])
def test_a_late_object_needs_a_named_protocol(ids):
    gt = np.uint8(ids)[late_object()]
    with pytest.raises(
        InputError, match=r"not in its first frame.*vos-benchmark.*--protocol davis"
    ):
        evaluate_video_masks(gt, gt * (gt == ids[1]))


@pytest.mark.parametrize(("start", "expected"), [(2, 3 / 4), (3, 1), (5, 1 / 3)])
def test_vos_benchmark_starts_where_either_side_has_the_object(start, expected):
    gt = late_object()
    pred = gt * (gt == 1)
    pred[start:, 10:, 10:20] = 2
    result = evaluate_video_masks(gt, pred, protocol="vos-benchmark")
    assert result.per_object["0_2"]["J&F"] == expected
    table = result.table("frames")
    assert table["frame"][table["id"] == 2].tolist() == list(range(min(start, 3), 6))


def test_skipped_ids_warn_and_many_are_refused():
    gt, pred = sequence(3, objects=1)
    alone = evaluate_video_masks(gt, pred).summary
    with pytest.warns(InputWarning, match="skips 1 id: '0_1'"):
        assert evaluate_video_masks(gt * 2, pred * 2).summary["J"] == (1 + alone["J"]) / 2
    with pytest.raises(InputError, match="would score all of 1 to 128"):
        evaluate_video_masks(gt * 128, pred * 128)
    assert evaluate_video_masks(gt * 128, pred * 128, protocol="vos-benchmark").summary == alone


def test_a_sequence_without_objects_changes_no_mean():
    gt, pred = sequence(4)
    with pytest.warns(InputWarning, match="no object to score in '1'"):
        result = evaluate_video_masks([gt, gt * 0], [pred, pred * 0])
    assert result.summary == evaluate_video_masks(gt, pred).summary
    assert np.isnan(result.per_sequence["1"]["J&F"])


@pytest.mark.parametrize("value", [-1, 256, 0.5, np.nan])
def test_a_value_that_is_no_id_is_refused(value):
    gt, pred = sequence(5)
    pred = pred.astype(type(value))
    pred[2, 3, 4] = value
    with pytest.raises(InputError, match=f"pred, frame 2: {value} is no object id"):
        evaluate_video_masks(gt, pred)
