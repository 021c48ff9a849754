import pytest

from cveval import InputError, evaluate_detections


def test_a_short_line_is_refused_though_a_long_one_makes_up_for_it(tmp_path):
    (tmp_path / "a.txt").write_text("0 0 9 0\n9 9 0 9 ship 0 0 0 5 0 5 5 0 5 ship 0\n")
    with pytest.raises(InputError, match="line 1"):
        evaluate_detections(tmp_path / "a.txt", [], gt_format="dota")
