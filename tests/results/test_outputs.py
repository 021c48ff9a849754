"""Markdown, logger keys and tables, as their real readers take them."""

import csv
import io
import os

import numpy as np
import pytest

import cveval
from cveval.results.export import columns_as_csv

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
NAMES = [
    *("Rope & strings", "Rope / strings", "a|b", "<img src=x>", "[x](http://y)", "*b*", "_i_"),
    *("`", "``x` ", "@team", "#12", ":tada:", "www.example.org", "$x$", "~~s~~", "&amp;", "a\\"),
    *("..", "Dog", "dog"),
]


@pytest.fixture(scope="module")
def result():
    return cveval.evaluate_classification(range(20), np.eye(20), class_names=NAMES)


def test_names_stay_text_in_markdown(result):
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table")
    text = result.to_markdown(failures=["- x\n# y"])
    spans = [child for token in parser.parse(text) for child in token.children or ()]
    assert {span.type for span in spans} <= {"text", "code_inline", "strong_open", "strong_close"}
    # GitHub makes links and mentions of plain text, but not of code.
    code = {span.content for span in spans if span.type == "code_inline"}
    assert code >= {*NAMES[:-2], "- x\\n# y"} and "| dog |" in text


def test_mlflow_takes_portable_keys(result, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    client = pytest.importorskip("mlflow").MlflowClient((tmp_path / "runs").as_uri())
    flat = result.flatten(prefix="val/", per_class=True, portable=True)
    assert len({key.lower() for key in flat}) == len(result.flatten(per_class=True))
    assert flat["val/auroc"] == flat["val/auroc_per_class/team"] == 1
    shown = {key: value for key, value in flat.items() if "auroc" in key}
    run = client.create_run(client.create_experiment("a")).info.run_id
    for key, value in shown.items():
        client.log_metric(run, key, value)
    assert client.get_run(run).data.metrics == shown


def test_csv_reads_back():
    columns = {
        "text": ['a,"b"', None, "c\nd", ""],
        "id": [1, None, 2**70, -1],
        "x": np.array([0.1, np.nan, 1e-300, 0.1]),
        "n": np.arange(4),
    }
    assert list(csv.reader(io.StringIO(columns_as_csv(columns), newline=""))) == [
        ["text", "id", "x", "n"],
        ['a,"b"', "1", "0.1", "0"],
        ["", "", "", "1"],
        ["c\nd", str(2**70), "1e-300", "2"],
        ["", "-1", "0.1", "3"],
    ]


def test_failed_tables_leave_the_old_files(cli, datasets, tmp_path, monkeypatch):
    command = "detect", datasets / "coco/gt.json"
    assert cli(*command, datasets / "coco/pred.json", "--tables", tmp_path).status == 0
    before, room = {path: path.read_bytes() for path in tmp_path.iterdir()}, iter(range(2))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    failed = cli(*command, datasets / "coco/pred_b.json", "--tables", tmp_path)
    assert failed.status == 2 and ".csv: No space" in failed.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
