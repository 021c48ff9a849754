"""Damaged tables of samples and lists of classes: scored, or refused with a message."""

import tempfile
import warnings
from pathlib import Path

from cveval import InputError, evaluate_classification, evaluate_regression
from cveval.io.lists import read_class_names
from tests.fuzz import damage

PIECES = [
    *(b",", b";", b"\t", b"\n", b'"', b" ", b"0", b"1.5", b"nan", b"-", b":", b"[", b"{", b"\0"),
    *(b"label", b"id", b"fold", b"true_", b"pred_", b"prob_", b"\xe9", b"&a ", b"*a", b"[]"),
]
TABLES = [
    b"image,label,class_name\na,0,cat\nb,1,dog\nc,1,dog\n",
    b"image,prob_dog,prob_cat,fold\nc,.5,.5,0\nb,.8,.2,1\na,.1,.9,2\n",
    b'row,gt_label,pred_label,pred_score\n0,"cat",cat,.5\n1,dog,cat,.7\n2,dog,dog,.9\n',
    b"true_x;true_y;pred_y;pred_x\n1;2;3,5;4\n0;1;2;2\n5;5;5;5\n",
    b"0\n0.25\n1.0\n0.5\n",
    b"image,prob_cat\na,.9\nb,.2\nc,.4\n",
]
LISTS = {
    "a.txt": b"# label:color_rgb:parts:actions\nsky:0,0,0::\nsea:1,2,3::\n",
    "a.csv": b"Idx,Ratio,Name\n1,0.5,wall\n2,0.1,sky\n",
    "a.json": b'{"labels": {"background": 0, "whole": [1, 2], "core": [2]}}',
    "b.json": b'[{"name": "sky"}, {"name": "sea"}]',
    "a.yaml": b"all: &a [x, y]\nnames: *a\n",
}


def trial(rng):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if rng.random() < 0.2:
                path = Path(folder, rng.choice(list(LISTS)))
                path.write_bytes(damage(rng, LISTS[path.name], PIECES))
                return bool(read_class_names(path))
            paths = [Path(folder, name) for name in ("gt.csv", "pred.csv")]
            for path in paths:
                path.write_bytes(damage(rng, TABLES[rng.integers(len(TABLES))], PIECES))
            evaluate = evaluate_classification if rng.random() < 0.7 else evaluate_regression
            return bool(str(evaluate(paths[0], paths[rng.integers(2)])))
        except InputError:
            return False
