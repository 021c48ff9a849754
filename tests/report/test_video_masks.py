"""What the report shows of video masks."""

import numpy as np
import pytest

import cveval
from cveval.drawing.canvas import Photographs
from cveval.drawing.pictures import Photo
from tests.report.reading import held
from tests.video_masks.sets import sequence, write


@pytest.mark.parametrize(("objects", "true", "given"), [(2, 1, 1), (1, 255, 1), (1, 1, 255)])
def test_each_object_is_drawn_in_its_worst_frame(tmp_path, objects, true, given):
    for seed, name in enumerate("ab"):
        gt, pred = sequence(seed, objects=objects)
        write(tmp_path / "gt" / name, gt * true)
        write(tmp_path / "pred" / name, pred * given)
        write(tmp_path / "images" / name, gt * 0 + 100 * seed, "{:05}.jpg", mode="L")
    result = cveval.evaluate_video_masks(tmp_path / "gt", tmp_path / "pred")
    explorer, table = result._explorer(), result.table("frames")
    over_time, *frames = explorer.draw(1, Photographs(str(tmp_path / "images")))
    assert list(over_time.views) == ["J", "F"] and len(frames) == objects
    for picture in frames:
        id = int(explorer.items[0].columns["object"][picture.rows[0]].removeprefix("b_"))
        own = (np.array(table["sequence"]) == "b") & (table["id"] == id)
        frame = table["frame"][own][(table["J"] + table["F"])[own].argmin()]
        photo, errors = picture.views["errors"][0].layers
        assert isinstance(photo, Photo) and (photo.image == 100).all()
        assert (errors.labels == (gt[frame] == id) + 2 * (pred[frame] == id)).all()


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
def test_arrays_are_drawn_over_time_only(tmp_path):
    gt, pred = sequence(0)
    result = cveval.evaluate_video_masks([gt, gt * 0], [pred, pred * 0])
    cveval.write_report(result, tmp_path / "report.html")
    assert [one["title"] for one in held(tmp_path / "report.html")["pictures"]] == ["over time"]
