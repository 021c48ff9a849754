import pytest

from cveval import InputError, evaluate_detections


def test_a_short_line_is_refused_though_a_long_one_makes_up_for_it(tmp_path):
    (tmp_path / "a.txt").write_text("0 0 9 0\n9 9 0 9 ship 0 0 0 5 0 5 5 0 5 ship 0\n")
    with pytest.raises(InputError, match="line 1"):
        evaluate_detections(tmp_path / "a.txt", [], gt_format="dota")


@pytest.mark.parametrize("gt_format", [None, "dota"])
@pytest.mark.parametrize("between", [" ", "\t", ";"])
def test_a_point_beside_decimal_commas_is_refused(between, gt_format, write):
    lines = "gsd:1\n0 0 9,5 0 9,5 9 0 9 ship 0\n0 0 1.700 0 1.700 9 0 9 ship 0"
    write({"gt/a.txt": lines.replace(" ", between)})
    with pytest.raises(InputError, match=r"line 3: '1\.700' has a point"):
        evaluate_detections("gt", [], gt_format=gt_format)


def test_it_is_refused_in_results_too(write):
    results = "a 0,9 0 0 1.700 0 1.700 9 0 9"
    write({"gt/a.txt": "0 0 1700 0 1700 9 0 9 ship 0", "pred/Task1_ship.txt": results})
    with pytest.raises(InputError, match=r"line 1: '1\.700' has a point"):
        evaluate_detections("gt", "pred")
