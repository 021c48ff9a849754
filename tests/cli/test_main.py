"""What all commands share, tried on `cveval detect`."""

import csv
import errno
import json
import os
import shutil
import subprocess
import sys

import pytest

import cveval
from cveval.cli.commands import COMMANDS


@pytest.fixture
def files(datasets):
    return datasets / "coco" / "gt.json", datasets / "coco" / "pred.json"


def python(program, *arguments, **options):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, text=True, stderr=subprocess.PIPE, **options)


def test_json_csv_and_table_hold_the_result_of_the_library(cli, files, tmp_path):
    result = cveval.evaluate_detections(
        *files, iou_thresholds=[0.5, 0.6], area_ranges={"tiny": (0, 400)}, classes=["car", "dog"]
    )
    flags = ["--iou-thresholds", "0.5,0.6", "--area-ranges", "tiny=0:400", "--classes", "car,dog"]
    outputs = ["--json", tmp_path / "a.json", "--csv", tmp_path / "a.csv", "--per-class"]
    outcome = cli("detect", *files, *flags, *outputs)
    assert (outcome.status, outcome.out) == (0, f"{result}\n")
    assert json.loads((tmp_path / "a.json").read_text()) == result.to_dict()
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert float(rows[0]["AP_tiny"]) == result.summary["AP_tiny"]
    assert float(rows[2]["AP"]) == result.per_class["dog"]["AP"]


def test_tables_are_written_as_the_library_gives_them(cli, files, tmp_path):
    assert cli("detect", *files, "--tables", tmp_path / "new").status == 0
    rows = list(csv.DictReader((tmp_path / "new" / "classes.csv").read_text().splitlines()))
    table = cveval.evaluate_detections(*files).table("classes")
    assert [row["class"] for row in rows] == table["class"]
    assert [float(row["AP"]) for row in rows] == table["AP"].tolist()
    assert "takes a folder" in cli("detect", *files, "--tables", files[0]).err
    with pytest.raises(cveval.InputError, match="one of classes"):
        cveval.evaluate_detections(*files).table("class")


def test_names_stay_text(cli, files, tmp_path):
    dataset = json.loads(files[0].read_text())
    dataset["categories"][0]["name"] = "=1+1\x1b[2J"
    (tmp_path / "gt.json").write_text(json.dumps(dataset))
    assert "=1+1\\x1b[2J" in cli("detect", tmp_path / "gt.json", files[1], "--per-class").out
    assert "\n'=1+1" in cli("detect", tmp_path / "gt.json", files[1], "--csv", "-").out


def test_bad_input_and_usage_exit_with_2(cli, files, tmp_path):
    copy = shutil.copy(files[1], tmp_path)
    for arguments, message in [
        ([files[0], "absent.json"], "absent.json"),
        ([*files, "--max-dets", "many"], "1,10,100"),
        ([*files, "--json", tmp_path / "no" / "a.json"], "folder does not exist"),
        ([files[0], copy, "--json", copy], "an input too"),
    ]:
        outcome = cli("detect", *arguments)
        assert (outcome.status, outcome.out) == (2, "")
        assert message in outcome.err


@pytest.mark.parametrize(
    ("trouble", "status"), [(OSError(errno.ENOSPC, "No space left"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_failed_write_leaves_the_old_file(cli, files, tmp_path, monkeypatch, trouble, status):
    def fail(_):
        raise trouble

    cveval.evaluate_detections(*files)
    (tmp_path / "a.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    assert cli("detect", *files, "--json", tmp_path / "a.json").status == status
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.json", "old")]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_closed_pipe_and_a_full_disk_give_no_traceback(files):
    program = "from cveval.cli.main import main; main()"
    cveval.evaluate_detections(*files)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed, open("/dev/full", "w") as full:
        piped, filled = (python(program, "detect", *files, stdout=out) for out in (closed, full))
    assert (piped.returncode, piped.stderr) == (141, "")
    assert (filled.returncode, filled.stderr) == (2, "error: output: No space left on device.\n")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_status_1_is_for_gates_alone(cli, files, tmp_path, monkeypatch):
    with open("/dev/full", "w") as full:
        assert (
            subprocess.run(
                [sys.executable, "-m", "cveval", "detect", "a", "b"], stderr=full
            ).returncode
            == 2
        )
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        statuses = [cli("detect", *files, "--json", to).status for to in (tmp_path / "a.json", "-")]
    assert statuses == [0, 2]
    monkeypatch.setattr("cveval.detection.task.score_table", lambda *_, **__: 1 / 0)
    outcome = cli("detect", *files)
    assert outcome.status == 3 and "ZeroDivisionError" in outcome.err


def test_an_output_replaces_only_an_earlier_one_in_an_input_folder(cli, datasets, tmp_path):
    gt, pred = (
        shutil.copytree(datasets / "voc" / "labelme", tmp_path / "gt"),
        datasets / "voc" / "predictions.csv",
    )
    before = (gt / "000001.json").read_bytes()
    assert "in the input folder" in cli("detect", gt, pred, "--json", gt / "000001.json").err
    assert (gt / "000001.json").read_bytes() == before
    masks = shutil.copytree(datasets / "masks" / "pred", tmp_path / "pred")
    words = ["masks", datasets / "masks" / "gt", masks, "--tables", masks]
    words += ["--json", masks / "a.json", "--csv", masks / "a.csv"]
    assert [cli(*words).status, cli(*words).status] == [0, 0]
    (masks / "images.csv").write_text("image,camera\n")
    assert "did not write it" in cli(*words).err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_groups_and_ends_with_an_example(cli, command):
    text = cli(command, "--help").out
    assert text.endswith(f"Example:\n  cveval {command} {COMMANDS[command].epilog}\n")
    if command not in ("run", "warmup"):  # They score nothing.
        assert text.index("\nOutput:\n") < text.index("  --json") < text.index("\nGates:\n")
        assert all(
            f"  {word}" in text for word in COMMANDS[command].epilog.split() if word[0] == "-"
        )


def imported_by(statement, *arguments):
    program = f"import sys\ntry: {statement}\nfinally: print(*sys.modules, file=sys.stderr)"
    outcome = python(program, *arguments, stdout=subprocess.DEVNULL)
    assert outcome.returncode == 0, outcome.stderr
    return set(outcome.stderr.split())


def test_help_and_import_load_nothing_heavy():
    modules = imported_by("import cveval.cli.main; cveval.cli.main.main(['--help'])")
    assert "cveval.cli.detect" in modules
    assert not modules & {"numba", "llvmlite", "numpy", "rich"}


def test_scoring_boxes_loads_no_mask_or_keypoint_kernel(files):
    modules = imported_by("import cveval; cveval.evaluate_detections(*sys.argv[1:])", *files)
    kernels = {name.split(".")[2] for name in modules if name.startswith("cveval.kernels.")}
    assert "boxes" in kernels
    assert not kernels & {"runs", "polygons", "instance_masks", "json_shapes", "keypoints"}
