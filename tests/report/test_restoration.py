"""What the report shows of restored images."""

import cv2
import numpy as np
import pytest

import cveval
from cveval.drawing.canvas import Photographs
from tests.report.reading import cards, click, found, legend


@pytest.mark.parametrize("shape", [(300, 400, 3), (40, 400)])
def test_the_worst_part_is_shown_pixel_for_pixel(tmp_path, shape):
    gt = np.random.default_rng(0).integers(0, 200, shape, np.uint8)
    pred = gt.copy()
    pred[-14:-4, 386:396] += 30
    for name, image in ("gt", gt), ("pred", pred):
        cv2.imwrite(str(tmp_path / f"{name}.png"), image)
    result = cveval.evaluate_restoration(tmp_path / "gt.png", tmp_path / "pred.png", crop_border=4)
    (picture,) = result._explorer().draw(0, Photographs(None))
    assert picture.views["whole"][2].layers[0].values.sum() == 30 * 100
    top, panels = max(4, shape[0] - 100), picture.views["worst part"]
    assert panels[2].title == f"error at 300, {top}"
    for panel, image in zip(panels[:2], (gt, pred), strict=True):
        (photo,) = panel.layers
        assert photo.is_exact and np.array_equal(photo.image, image[top:-4, 300:-4])


def test_a_bar_leads_to_its_pair(datasets, visit, tmp_path):
    result = cveval.evaluate_restoration(datasets / "restoration/gt", datasets / "restoration/pred")
    cveval.write_report(result, tmp_path / "a.html")
    page, names = visit(tmp_path / "a.html"), [name for name, _ in result.worst_images(2)]
    assert cards(page)[:2] == names and legend(page)[0].startswith("absolute error")
    click(page, f"svg a[*|href$='{names[1]}']")
    assert found(page) == 1 and cards(page) == names[1:]
