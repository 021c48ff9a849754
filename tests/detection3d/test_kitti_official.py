"""KITTI against the stored values of its devkit."""

import json

import numpy as np
import pytest

import cveval

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
LEVELS = ("easy", "moderate", "hard")


def assert_official(gt, pred, expected, **options):
    tables = {"kitti": expected["official"]}
    if "loose" in expected:
        tables["kitti-loose"] = {
            name: row | expected["loose"][name] for name, row in expected["official"].items()
        }
    for protocol, table in tables.items():
        for points in 11, 40:
            result = cveval.evaluate_detections_3d(
                gt, pred, protocol=protocol, recall_points=points, **options
            )
            for name, row in result.per_class.items():
                for kind in "bbox", "aos", "bev", "3d":
                    wanted = table.get(name, {}).get(kind, {}).get(f"R{points}", [None] * 3)
                    found = [100 * row[f"{kind}_{level}"] for level in LEVELS]
                    np.testing.assert_allclose(found, np.array(wanted, float), 0, 1e-9)
        for name, curves in expected.get("precision_41_moderate", {}).items():
            for kind, curve in curves.items() if protocol == "kitti" else ():
                found = result.to_dict()["precision"][name][f"{kind}_moderate"]
                np.testing.assert_allclose(found, curve, 0, 1e-12)


@pytest.mark.parametrize(
    "name, run",
    [("kitti-val-220", "pred"), ("kitti-val-220", "pred_mono"), ("kitti-rules-synthetic", "pred")],
)
def test_runs(shared_data, name, run):
    folder = shared_data / name
    expected = json.loads((folder / "expected.json").read_text())["runs"][run]
    assert_official(folder / "label_2", folder / run, expected, image_set=folder / "val.txt")


def test_labels_against_themselves(shared_data, tmp_path):
    folder = shared_data / "kitti-val-220"
    for path in (folder / "label_2").iterdir():
        lines = [line for line in path.read_text().splitlines() if "DontCare" not in line]
        (tmp_path / path.name).write_text("".join(f"{line} 1.0\n" for line in lines))
    expected = json.loads((folder / "expected.json").read_text())["runs"]
    assert_official(folder / "label_2", tmp_path, expected["labels_as_predictions"])


def test_cases(shared_data):
    folder = shared_data / "kitti-rules-synthetic"
    for name, expected in json.loads((folder / "expected.json").read_text())["cases"].items():
        assert_official(
            folder / "cases" / name / "label_2", folder / "cases" / name / "pred", expected
        )
