"""What makes a sequence: a column of videos, or a file of any name."""

import sys

import pandas as pd
import pytest

from cveval import InputError, InputWarning, evaluate_tracking
from tests.reference.tracking import read_rows

COLUMNS = ["frame", "track_id", "x", "y", "w", "h", "conf", "class"]
ROWS = "1,1,10,10,20,40\n2,1,12,10,20,40\n"


@pytest.fixture(scope="module")
def folders(datasets):
    return datasets / "tracks/gt", datasets / "tracks/pred"


@pytest.fixture(scope="module")
def tables(folders):
    def table(folder, file):
        parts = {name: folder / file.format(name) for name in ("station", "square")}
        return pd.concat(
            pd.DataFrame(read_rows(path.read_text())[:, :8], columns=COLUMNS).assign(video=name)
            for name, path in parts.items()
        ).sort_values("frame", kind="stable")

    return table(folders[0], "{}/gt/gt.txt"), table(folders[1], "{}.txt")


def saved(table, path):
    path.parent.mkdir(exist_ok=True)
    table.to_csv(path, index=False)
    return path


FORMS = {
    "data frame": lambda table, _: table,
    "index": lambda table, _: table.set_index(["video", "frame", "track_id"]),
    "columns": lambda table, _: table.to_dict("list"),
    "records": lambda table, _: table.to_dict("records"),
    "file": saved,
    "first column": lambda table, path: saved(table[["video", *COLUMNS]], path),
    "other name": lambda table, path: saved(table.rename(columns={"video": "Seq Name"}), path),
    "id and name": lambda table, _: table.assign(video_id=table.video.str.len()),
    "folder": lambda table, path: saved(table, path).parent,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_column_of_videos_makes_sequences(form, tables, folders, tmp_path):
    expected = evaluate_tracking(*folders).to_dict()
    gt, pred = (FORMS[form](one, tmp_path / str(at) / "all.csv") for at, one in enumerate(tables))
    for sides in ((gt, pred), (folders[0], pred), (gt, folders[1])):
        assert evaluate_tracking(*sides).to_dict() == expected


def test_numbered_videos_and_cameras(tables, folders, tmp_path):
    gt, pred = (table.assign(video=table.video.str.len()) for table in tables)
    expected = evaluate_tracking(*folders).summary
    result = evaluate_tracking(saved(gt, tmp_path / "a.csv"), pred.astype(float))
    assert (list(result.per_sequence), result.summary) == (["6", "7"], expected)
    result = evaluate_tracking(*(table.assign(camera=table.video, video=1) for table in (gt, pred)))
    assert (list(result.per_sequence), result.summary) == (["1/6", "1/7"], expected)


def test_a_video_that_one_table_lacks(tables, folders):
    gt, pred = tables
    square = [table[table.video == "square"] for table in tables]
    for truth in gt, folders[0]:
        with pytest.raises(InputError, match=r"no predictions for 'station'.*in which the tracker"):
            evaluate_tracking(truth, square[1])
    with pytest.warns(InputWarning, match="no rows for 'station', whose boxes count as missed"):
        listed = evaluate_tracking(gt, square[1], sequences=["square", "station"])
    empty = evaluate_tracking(gt, {"square": square[1], "station": []})
    assert listed.per_sequence["station"]["HOTA"] == 0 and listed.summary == empty.summary
    with pytest.warns(InputWarning, match="no rows for 'square', 'station'"):
        assert evaluate_tracking(gt, pred[:0]).summary["HOTA"] == 0
    with pytest.raises(InputError, match=r"no rows for 'station'.*--sequences"):
        evaluate_tracking(square[0], pred)
    alone = evaluate_tracking(*folders, sequences=["square"]).summary
    assert evaluate_tracking(square[0], pred, sequences=["square"]).summary == alone
    both = evaluate_tracking(square[0], pred, sequences=["square", "station"])
    assert both.summary["MOTA"] < alone["MOTA"]
    assert evaluate_tracking(folders[0] / "square", square[1].assign(video=3)).summary == alone


def test_videos_that_cannot_be_paired(tables):
    gt, pred = tables
    for sides, message in (
        ((gt, pred.drop(columns="video")), "no predictions for 'square'"),
        ((gt, pred.assign(video=pred.video + ".mp4")), "it has 'square.mp4'"),
        ((gt[gt.video == "square"], pred[pred.video == "station"]), "no predictions for 'square'"),
        ((gt, pred.assign(video=pred.video.where(pred.frame != 2))), "'video' is missing"),
        ((gt, pred.assign(video=pred.frame)), "another value in each frame"),
        (({"a": gt, "b": gt}, {"a": pred, "b": pred}), "one table with all videos"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate_tracking(*sides)


@pytest.mark.parametrize("form", ["{}.txt", "{}/gt/gt.txt"])
@pytest.mark.parametrize("plain", ["plain.txt", "plain/gt/gt.txt"])
def test_no_sequence_is_dropped_for_its_name(plain, form, tmp_path):
    names = ["match_summary", "labels", "my_seqmap", ".hidden", "det", "img1", "a.b"]
    names += ["two\nlines"] if sys.platform != "win32" else []
    files = {f"gt/{file}": ROWS for file in [plain, *map(form.format, names)]}
    files |= {f"pred/{name}.txt": ROWS for name in ["plain", *names]} | {"pred/labels.txt": ""}
    for side in ("gt", "pred"):
        files[f"{side}/README.txt"] = "Rows have 6 numbers."
        files[f"{side}/._plain.txt"] = "\0\5\26\7"
        files[f"{side}/car_summary.txt"] = "HOTA DetA AssA DetRe DetPr AssRe\n1 2 3 4 5 6\n"
    for file, text in files.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)
    result = evaluate_tracking(tmp_path / "gt", tmp_path / "pred")
    assert (list(result.per_sequence), result.warnings) == (sorted([*names, "plain"]), ())


def takes(column, ids):
    """Two videos, of which the second's predictions lie on the first's objects."""
    gt, pred = [], []
    for at, take in enumerate(column):
        for frame in 1, 2, 3:
            row = {"frame": frame, "id": ids[at], "y": 0, "w": 9, "h": 9}
            gt.append(row | {"x": 20 * at, "conf": 1, "class": -1, "take": take})
            pred.append(row | {"x": 20 - 20 * at, "conf": 1, "class": -1, "take": take})
    return gt, pred


@pytest.mark.parametrize("as_files", [False, True])
@pytest.mark.parametrize("column", [("a", "b"), (1, 2)])
@pytest.mark.parametrize(
    ("ids", "message"), [((1, 1), "only the column 'take' tells"), ((1, 2), "'take' is not known")]
)
def test_videos_in_a_column_of_unknown_name_are_not_pooled(
    ids, message, column, as_files, tmp_path
):
    def scored(name, **options):
        sides = [
            [{name if key == "take" else key: one for key, one in row.items()} for row in rows]
            for rows in takes(column, ids)
        ]
        for at, rows in enumerate(sides if as_files else ()):
            lines = [["frame", "id", "x", "y", "w", "h", "conf", "class", name]]
            lines += [[row[key] for key in lines[0]] for row in rows]
            sides[at] = tmp_path / f"{at}.csv"
            sides[at].write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
        return evaluate_tracking(*sides, **options)

    for protocol in None, "mot15":
        with pytest.raises(InputError, match=message):
            scored("take", protocol=protocol)
    assert scored("video").summary["IDF1"] == 0


def test_a_column_that_may_be_of_videos_is_passed_over_only_under_a_named_protocol():
    gt, pred = (sorted(rows, key=lambda row: row["frame"]) for rows in takes("ab", (1, 2)))
    with pytest.raises(InputError, match="name the protocol"):
        evaluate_tracking(gt, pred)
    assert evaluate_tracking(gt, pred, protocol="mot15").summary["IDF1"] == 1


def test_other_unknown_columns_are_passed_over():
    rows = [
        {"frame": frame, "id": track, "x": 20 * track, "y": 0, "w": 9, "h": 9}
        | {"conf": 1, "class": -1, "image": f"{frame}.jpg", "speed": track / 4, "site": "a"}
        for frame in (1, 2, 3)
        for track in (1, 2)
    ]
    assert evaluate_tracking([row | {"team": row["id"]} for row in rows], rows).summary["IDF1"] == 1
