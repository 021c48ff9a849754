"""What the report shows of 3D boxes."""

import numpy as np
import pytest

import cveval
from cveval.detection3d.frames import OUTCOMES
from cveval.drawing.canvas import Photographs
from tests.report.counts import follow_counts
from tests.report.reading import click, found, legend

SETS = {
    "kitti": ("kitti/label_2", "kitti/pred"),
    "nuscenes": ("nuscenes", "nuscenes/results_nusc.json"),
}
CAR = "Car 0 0 0 100 100 200 200 1.5 2 4 {right} 1.5 {ahead} -1.5707963"


@pytest.mark.parametrize("most_exact", [0, 30_000])
@pytest.mark.parametrize("name", SETS)
def test_the_objects_add_up_to_the_tables(datasets, monkeypatch, name, most_exact):
    monkeypatch.setattr("cveval.drawing.objects._MOST_EXACT", most_exact)
    result = cveval.evaluate_detections_3d(*(datasets / side for side in SETS[name]))
    (items,), bands = result._explorer().items, result.table("distances")
    label, band = (
        np.take(*items.columns[key][:1], items.columns[key].codes) for key in ("class", "distance")
    )
    for code, outcome in enumerate(OUTCOMES[:3]):
        own = items.counted() & (items.columns["outcome"].codes == code)
        by_frame = np.bincount(items.unit, own, result._unit_count())
        assert by_frame.tolist() == result._unit_scores()[outcome].tolist()
        cells = zip(bands["class"], bands["distance"], strict=True)
        by_band = [(own & (label == one) & (band == far)).sum() for one, far in cells]
        assert by_band == bands[outcome].tolist()


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
def test_ahead_is_up_and_what_is_too_far_is_said(tmp_path):
    lines = {
        "gt": [CAR.format(right=10, ahead=30)],
        "pred": [CAR.format(right=0, ahead=900) + " 1"],
    }
    for side, own in lines.items():
        (tmp_path / side).mkdir()
        (tmp_path / side / "000000.txt").write_text("\n".join(own))
    result = cveval.evaluate_detections_3d(tmp_path / "gt", tmp_path / "pred")
    (picture,) = result._explorer().draw(0, Photographs(None))
    *_, vehicle, car = picture.views["from above"][0].layers[0].shapes
    # The outline starts with a line from the centre to the front, which is 2 m long.
    metre = (car.at[0] - car.at[1])[1] / 2
    assert np.allclose((car.at[0] - vehicle.at[0]) / metre, (10, -28.5), atol=0.2)
    assert picture.note.startswith("without 1 box")


def test_a_count_leads_to_its_objects(datasets, visit, tmp_path):
    result = cveval.evaluate_detections_3d(*(datasets / side for side in SETS["kitti"]))
    cveval.write_report(result, tmp_path / "a.html")
    page, bands = visit(tmp_path / "a.html"), result.table("distances")
    assert follow_counts(page, "table:has-text('worst frames') td:last-child a") == 5
    assert {"the vehicle", "ground truth, missed"} <= set(legend(page))
    click(page, "section:has-text('AP by distance') td:nth-child(2) a")
    assert found(page) == bands["gt"][0] + bands["FP"][0] > 0


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
def test_without_predictions_every_object_is_missed(datasets, tmp_path):
    for path in (datasets / "kitti/label_2").iterdir():
        (tmp_path / path.name).touch()
    result = cveval.evaluate_detections_3d(datasets / "kitti/label_2", tmp_path)
    (items,) = result._explorer().items
    assert items.counted().sum() == result.table("frames")["FN"].sum() == len(items.unit)
    cveval.write_report(result, tmp_path / "a.html", report_images=1)
