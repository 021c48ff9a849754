import csv
import pickle

import pytest

import cveval

KEYS = "HOTA DetA AssA LocA DetRe DetPr AssRe AssPr MOTA MOTP IDSW Frag MT ML IDF1 IDP IDR"


@pytest.fixture(scope="module")
def folders(datasets):
    return datasets / "tracks/gt", datasets / "tracks/pred"


@pytest.fixture(scope="module")
def result(folders):
    return cveval.evaluate_tracking(*folders)


def test_the_command_gives_the_result_of_the_function(cli, folders, result):
    found = cli("track", *folders, "--json", "-").json
    assert found == result.to_dict() == pickle.loads(pickle.dumps(result)).to_dict()
    assert " ".join(found["summary"]) == " ".join(found["per_sequence"]["square"]) == KEYS
    assert "MOT16/17 rules: 2 sequences" in cli("track", *folders).out
    chosen = cli("track", *folders, "--sequences", "station", "--protocol", "MOT20", "--json", "-")
    assert chosen.json["settings"] == {"protocol": "mot20", "sequences": ["station"]}
    assert cli("track", *folders, "--sequences", "station,square", "--json", "-").json == found


def test_gates_and_bad_input(cli, folders):
    assert cli("track", *folders, "--fail-under", "HOTA=0.1", "--fail-over", "IDSW=99").status == 0
    assert cli("track", *folders, "--fail-over", "FP/pedestrian=1").status == 1
    refused = cli("track", folders[0], folders[1] / "absent")
    assert (refused.status, "absent" in refused.err) == (2, True)


def test_tables(cli, folders, result, tmp_path):
    assert cli("track", *folders, "--tables", tmp_path, "--csv", tmp_path / "all.csv").status == 0
    tables = {
        path.stem: list(csv.DictReader(path.read_text().splitlines()))
        for path in tmp_path.iterdir()
    }
    sizes = {"all": 2, "classes": 1, "sequences": 2, "thresholds": 19}
    assert {name: len(rows) for name, rows in tables.items()} == sizes | {
        "switches": result.summary["IDSW"]
    }
    assert float(tables["all"][0]["HOTA"]) == result.summary["HOTA"]
    assert [row["iou"] for row in tables["thresholds"]][:3] == ["0.05", "0.1", "0.15"]


def test_the_report_has_the_thresholds_and_the_sequences(result, tmp_path):
    assert list(result.plots()) == ["hota", "sequences"]
    cveval.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("HOTA by threshold", "station", "#list=switch"))


def test_an_interval_over_two_sequences_is_called_rough(result):
    with pytest.warns(cveval.InputWarning, match="only 2 sequences"):
        cveval.bootstrap(result, resamples=40)
