import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

from cveval import InputError, InputWarning, evaluate_tracking
from cveval.tracking.mot import reader
from cveval.tracking.mot.rows import Coded
from datasets import make_tracks
from tests.fuzz import mot_rows
from tests.reference.tracking import read_rows
from tests.tracking.sets import as_text, write_tree

BOX = [0, 0, 10, 10]
NAMES = ["square", "station"]
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,class,visibility"


@pytest.fixture(scope="module")
def sample(datasets):
    return datasets / "tracks"


@pytest.fixture(scope="module")
def files(sample):
    return sample / "gt/square/gt/gt.txt", sample / "pred/square.txt"


@pytest.fixture(scope="module")
def clean(files):
    return evaluate_tracking(*files).summary


def rows(ids, *extra):
    """One box a frame, with these ids."""
    return [[frame, track, *BOX, *extra] for frame, track in enumerate(ids, 1)]


def score_texts(folder, gt, pred, **options):
    for name, text in (("truth.txt", gt), ("found.txt", pred)):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return evaluate_tracking(folder / "truth.txt", folder / "found.txt", **options)


def test_the_sample_is_what_its_script_writes(sample, tmp_path):
    make_tracks.main(tmp_path)
    written = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")]
    assert len(written) == 6
    assert all((tmp_path / path).read_text() == (sample / path).read_text() for path in written)


SAVED = {
    "mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n", 40) + "\n\n",
    "a blank line inside": lambda text: text.replace("\n", "\n\n", 1),
    "no last line feed": str.rstrip,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "spaces": lambda text: text.replace(",", "  "),
    "commas and spaces": lambda text: text.replace(",", ", "),
    "tabs": lambda text: text.replace(",", "\t"),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "header": lambda text: f"{HEADER}{',z' * (text.count(',-1') > 9)}\n{text}",
    "title": lambda text: f"My tracks\n{HEADER.upper()}{',z' * (text.count(',-1') > 9)}\n{text}",
    "bare title": lambda text: f"My tracks\n{text}",
    "padded title": lambda text: f"My tracks,run two{',' * 7}\n{',' * 8}\n{text}",
    "comment": lambda text: f"# written by a tracker\n{text}",
    "exponents": lambda text: "\n".join(" ".join(f"{v:.18e}" for v in r) for r in read_rows(text)),
    "pandas": lambda text: pd.DataFrame(read_rows(text)).to_csv(),
    "pandas without its index": lambda text: pd.DataFrame(read_rows(text)).to_csv(index=False),
    "minus signs": lambda text: text.replace("-", "\u2212"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it(way, files, clean, tmp_path):
    texts = (SAVED[way](path.read_text()) for path in files)
    assert score_texts(tmp_path, *texts).summary == clean


def test_the_scanner_equals_its_twin_in_any_number_of_blocks(files, monkeypatch):
    monkeypatch.setattr(reader, "_SMALLEST_BLOCK", 100)
    text = files[0].read_text().replace("\n", "\n\n", 3)
    expected = read_rows(text)
    for threads in (1, 2, 7):
        raw = reader.scan_text(mot_rows.padded(text.encode()), "file", True, threads)
        found = np.column_stack([raw.frames, raw.ids, raw.boxes, raw.flags, raw.labels])
        assert np.array_equal(found, expected[:, :8])
        assert raw.origin.place(5) == "file, line 9"


def test_damaged_files():
    assert sum(mot_rows.trial(np.random.default_rng([0, seed])) for seed in range(1500)) > 200


def test_arrays_and_data_frames(files, clean, tmp_path):
    gt, pred = (read_rows(path.read_text()) for path in files)
    before = gt.copy()
    assert evaluate_tracking(gt, pred[:, :6].tolist()).summary == clean
    assert evaluate_tracking({"a": np.asfortranarray(gt)}, {"a": files[1]}).summary == clean
    assert evaluate_tracking(pd.DataFrame(gt), pd.DataFrame(pred)).summary == clean
    assert np.array_equal(gt, before)
    named = pd.DataFrame(pred[:, :6], columns=["frame", "track_id", "x1", "y1", "x2", "y2"])
    named[["x2", "y2"]] += pred[:, 2:4]
    named = named[["track_id", "x1", "x2", "y1", "y2", "frame"]]
    named.to_csv(tmp_path / "named.csv")
    for given in (named, tmp_path / "named.csv"):
        assert evaluate_tracking(files[0], given).summary == pytest.approx(clean)


def test_tensors():
    torch = pytest.importorskip("torch")
    pred = torch.tensor(rows([1, 1, 2]), dtype=torch.float32, requires_grad=True)
    assert evaluate_tracking(torch.tensor(rows([1, 1, 1])), pred).summary["IDSW"] == 1


def test_layouts(sample, tmp_path):
    expected = evaluate_tracking(sample / "gt", sample / "pred")
    assert list(expected.per_sequence) == NAMES
    shutil.copytree(sample / "gt", tmp_path / "data/gt/mot_challenge/MOT17-train")
    shutil.copytree(sample / "pred", tmp_path / "trackers/mine/data")
    for folder in ("flat", "data/gt/mot_challenge/seqmaps"):
        (tmp_path / folder).mkdir()
    for other in ("trackers/mine/pedestrian_summary.txt", "flat/README.txt", "flat/._square.txt"):
        (tmp_path / other).write_text("not rows")
    seqmap = tmp_path / "data/gt/mot_challenge/seqmaps/MOT17-train.txt"
    seqmap.write_text("name\nstation\n")
    for name in NAMES:
        shutil.copy(sample / "gt" / name / "gt/gt.txt", tmp_path / "flat" / f"{name}.csv")
    for gt, pred in (("data", "trackers"), ("flat", "trackers/mine")):
        assert evaluate_tracking(tmp_path / gt, tmp_path / pred).to_dict() == expected.to_dict()
    for gt, pred, sequences in (
        ("gt/station", "pred", None),
        ("gt/station/gt/gt.txt", "pred", None),
        ("gt/station/gt", "pred/station.txt", None),
        ("gt", "pred/station.txt", "station"),
        ("gt", "pred", seqmap),
    ):
        result = evaluate_tracking(sample / gt, sample / pred, sequences=sequences)
        assert result.per_sequence == {"station": expected.per_sequence["station"]}
    seqmap.write_text("square\nstation\n")
    with pytest.warns(InputWarning, match="TrackEval drops it"):
        result = evaluate_tracking(sample / "gt", sample / "pred", sequences=str(seqmap))
    assert result.summary == expected.summary


def test_sequences_that_do_not_pair(sample, tmp_path):
    with pytest.raises(InputError, match=r"no predictions for 'square'.*--sequences"):
        evaluate_tracking(sample / "gt", sample / "pred/station.txt")
    with pytest.raises(InputError, match="no predictions for 'square'"):
        evaluate_tracking(sample / "gt", sample / "pred/station.txt", sequences=["square"])
    with pytest.raises(InputError, match="no sequence 'park'"):
        evaluate_tracking(sample / "gt", sample / "pred", sequences=["park"])
    with pytest.raises(InputError, match="no sequence in this folder"):
        evaluate_tracking(sample / "gt", tmp_path)
    with pytest.raises(InputError, match="several folders"):
        evaluate_tracking(sample, sample / "pred")
    with pytest.warns(InputWarning, match="'b' has no ground truth"):
        assert evaluate_tracking({"a": rows([1])}, {"a": [], "b": []}).summary["ML"] == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,1,5,5,10,10,1", "line 4: the id 1 is in frame 1 twice, here and in line 1"),
        ("3,1,nan,0,10,10,1", "line 4, column 3: 'nan' is not a finite number"),
        ("3,NaN,0,0,10,10,1", "line 4, column 2: 'NaN' is not a finite number"),
        ("3,1,0,0,1e300,10,1", "line 4: the box is"),
        ("3,1,0,0", "line 4: this row has 4 cells"),
        ("4,1,0,0,10,10,1", r"line 4: the frame is 4, but by .*seqinfo.ini the frames are 1 to 3"),
        ("0,1,0,0,10,10,1", "line 4: the frame is 0"),
        ("-1,1,0,0,10,10,1", "line 4: the frame is -1"),
    ],
)
def test_a_bad_row_is_named(line, message, tmp_path):
    gt, pred = write_tree(tmp_path, {"a": (rows([1, 1, 1]), rows([1, 1], 1))})
    (gt / "a/seqinfo.ini").write_text("[Sequence]\nseqLength=3\n")
    (pred / "a.txt").write_text(as_text(rows([1, 1], 1)) + f"\n{line}\n")
    with pytest.raises(InputError, match=f"a.txt, {message}"):
        evaluate_tracking(gt, pred)


@pytest.mark.parametrize(
    ("pred", "message"),
    [
        ([[1, np.nan, *BOX]], "pred, row 0: the id is nan"),
        ([[1, 1, *BOX], [2, 1, 0, 0, np.inf, 1]], "pred, row 1: the box is"),
        ([[1, -1, *BOX]] * 2, "seem to be detections"),
        ([[1, *BOX]], "a row has 5 columns"),
        ([1, 1, *BOX], "shape"),
        (None, "array of numbers"),
        ({}, "must have sequences"),
        (pd.DataFrame([[1, 1, *BOX]], columns=["id", "frame", *"abcd"]), "not in MOTChallenge's"),
    ],
)
def test_a_bad_array_is_named(pred, message):
    with pytest.raises(InputError, match=message):
        evaluate_tracking(rows([1]), pred)


@pytest.mark.parametrize("ids", [(-1, 5), (2**53, 2**53 + 1), (-3, 2**64 - 1), (10**9, 1)])
def test_negative_and_huge_ids_stay_apart(ids, tmp_path):
    pred = "".join(f"{frame},{track},0,0,10,10\n" for frame, track in enumerate(ids, 1))
    with pytest.warns(InputWarning, match="TrackEval"):
        result = score_texts(tmp_path, as_text(rows([1, 1])), pred)
    table = result.table("switches")
    found = int(table["previous_pred_id"][0]), int(table["pred_id"][0])
    assert (result.summary["IDF1"], found) == (0.5, ids)


def test_frames_may_be_far_apart_or_start_at_zero():
    boxes = [[frame, 1, *BOX] for frame in (0, 10**15)]
    assert evaluate_tracking(boxes, boxes).summary["HOTA"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda pred: pred - [1, 0, 0, 0, 0, 0], "count from the same number"),
        (lambda pred: pred[50:], "only the frames 51 to 100"),
        (lambda pred: pred + np.array([0, 0, 0, 0, 50, 50]), "two corners"),
        (lambda pred: pred / [1, 1, 99, 99, 99, 99], "fractions of the image"),
        (lambda pred: pred * [1, 1, 1, 1, -1, 1], "negative width"),
        (lambda pred: pred * [1, 1.5, 1, 1, 1, 1], "the id is 1.5, and is taken for 1"),
    ],
)
def test_a_likely_mistake_is_warned_of(change, message):
    gt = np.array([[frame, 1, 50, 50, 10, 10] for frame in range(1, 101)])
    with pytest.warns(InputWarning, match=message):
        assert len(evaluate_tracking(gt, change(gt)).warnings) == 1


@pytest.mark.parametrize(
    ("name", "ends", "protocol"),
    [
        ("a", [()], "mot15"),
        ("a", [(1, -1, -1, -1)], "mot15"),
        ("a", [(1, 4.48, 5.5, 0), (1, 2, 5.5, 0)], "mot15"),
        ("a", [(1, 1, 1), (0, 7, 1)], "mot17"),
        ("MOT17-02-SDP", [(1, 1, 1), (0, 6, 1)], "mot17"),
        ("MOT20-01", [(1, 1, 1), (0, 6, 1)], "mot20"),
        ("a", [(1, 3, 1)], "multiclass"),
        ("a", [(1, 0, 1)], "multiclass"),
    ],
)
def test_the_protocol_is_recognised(name, ends, protocol):
    gt = [[1, track, *BOX, *end] for track, end in enumerate(ends)]
    result = evaluate_tracking({name: gt}, {name: rows([1])})
    assert (result.settings["protocol"], result.summary["IDP"]) == (protocol, 1)


def test_classes_that_leave_a_doubt():
    def boxes(*labels, flag=1):
        return [[1, at, 20 * at, 0, 10, 10, flag, label] for at, label in enumerate(labels)]

    for gt, pred, protocol, message in (
        (boxes(1, 3), boxes(-1, -1), None, "pred: it has no classes"),
        (boxes(1, 3), boxes(0, 2), None, "number them alike"),
        (boxes(1, -1), boxes(1, 1), None, "row 1: the class is -1"),
        (boxes(1), boxes(0, 2), None, "row 1: the class is 2"),
        (boxes(1, 14), boxes(1), "mot17", "row 1: the class is 14"),
        (boxes(-1), boxes(1), "mot20", "--protocol mot15"),
        (boxes(1), boxes(1), "tao", "must be one of"),
        (boxes(-1, -1), boxes(0, 2), None, "ground truth has none"),
        ([*boxes(1), [2, 9, *BOX, 0, 6]], boxes(1), None, "distractor in MOT20 only"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate_tracking(gt, pred, protocol=protocol)
        assert evaluate_tracking(gt, pred, protocol="mot15").summary["IDP"] > 0
    for gt, pred, protocol, message in (
        (boxes(1), boxes(1, 3), None, "class 3 are not scored"),
        (boxes(2, 3), boxes(2, 3, 4), None, "class 4 are not scored"),
        (boxes(1, 3), boxes(1), "mot17", "class 3 that are not marked"),
        (boxes(-1, -1), boxes(0, 1), None, "scored as one"),
        (boxes(1, 1), boxes(0, 1), None, "both are scored as pedestrians"),
    ):
        with pytest.warns(InputWarning, match=message):
            assert evaluate_tracking(gt, pred, protocol=protocol).summary["MOTA"] == 1
    with pytest.warns(InputWarning, match="no box that counts"):
        evaluate_tracking(boxes(1, flag=0), boxes(1))


def test_classes_have_the_names_that_files_give(tmp_path):
    gt = [[1, 1, *BOX, 1, 1, 1], [1, 2, *BOX, 1, 2, 1]]
    folders = write_tree(tmp_path, {"a": (gt, gt)})
    (folders[0] / "a/gt/labels.txt").write_text("cow\nhorse\n")
    assert list(evaluate_tracking(*folders).per_class) == ["cow", "horse"]
    text = "frame,id,x,y,w,h,label\n1,1,0,0,9,9,cow\n1,1,0,0,9,9,horse\n"
    result = score_texts(tmp_path, text, text)
    assert (list(result.per_class), result.summary["HOTA"]) == (["cow", "horse"], 1)


@pytest.mark.parametrize("count", [0, 1, 2, 50])
@pytest.mark.parametrize(
    "span",
    [(0, 1), (-9, 9), (0, 200), (2**63 - 9, 2**63), (-(2**63), 9 - 2**63), (-(2**63), 2**63)],
)
def test_coded_columns_equal_numpy(count, span):
    column = np.random.default_rng(count).integers(*span, count)
    np.testing.assert_equal(tuple(Coded.of(column)), np.unique(column, return_inverse=True))
