"""Video instance segmentation: the official values, the twin, each route, and what is refused."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cveval
from cveval.detection.protocols.video import OCCLUSION_RANGES
from cveval.errors import InputError, InputWarning
from cveval.geometry.base import full_matrix
from tests.reference import video as twin
from tests.streams import quietly
from tests.video_sets import HEIGHT, RANGES, WIDTH, as_batch, bitmaps, random_videos, reference, rle


def score(*sides, **options):
    return quietly(cveval.evaluate_detections, *sides, **options)


def official(values):
    return np.nan_to_num(values, nan=-1)


def assert_same(result, expected):
    np.testing.assert_equal(result.summary, expected.summary)
    np.testing.assert_equal(result.precision, expected.precision)
    assert result.gt_digest == expected.gt_digest


@pytest.mark.parametrize("name", ["davis", "rules"])
def test_the_official_values_to_the_last_bit(shared_data, name):
    folder = shared_data / "video-instances"
    for run, expected in json.loads((folder / "expected.json").read_text())["runs"][name].items():
        protocol, _, pooled = run.partition("_")
        files = folder / name / "gt.json", folder / name / "results.json"
        result = score(*files, protocol=protocol, class_agnostic=bool(pooled))
        assert list(result.summary) == list(expected["stats"])
        assert official([*result.summary.values()]).tolist() == [*expected["stats"].values()]
        for label, value in expected.get("AP_per_category", {}).items():
            found = result.per_class[label]["AP"]
            assert np.isnan(found) if value is None else found == pytest.approx(value, abs=1e-12)


def test_the_official_faults(shared_data):
    def scored(name):
        folder = shared_data / "video-instances/faults" / name
        return cveval.evaluate_detections(folder / "gt.json", folder / "results.json")

    with pytest.raises(InputError, match=r"entry 0 \(video 1\): the track's length is 1, but .* 4"):
        scored("short_track")
    with pytest.raises(InputError, match="frame 1: its mask is 150 high and 180 wide, but the vid"):
        scored("other_size")
    with pytest.warns(InputWarning, match="id 0"):
        assert scored("id_zero").summary["AP"] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(12))
def test_seeded_sets_equal_the_twin(seed):
    sides, pooled = random_videos(seed), seed % 4 == 3
    before = copy.deepcopy(sides)
    result = score(*sides, area_ranges=RANGES, class_agnostic=pooled)
    assert result.settings["protocol"] == "ovis" and sides == before
    expected = reference(*sides, pooled=pooled).eval["precision"]
    np.testing.assert_array_equal(official(result.precision[..., :4, :]), expected)
    for name, ends in OCCLUSION_RANGES.items():
        stats = reference(*sides, ends, pooled).stats
        found = official([result.summary[f"AP_{name}"], result.summary[f"AR_{name}"]])
        assert found.tolist() == [stats[0], stats[8]]


@pytest.mark.parametrize("floor", [0, 0.5])
def test_the_iou_of_ragged_masks_equals_the_twin(floor):
    rng = np.random.default_rng(0)
    # Noise has more runs than the first work space holds.
    stacks = rng.random((9, 3, 150, 200)) < rng.choice([0, 0.02, 0.5, 0.9, 1], (9, 3, 1, 1))
    gt = [{"labels": [1] * 5, "tracks": stacks[:5]}]
    pred = [{"labels": [1] * 6, "scores": [1] * 6, "tracks": stacks[3:]}]
    inputs = score(gt, pred, protocol="ytvis")._evidence.inputs
    found = full_matrix(inputs.protocol.similarity(inputs.gt, inputs.pred, floor), 6, 5)
    expected = np.array([[twin.track_iou(a, b) for b in stacks[:5]] for a in stacks[3:]])
    assert ((found == expected) | ((found == 0) & (expected < floor))).all()
    assert inputs.pred.area.tolist() == [twin.track_area(track) for track in stacks[3:]]


def test_files_shards_arrays_and_evaluators_agree(tmp_path):
    dataset, results = random_videos(1)
    results.sort(key=lambda track: track["video_id"])
    expected, gt = score(dataset, results), tmp_path / "gt.json"
    gt.write_text(json.dumps(dataset, sort_keys=True, indent=1))
    shards = [tmp_path / "a.json", tmp_path / "b.jsonl"]
    shards[0].write_text(json.dumps(results[:-1]))
    shards[1].write_text(json.dumps(results[-1]))
    assert_same(score(gt, shards, iou_type="segm"), expected)
    with ThreadPoolExecutor(2) as pool:
        assert_same(score(gt, shards, executor=pool), expected)
    for form in bitmaps, lambda track: [rle(one) if one.any() else None for one in bitmaps(track)]:
        pred, truths = as_batch(dataset, results, form)
        assert_same(score(gt, pred), expected)
        on_file = quietly(cveval.Evaluator, "detect", gt=gt)
        names = {one["id"]: one["name"] for one in dataset["categories"]}
        on_arrays = cveval.Evaluator("detect", protocol="ovis", class_names=names)
        for one, other in zip(pred, truths, strict=True):
            on_file, on_arrays = pickle.loads(pickle.dumps((on_file, on_arrays)))
            on_file.update([one])
            on_arrays.update([one], [other])
        for evaluator in on_file, on_arrays:
            assert_same(quietly(evaluator.compute), expected)


@pytest.mark.parametrize(("key", "own_id"), [("videos", "video_id"), ("categories", "category_id")])
def test_results_that_are_a_whole_dataset_are_joined_by_name(datasets, tmp_path, key, own_id):
    gt, results = (
        json.loads((datasets / f"videos/{n}.json").read_text()) for n in ("gt", "results")
    )
    turned = 1 + len(gt[key])
    pred = gt | {
        key: [one | {"id": turned - one["id"]} for one in gt[key]],
        "annotations": [one | {own_id: turned - one[own_id]} for one in results],
    }
    (tmp_path / "pred.json").write_text(json.dumps(pred))
    for given in pred, tmp_path / "pred.json":
        with pytest.warns(InputWarning, match="joined by name"):
            assert_same(cveval.evaluate_detections(gt, given), score(gt, results))


def one_track(**changes):
    frames = np.zeros((3, HEIGHT, WIDTH), bool)
    frames[0, 2:6, 4:8], frames[2, 10:12, 1:5] = True, True
    track = {"video_id": 2, "category_id": 1, "segmentations": list(map(rle, frames))}
    videos = [
        {"id": at, "width": WIDTH, "height": HEIGHT, "file_names": [f"{3 - at}/0.jpg"] * 3}
        for at in (1, 2)
    ]
    dataset = {"videos": videos, "categories": [{"id": 1}], "annotations": [track | {"id": 1}]}
    return dataset, [track | {"score": 0.5} | changes]


def test_a_sound_set_gives_no_warning_and_names_its_videos():
    result = cveval.evaluate_detections(*one_track())
    assert not result.warnings and str(result).startswith("ytvis protocol, tracks, IoU 0.5 to")
    objects = result.table("objects")
    assert objects["video"] == ["1"] and objects["iou"].tolist() == [1]
    assert [objects[key][0] for key in ("x", "y", "width", "height")] == [1, 2, 7, 10]


def test_stated_areas_decide_the_range_of_the_ground_truth():
    dataset, results = one_track()
    dataset["annotations"][0]["areas"] = [128**2 + 2, None, 0]
    summary = cveval.evaluate_detections(dataset, results).summary
    assert np.isnan(summary["APs"]) and summary["APm"] == pytest.approx(1)


def test_the_digest_follows_the_pixels():
    dataset, results = one_track()
    before = score(dataset, results).gt_digest
    dataset["annotations"][0]["segmentations"] = results[0]["segmentations"][::-1]
    assert score(dataset, results).gt_digest != before


def test_no_results_and_no_tracks():
    dataset, results = one_track()
    assert score(dataset, []).summary["AP"] == 0
    assert np.isnan(score(dataset | {"annotations": []}, results).summary["AP"])


SMALL = rle(np.ones((4, 4)))


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"segmentations": [None] * 4}, "length is 4, but"),
        ({"segmentations": []}, "length is 0, but"),
        ({"segmentations": [None, SMALL, None]}, "its mask is 4 high and 4 wide, but the video"),
        ({"segmentations": [None, None, {"size": [24, 32], "counts": "5"}]}, "frame 2: the runs"),
        ({"segmentations": [None, 7, None]}, r"\(video_id 2\), frame 1: its segmentation is 7"),
        ({"segmentations": SMALL}, "must be a list with a mask or null for each frame"),
        ({"segmentations": None}, "length is 0, but"),
        ({"video_id": 9}, "does not list: 9"),
        ({"score": None}, 'it has no "score"'),
    ],
)
def test_bad_results_are_refused(tmp_path, changes, words, stated):
    dataset, results = one_track(**changes)
    dataset |= {} if stated else {"videos": [{"id": 1}, {"id": 2}]}
    (tmp_path / "results.json").write_text(json.dumps(results))
    for pred in results, tmp_path / "results.json":
        with pytest.raises(InputError, match=words):
            cveval.evaluate_detections(dataset, pred)


def test_files_and_options_that_do_not_go_together(datasets, tmp_path):
    gt, pred = (datasets / "videos" / name for name in ("gt.json", "results.json"))
    images = datasets / "coco/gt.json", datasets / "coco/pred.json"
    (tmp_path / "test.json").write_text(json.dumps(one_track()[0] | {"annotations": None}))
    for sides, options, words in [
        ((pred, gt), {}, "Give the ground truth first"),
        ((tmp_path / "test.json", pred), {}, "kept on its test server"),
        ((gt, pred), {"protocol": "coco"}, "Use protocol ovis"),
        ((gt, pred), {"iou_type": "boundary"}, "and leave out iou_type"),
        (images, {"protocol": "ytvis"}, 'has no "videos"'),
        ((images[0], pred), {}, "is the ground truth of images"),
        ((gt, images[1]), {}, 'it has no "video_id"'),
        (one_track(), {"protocol": "ovis"}, r'id 1 \(video 2\): the OVIS protocol needs an "occl'),
    ]:
        with pytest.raises(InputError, match=words):
            cveval.evaluate_detections(*sides, **options)


def test_a_coco_file_that_lists_videos_is_still_coco(datasets):
    dataset = json.loads((datasets / "coco/gt.json").read_text())
    dataset = {"videos": [{"id": 1, "file_names": ["a/0.jpg"]}]} | dataset
    assert score(dataset, datasets / "coco/pred.json").settings["protocol"] == "coco"


@pytest.mark.parametrize(
    ("tracks", "words"),
    [
        (np.ones((1, HEIGHT, WIDTH)), r"\[0\] has shape \(24, 32\), but a track must be"),
        (np.ones((2, 3, HEIGHT, WIDTH)), "has 2 tracks, but there are 1 labels"),
        (np.ones((1, 2, HEIGHT, WIDTH)), "length is 2, but its video's is 3"),
        ([SMALL], "but a track must be"),
    ],
)
def test_a_bad_batch_is_refused(tracks, words):
    evaluator = cveval.Evaluator("detect", gt=one_track()[0])
    with pytest.raises(InputError, match=words):
        evaluator.update([{"image_id": 1, "labels": [1], "scores": [1], "tracks": tracks}])


def test_a_batch_may_name_its_videos_by_video_id():
    gt = [{"video_id": at, "labels": [1], "tracks": np.ones((1, 2, 4, 4))} for at in (7, 8)]
    pred = [one | {"scores": [1]} for one in gt]
    with pytest.raises(InputError, match="in the same order"):
        cveval.evaluate_detections(gt, pred[::-1], protocol="ytvis")
    evaluator = cveval.Evaluator("detect", protocol="ytvis")
    for _ in range(2):
        evaluator.update(pred, gt)
    assert list(quietly(evaluator.compute).per_image) == ["7", "8"]


def test_tracks_without_a_protocol_name_the_remedy():
    pred, gt = as_batch(*random_videos(0))
    with pytest.raises(InputError, match="set protocol to ytvis or ovis"):
        cveval.Evaluator("detect").update(pred, gt)


def test_explain_finds_shifted_classes_and_types_the_errors(datasets):
    gt, results = datasets / "videos/gt.json", (datasets / "videos/results.json").read_text()
    sound = cveval.explain(gt, json.loads(results), against="ytvis")
    assert not sound.likely_causes and not sound.warnings and sound.errors["Loc"]["count"]
    assert sound.reconciliation[-1]["AP"] == pytest.approx(sound.summary["AP"])
    shifted = [one | {"category_id": one["category_id"] - 1} for one in json.loads(results)]
    cause = quietly(cveval.explain, gt, shifted).likely_causes[0]
    assert "shifted by one" in cause["cause"] and cause["AP"] == sound.summary["AP"]


@pytest.mark.parametrize("protocol", [None, "ytvis"])
def test_boxes_that_are_asked_for_are_not_scored_as_masks(datasets, protocol):
    files = datasets / "videos/gt.json", datasets / "videos/results.json"
    with pytest.raises(InputError, match=r"bbox.*Use protocol"):
        cveval.evaluate_detections(*files, iou_type="bbox", protocol=protocol)
