"""KITTI and BDD100K: their files, and TrackEval's values for them."""

import gzip
import json
import shutil

import numpy as np
import pytest

import cveval
from cveval import InputError, evaluate_tracking
from cveval.kernels.track_overlaps import mark_excusable
from cveval.tracking import overlaps, regions, task
from cveval.tracking.mot import kitti, scalabel
from cveval.tracking.task import TrackingTask
from datasets import make_road_tracks
from tests.fuzz import road_tracks
from tests.fuzz.mot_rows import padded
from tests.reference import tracking as reference
from tests.tracking.sets import NAMES, oracle, random_sequence

FRAMES = 12
KITTI_TYPES = ["Car", "Car", "car", "Van", "Pedestrian", "Pedestrian", "Person", "Cyclist"]
BDD100K_TYPES = [*regions.BDD100K.known, *["car"] * 8, *["pedestrian"] * 4]
quiet = pytest.mark.filterwarnings("ignore::cveval.InputWarning")


def random_rows(rng, types):
    """Both sides as (frame, id, type, corners), on a grid whose heights fall on KITTI's limit."""
    scale, shift = rng.choice([1, 1.25, 6.25, 62.5]), rng.choice([0, 0.1, 100.37])
    of_track, sides = rng.choice(rng.choice(types, rng.choice([2, 9])), 50), []
    for rows in random_sequence(rng):
        boxes = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]) * scale + shift
        labels = of_track[rows[:, 1].astype(int)]
        labels = np.where(rng.random(len(rows)) < 0.1, rng.choice(types, len(rows)), labels)
        columns = (rows[:, 0] - 1).astype(int), rows[:, 1].astype(int), labels, boxes
        sides.append(list(zip(*(column.tolist() for column in columns), strict=True)))
    return sides


def kitti_line(frame, track, label, box, truncation=0, occlusion=0, end=""):
    corners = " ".join(map(repr, box))
    return f"{frame} {track} {label} {truncation} {occlusion} -10 {corners} 1 1 1 0 0 0 0{end}\n"


def write_kitti(folder, rng, names):
    for side in "gt/label_02", "pred":
        (folder / side).mkdir(parents=True)
    seqmap = "".join(f"{name} empty 000000 {FRAMES:06}\n" for name in names)
    (folder / "gt/evaluate_tracking.seqmap.training").write_text(seqmap)
    for name in names:
        gt, pred = random_rows(rng, KITTI_TYPES)
        lines = [
            kitti_line(frame, -1, "DontCare", box, -1, -1)
            if rng.random() < 0.15
            else kitti_line(frame, track, label, box, *rng.choice([0, 0, 0, 0, 0, 0, 0.5, 2, 3], 2))
            for frame, track, label, box in gt
        ]
        (folder / f"gt/label_02/{name}.txt").write_text("".join(lines))
        lines = [kitti_line(f, -1 if rng.random() < 0.05 else t, *r, end=" 1") for f, t, *r in pred]
        (folder / f"pred/{name}.txt").write_text("".join(lines))


def write_bdd100k(folder, rng, names):
    for side in "gt", "pred":
        (folder / side).mkdir(parents=True)
    for name in names:
        for side, rows in zip(("gt", "pred"), random_rows(rng, BDD100K_TYPES), strict=True):
            frames = [{"videoName": name, "index": at, "labels": []} for at in range(FRAMES)]
            for frame, track, label, box in rows:
                entry = {"id": f"{track:05}", "category": label}
                entry["box2d"] = dict(zip(("x1", "y1", "x2", "y2"), box, strict=True))
                entry["attributes"] = {"Crowd": bool(rng.random() < 0.15)}
                frames[frame]["labels"].append(entry)
            shuffled = [frames[at] for at in rng.permutation(FRAMES)]
            (folder / side / f"{name}.json").write_text(json.dumps(shuffled))


def official(folder, kind):
    trackeval = oracle("trackeval")
    files = {"GT_FOLDER": str(folder / "gt"), "TRACKERS_FOLDER": str(folder)}
    files |= {"TRACKERS_TO_EVAL": ["pred"], "TRACKER_SUB_FOLDER": ""}
    off = ["PRINT_RESULTS", "TIME_PROGRESS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"]
    evaluator = trackeval.Evaluator(dict.fromkeys(off, False) | {"LOG_ON_ERROR": None})
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
    found = evaluator.evaluate([getattr(trackeval.datasets, kind)(files)], metrics)[0][kind]
    return {
        name: {ours: np.mean(merged[theirs]) for ours, theirs in NAMES.items()}
        for name, row in found["pred"]["COMBINED_SEQ"].items()
        if (merged := row["HOTA"] | row["CLEAR"] | row["Identity"])
    }


def assert_rows(ours, theirs):
    for name, row in ours.items():
        keys = row.keys() & NAMES.keys()
        expected = {key: theirs[name][key] for key in keys}
        assert {key: row[key] for key in keys} == pytest.approx(expected, rel=0, abs=1e-12), name


@quiet
@pytest.mark.parametrize("seed", range(16))
def test_kitti_equals_trackeval(seed, tmp_path, monkeypatch):
    write_kitti(tmp_path, np.random.default_rng(seed), ["0000", "0001", "0002"])
    monkeypatch.setattr(overlaps, "_RUN_BOXES", 40 if seed % 2 else 1 << 15)
    result = evaluate_tracking(tmp_path / "gt", tmp_path / "pred")
    assert (result.settings["protocol"], list(result.per_class)) == ("kitti", ["car", "pedestrian"])
    assert_rows(result.per_class, official(tmp_path, "Kitti2DBox"))


@quiet
@pytest.mark.parametrize("seed", range(6))
def test_bdd100k_equals_trackeval(seed, tmp_path):
    write_bdd100k(tmp_path, np.random.default_rng(seed), ["a", "b", "c"])
    result, theirs = (
        evaluate_tracking(tmp_path / "gt", tmp_path / "pred"),
        official(tmp_path, "BDD100K"),
    )
    assert len(result.per_class) == 8 and list(result.table("groups")["group"])[-1] == "all"
    assert_rows(result.per_class | {"cls_comb_cls_av": result.summary}, theirs)
    groups = {name.upper(): row for name, row in result.per_group.items()}
    assert_rows(groups, theirs | {"ALL": theirs["cls_comb_det_av"]})
    part = cveval.slices(result, {"a": "x", "b": "x", "c": "y"})["y"]
    alone = evaluate_tracking(tmp_path / "gt", tmp_path / "pred", sequences=["c"])
    assert (part.summary, list(part.per_class)) == (alone.summary, list(alone.per_class))


@quiet
@pytest.mark.parametrize("protocol", ["bdd100k", "multiclass"])
def test_sequences_score_alike_alone_and_in_batches(protocol, tmp_path, monkeypatch):
    write_bdd100k(tmp_path, np.random.default_rng(7), "abcdefgh")
    found = []
    for batch, run, threads in (1, 1 << 15, 1), (400, 30, 2), (1 << 16, 1 << 15, 1):
        monkeypatch.setattr(task, "_BATCH_BOXES", batch)
        monkeypatch.setattr(overlaps, "_RUN_BOXES", run)
        one = evaluate_tracking(
            tmp_path / "gt", tmp_path / "pred", protocol=protocol, threads=threads
        )
        found.append((one.to_dict(), repr(one.table("switches"))))
    assert found[0] == found[1] == found[2] and one.summary["IDSW"] > 0


def test_excusable_boxes_equal_the_twin():
    rng = np.random.default_rng(0)
    boxes, areas = (rng.integers(0, 5, (n, 2, 2)).cumsum(1).reshape(n, 4) * 1.0 for n in (500, 9))
    group, offsets = rng.integers(4, size=500), np.array([0, 1, 1, 9, 9])
    found, own = np.empty(500, np.uint8), np.split(areas, offsets[1:-1])
    for least in -np.inf, 1.0:
        mark_excusable(boxes, group, areas, offsets, least, found)
        expected = [reference.excusable(boxes[at], own[group[at]], least) for at in range(500)]
        assert found.tolist() == expected and 0 < found.mean() < 1


def scored(tmp_path, gt, pred, **options):
    for name, lines in ("gt.txt", gt), ("pred.txt", pred):
        (tmp_path / name).write_text("".join(lines))
    return evaluate_tracking(tmp_path / "gt.txt", tmp_path / "pred.txt", **options)


def test_the_rules_of_kitti_worked_by_hand(tmp_path):
    def at(x, height=50):
        return [x, 0, x + 40, height]

    gt = [
        kitti_line(0, 0, "Car", at(0)),
        kitti_line(0, 1, "Car", at(100, 20)),
        kitti_line(0, 2, "Van", at(200)),
        kitti_line(0, 3, "Car", at(300), truncation=1),
        kitti_line(0, 4, "Car", at(400), occlusion=3),
        kitti_line(0, -1, "DontCare", at(500), -1, -1),
        kitti_line(0, -1, "DontCare", at(600), -1, -1),
    ]
    # False are the one that is just half in a region, and the one that is just over 25 high.
    boxes = (
        at(0),
        at(100, 20),
        at(200),
        at(300),
        at(400),
        at(519),
        at(620),
        at(700, 25),
        at(800, 26),
    )
    pred = [kitti_line(0, track, "Car", box) for track, box in enumerate(boxes)]
    car = scored(tmp_path, gt, pred).per_class["car"]
    assert (car["TP"], car["FP"], car["FN"]) == (2, 2, 0)
    for protocol, name, counts in ("multiclass", "Car", (4, 5)), ("mot15", "all", (5, 4)):
        result = scored(tmp_path, gt, pred, protocol=protocol)
        assert (result.per_class[name]["TP"], result.per_class[name]["FP"]) == counts


def test_corners_are_not_rounded_through_a_width(tmp_path):
    """0.3 + (0.9 - 0.3) is not 0.9."""
    gt, pred = [0.3, 0.0, 0.9, 50.0], [0.1, 0.0, 0.9, 50.0]
    result = scored(tmp_path, [kitti_line(0, 0, "Car", gt)], [kitti_line(0, 0, "Car", pred)])
    shared, area = (0.9 - 0.3) * 50, (0.9 - 0.1) * 50
    assert result.summary["MOTP"] == shared / (shared + area - shared)


@pytest.fixture
def road(datasets, tmp_path):
    return shutil.copytree(datasets / "road_tracks", tmp_path / "road")


def test_the_sample_is_what_its_generator_writes(road, tmp_path):
    make_road_tracks.main(tmp_path / "new")
    for path in road.rglob("*.*"):
        assert path.read_bytes() == (tmp_path / "new" / path.relative_to(road)).read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n"),
        lambda text: b"\n" + text.replace(b" ", b"\t") + b"\n\n",
        lambda text: b"# labels\n" + text,
        lambda text: text.replace(b" ", b","),
        lambda text: text.decode().encode("utf-16"),
        gzip.compress,
    ],
)
def test_kitti_as_people_save_it(road, change):
    files = road / "kitti/label_02/0000.txt", road / "kitti/pred/0000.txt"
    clean = evaluate_tracking(*files)
    for path in files:
        path.write_bytes(change(path.read_bytes()))
    result = evaluate_tracking(*files)
    assert (result.to_dict(), result.gt_digest) == (clean.to_dict(), clean.gt_digest)


def test_kitti_folders_seqmaps_and_archives(road):
    root, seqmap = road / "kitti", road / "kitti/val"
    clean = evaluate_tracking(root / "label_02", root / "pred")
    assert TrackingTask.recognise([str(root)]) and TrackingTask.recognise([str(root / "pred")])
    (root / "calib").mkdir()
    (root / "calib/0000.txt").write_text("P0: 1 2 3 4 5 6 7 8\n")
    archive = shutil.make_archive(road / "all", "zip", road, "kitti")
    assert evaluate_tracking(archive, root / "pred").per_class == clean.per_class
    seqmap.write_text("0001 empty 000000 000020\n")
    assert list(evaluate_tracking(root, root / "pred", sequences=seqmap).per_sequence) == ["0001"]
    for text, message in (
        ("0001 empty 000000 000010\n", "the frames are 0 to 9"),
        ("0001 empty 000000 000020\n0000\n", "line 2"),
    ):
        seqmap.write_text(text)
        with pytest.raises(InputError, match=message):
            evaluate_tracking(root, root / "pred", sequences=seqmap)


def test_mistakes_in_kitti_files(tmp_path):
    box = [0, 0, 50, 50]
    car, walker = kitti_line(0, 0, "Car", box), kitti_line(0, 1, "Pedestrian", box)
    for pred, message in (
        ([car, kitti_line(0, 1, "Bus", box)], "line 2: the class is 'Bus'"),
        ([car, car], "line 2: the id 0 is in frame 0 twice"),
        ([car, car.replace("50", "nan", 1)], "line 2.*not a finite number"),
        ([car, walker[:30]], "line 2"),
        (["0,0,0,0,50,50\n"], "no classes"),
        (["0,0,0,0,50,50,1,2\n"], "the class is 2"),
    ):
        with pytest.raises(InputError, match=message):
            scored(tmp_path, [car], pred)
    with pytest.warns(cveval.InputWarning, match="call them so"):
        scored(tmp_path, [walker], [kitti_line(0, 1, "person", box)])
    with pytest.warns(cveval.InputWarning, match="seem to be detections"):
        scored(tmp_path, [car], [kitti_line(0, -1, "Car", box)] * 2)
    with pytest.raises(InputError, match="Name the protocol"):
        scored(tmp_path, ["0,0,0,0,50,50,1,Car\n"], [car])
    with pytest.warns(cveval.InputWarning, match="ground truth has no"):
        assert scored(tmp_path, [], [car]).per_class["car"]["FP"] == 1
    assert scored(tmp_path, [car], []).per_class["car"]["FN"] == 1


def test_a_table_is_scored_by_the_named_rules(road):
    names = "frame", "id", "type", "truncated", "occluded", "alpha", "x1", "y1", "x2", "y2"
    files, tables = (road / "kitti/label_02/0000.txt", road / "kitti/pred/0000.txt"), []
    for at, path in enumerate(files):
        rows = [names, *(line.split()[:10] for line in path.read_text().splitlines())]
        tables.append(road / f"{at}.csv")
        tables[-1].write_text("\n".join(map(",".join, rows)))
    assert (
        evaluate_tracking(*tables, protocol="kitti").per_class
        == evaluate_tracking(*files).per_class
    )
    with pytest.raises(InputError, match="--protocol kitti"):
        evaluate_tracking(*tables)


def test_bdd100k_in_every_container(road):
    gt, pred = road / "bdd100k/gt", road / "bdd100k/pred.json"
    clean = evaluate_tracking(gt, pred)
    assert TrackingTask.recognise([str(gt)]) and TrackingTask.recognise([str(pred)])
    frames = [one for path in sorted(gt.iterdir()) for one in json.loads(path.read_text())]
    text = json.dumps(frames)
    older = text.replace("videoName", "video_name").replace("frameIndex", "index")
    (gt / "config.json").write_text('{"epochs": 3}')
    for content in (
        json.dumps({"config": {}, "frames": frames}, indent=2).encode(),
        "\n".join(map(json.dumps, frames)).encode(),
        json.dumps([one | {"frameIndex": float(one["frameIndex"])} for one in frames]).encode(),
        older.replace('"crowd"', '"Crowd"').encode("utf-16"),
        gzip.compress(text.replace('"labels": []', '"labels": null').encode()),
    ):
        (road / "all.json").write_bytes(content)
        result = evaluate_tracking(road / "all.json", pred)
        assert (result.to_dict(), result.gt_digest) == (clean.to_dict(), clean.gt_digest)
    results = json.loads(pred.read_text())
    for truth in gt, frames, {"frames": frames}:
        assert evaluate_tracking(truth, results).to_dict() == clean.to_dict()


def test_the_fast_routes_agree_with_the_general_ones():
    rng = np.random.default_rng(0)
    assert sum(road_tracks.trial(rng) for _ in range(1500)) > 300


@pytest.mark.parametrize("digits", range(10))
def test_the_fast_route_counts_the_fields_of_a_long_3d_box(digits):
    line = kitti_line(0, 0, "Car", [1, 2, 3, 4.5], end=f" -1.{'5' * digits}0" * 12).encode()
    assert kitti.scan_text(padded(line * 2), "file", True).corners.tolist() == [[1, 2, 3, 4.5]] * 2
    assert kitti.scan_text(padded(line + line[:-1] + b" 1"), "file", True) is None


@pytest.mark.parametrize("indent", [None, 4])
def test_the_fast_route_takes_keys_in_any_order_and_number(indent):
    rng = np.random.default_rng(0)

    def shuffled(entry):
        items = [*entry.items(), *((f"k{at}", None) for at in range(rng.choice([0, 0, 20])))]
        return dict(items[at] for at in rng.permutation(len(items)))

    frames = json.loads(json.dumps(road_tracks.FRAMES), object_hook=shuffled)
    fast = scalabel.scan_text(padded(json.dumps(frames, indent=indent).encode()), "file", True)
    general = scalabel.of_frames(road_tracks.FRAMES, "file", True)
    for field in "frames", "ids", "corners", "flags":
        assert np.array_equal(getattr(fast, field), getattr(general, field))


def video(*labels, name="v", frames=2):
    box = {"x1": 0, "y1": 0, "x2": 9, "y2": 9}
    own = [{"id": "a", "category": "car", "box2d": box} | label for label in labels]
    return [{"videoName": name, "frameIndex": at, "labels": own} for at in range(frames)]


@quiet
def test_videos_without_boxes_and_without_frames():
    gt = video({}) + video(name="empty")
    result = evaluate_tracking(gt, video({"id": 5}, {"box2d": None}) + video({}, name="empty"))
    assert [result.per_class["car"][key] for key in ("TP", "FP")] == [2, 2]
    assert result.summary["IDF1"] == pytest.approx(2 / 3 / 8)
    assert "scores 0 in the mean" in result.warnings[-1]
    assert evaluate_tracking(gt, []).per_class["car"]["FN"] == 2
    assert "no ground truth" in evaluate_tracking(video({}), gt).warnings[0]
    with pytest.raises(InputError, match="has no sequence 'empty'"):
        evaluate_tracking(video({}), gt, sequences=["empty"])
    assert "lacks the frames 1" in " ".join(
        evaluate_tracking(video({}), video({}, frames=1)).warnings
    )


@quiet
def test_a_video_that_one_file_of_predictions_lacks_is_refused():
    gt = video({}) + video({}, name="w")
    for sequences in None, ["v", "w"]:
        with pytest.raises(InputError, match=r"no predictions for 'w'.*list its frames"):
            evaluate_tracking(gt, video({}), sequences=sequences)
    assert evaluate_tracking(gt, video({}) + video(name="w")).per_class["car"]["FN"] == 2
    assert evaluate_tracking(gt, video({}), sequences=["v"]).per_class["car"]["FN"] == 0


@pytest.mark.parametrize(
    ("pred", "message"),
    [
        (video({}, frames=3), "has the frames 2, which"),
        (video({}) * 2, "entry 2: frame 0 of v is also entry 0"),
        (video({"category": "person"}), "entry 0: the class is 'person'"),
        (video({"id": None}), 'entry 0: the label .* must have an "id"'),
        (video({"category": 3}), "entry 0: the label"),
        (video({"box2d": [0, 0, 9, 9]}), "entry 0: the label"),
        (video({"box2d": {"x1": 0, "y1": 0, "x2": 1e999, "y2": 9}}), "finite"),
        (video({"box2d": None, "bbox": [0, 0, 9, 9]}), 'none has a "box2d"'),
        (video({}, {}), "in frame 0 twice"),
        ([*video({}), 7], "entry 2: 7 is no frame"),
        ([{"name": "a.jpg", "labels": video({})[0]["labels"]}], "not those of detection"),
    ],
)
def test_mistakes_in_bdd100k_files(pred, message, tmp_path):
    (tmp_path / "pred.json").write_text(json.dumps(pred))
    with pytest.raises(InputError, match=message):
        evaluate_tracking(video({}), tmp_path / "pred.json")
