"""What the report and the tables show of tracks of masks."""

import numpy as np

import cveval
from cveval.annotations import rle
from cveval.geometry.tracks import frame_ious
from tests.report.reading import click, legend, listing


def track(*widths):
    """Each frame has a mask of this many columns, or none."""
    masks = (np.tile(np.arange(8) < width, (4, 1)) for width in widths)
    return [{"size": [4, 8], "counts": rle.encode(m).decode()} if m.any() else None for m in masks]


def test_each_frame_has_its_own_iou():
    about = {"video_id": 1, "category_id": 1}
    tracks = track(1, 1, 1, 1, 1), track(4, 4, 0, 4, 0)
    gt = {
        "videos": [{"id": 1, "width": 8, "height": 4, "length": 5}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [about | {"id": at + 1, "segmentations": tracks[at]} for at in range(2)],
    }
    pred = [about | {"score": 0.9, "segmentations": track(4, 3, 0, 0, 2)}]
    inputs = cveval.evaluate_detections(gt, pred)._inputs("This")
    ious = frame_ious(inputs.gt, 1, inputs.pred, 0)
    assert np.array_equal(ious, [1, 0.75, np.nan, 0, 0], equal_nan=True)


def test_a_class_leads_to_videos_and_to_their_curves(datasets, visit, tmp_path):
    result = cveval.explain(datasets / "videos/gt.json", datasets / "videos/results.json")
    assert list(result.table("videos"))[:2] == list(result.table("objects"))[:2]
    assert list(result.table("videos"))[:2] == ["video", "video_id"]
    assert "Worst videos" in str(result) and result.to_dict()["unit"] == "video"
    cveval.write_report(result, tmp_path / "a.html")
    page = click(visit(tmp_path / "a.html"), "#classes td:first-child a")
    assert {row["video"] for row in listing(page)} <= set(result.table("videos")["video"])
    click(page, "#views >> text=IoU by frame")
    assert "true positive" in legend(page)
