"""datasets/voc holds the same boxes in every format, so every pair of sides has one score."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cveval import InputError, evaluate_detections
from cveval.detection.prepare import prepare
from cveval.detection.protocols import build_protocol
from cveval.detection.result import score_inputs
from cveval.formats.read import Reading, read_gt, read_pred
from datasets import make_voc
from tests.fuzz import text_readers
from tests.reference import voc

TRUTHS = ["Annotations", "cvat.xml", "labelme", "openimages.csv", "text/gt", "yolo/labels/val"]
PREDICTIONS = ["results", "predictions.csv", "predictions.json", "text/pred", "yolo/predictions"]
OPTIONS = {"protocol": "coco", "pred_names": "names.txt", "images": "yolo/images/val"}


def summary(gt="Annotations", pred="results", **options):
    return evaluate_detections(gt, pred, **OPTIONS | options).summary


def same(ours, clean):
    return ours == pytest.approx(clean, abs=1e-12, nan_ok=True)


def test_the_generator_wrote_the_sample(datasets, tmp_path):
    drawn = make_voc.draw(images=8, detections=60, names=make_voc.NAMES, seed=12)
    make_voc.write_voc(tmp_path, drawn)
    make_voc.write_other_formats(tmp_path, drawn)
    texts = [path for path in tmp_path.rglob("*.*") if path.suffix != ".png"]
    assert len(texts) > 50
    for path in texts:
        assert path.read_text() == (datasets / "voc" / path.relative_to(tmp_path)).read_text()


@pytest.mark.parametrize("gt", TRUTHS)
def test_one_truth_serves_every_prediction(gt, sample):
    reading, _ = Reading.from_options(**OPTIONS)
    truth, clean = read_gt(gt, reading), summary()
    for pred in PREDICTIONS:
        inputs = prepare(truth, read_pred(pred, truth, reading), build_protocol("coco"))
        assert same(score_inputs(inputs, 1).summary, clean)
        assert not inputs.warnings


@pytest.mark.parametrize("gt", [".", "text/gt"])
def test_difficult_objects_reach_the_protocol(gt, sample, cli):
    twin = voc.evaluate(Path("Annotations"), Path("results"), eleven_point=True)
    flags = ["--protocol", "voc07", "--images", "Annotations", "--json", "-"]
    outcome = cli("detect", gt, "results", *flags)
    assert outcome.json["summary"]["mAP"] == pytest.approx(np.mean([*twin.values()]), abs=1e-14)


@pytest.mark.parametrize("gt", ["yolo", "yolo/data.yaml", "yolo/labels/val"])
def test_a_yolo_project_needs_no_options(gt, sample):
    result = evaluate_detections(gt, "yolo/predictions")
    assert same(result.summary, summary())
    assert list(result.per_class) == make_voc.NAMES


def test_a_yolo_split_may_be_a_list(sample):
    stems = Path("val.txt").read_text().split()
    Path("yolo/val.txt").write_text("".join(f"./images/val/{stem}.png\n" for stem in stems))
    Path("yolo/data.yaml").write_text("val: val.txt\nnames: [bicycle, dog, person]")
    assert read_gt("yolo", Reading()).images.ids == stems


def _commas(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text)


SAVED = {
    "mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CR and blank lines": lambda text: ("\n" + text.replace("\n", " \r\r")).encode(),
}
SEPARATED = {
    "decimal commas": _commas,
    "semicolons": lambda text: _commas(text.replace(" ", ";")),
    "commas": lambda text: text.replace(" ", ", "),
    "tabs and a comment": lambda text: "# run 3\n" + text.replace(" ", "\t"),
}


def _resaved(name, change):
    clean = summary()
    for path in [Path(name)] if Path(name).is_file() else Path(name).iterdir():
        path.write_bytes(change(path.read_text()))
    return same(summary(**{"gt" if name in TRUTHS else "pred": name}), clean)


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("name", TRUTHS + PREDICTIONS)
def test_encodings_and_line_ends(name, form, sample):
    assert _resaved(name, SAVED[form])


@pytest.mark.parametrize("form", SEPARATED)
@pytest.mark.parametrize("name", ["results", "text/gt", "yolo/labels/val", "yolo/predictions"])
def test_separators(name, form, sample):
    assert _resaved(name, lambda text: SEPARATED[form](text).encode())


@pytest.mark.filterwarnings(r"ignore:.*\('dog'\) in the scored images")
@pytest.mark.parametrize("gt", TRUTHS)
@pytest.mark.parametrize("pred", ["results", "predictions.json", "yolo/predictions"])
def test_an_image_set_restricts_both_sides(gt, pred, sample):
    chosen = Path("val.txt").read_text().split()
    assert same(summary(gt, pred, image_set="val.txt"), summary(image_ids=chosen))
    with pytest.raises(InputError, match="'absent'"):
        summary(gt, pred, image_set=[*chosen, "absent"])


def test_files_beside_the_annotations_are_passed_over(sample):
    clean = summary()
    for name in ("classes.txt", "README.roboflow.txt", "._000001.txt"):
        Path("yolo/labels/val", name).write_text(Path("names.txt").read_text())
    assert same(summary("yolo/labels/val"), clean)


def test_two_coco_files_load_no_other_reader(datasets):
    case = datasets.parent / "tests" / "cases" / "coco-float-ids"
    code = (
        "import sys, cveval; cveval.evaluate_detections(*sys.argv[1:]);"
        "print(*sorted(m for m in sys.modules if '.formats.' in m or m.endswith('.lists')))"
    )
    command = [sys.executable, "-c", code, case / "instances.json", case / "results.json"]
    loaded = subprocess.check_output(command, text=True).replace("cveval.formats.", "").split()
    loaded = [name for name in loaded if name.partition(".")[0] != "coco"]
    assert loaded == ["coco_json", "common", "common.context", "dispatch", "read", "registry"]


def test_fuzz():
    accepted = sum(text_readers.trial(np.random.default_rng(seed)) for seed in range(1200))
    assert 200 < accepted < 1000
