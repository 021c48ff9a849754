"""`cveval classify` and `cveval regress`, on files as people save them."""

import csv
import gzip
import io
import re

import numpy as np
import pytest

from cveval import evaluate_classification
from cveval.results.export import as_csv
from tests.fuzz import sample_tables

LABELS = "id,label\na,cat\nb,dog\nc,dog\nd,cat\n"
NUMBERS = "0\n1\n1\n0\n"
ROWS = ".9,.1\n.2,.8\n.6,.4\n.7,.3\n"
SHUFFLED = "d,.3,.7\nc,.4,.6\na,.1,.9\nb,.8,.2\n"
NAMED_TOO = "id,label,class_name\na,0,cat\nb,1,dog\nc,1,dog\nd,0,cat\n"
ONE_FILE = "image_index,gtLabel,pred_label,max_prob,prob_0,prob_1\n"
ONE_FILE += "0,0,0,.9,.9,.1\n1,1,1,.8,.2,.8\n2,1,0,.6,.6,.4\n3,0,0,.7,.7,.3\n"
SPECIES = "true_species,pred_species,confidence\na,a,.9\nb,b,.8\nb,a,.6\na,a,.7\n"
TOGETHER = "id,y_true,y_pred,score\na,0,0,.1\nb,1,1,.8\nc,1,0,.4\nd,0,0,.3\n"


@pytest.fixture
def run(cli, tmp_path):
    def on_texts(command, first, second, *flags):
        paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
        for path, text in zip(paths, (first, second), strict=True):
            path.write_text(text, encoding="utf-8")
        return cli(command, *paths, *flags, "--json", "-")

    return on_texts


def test_samples(cli, datasets):
    folder = datasets / "classification"
    text = cli("classify", folder / "labels.csv", folder / "scores.csv", "--json", "-").json
    flags = ["--logits", "--class-names", folder / "classes.txt", "--json", "-"]
    binary = cli("classify", folder / "labels.npy", folder / "logits.npy", *flags).json
    assert text["summary"] == pytest.approx(binary["summary"], abs=1e-4)
    assert list(text["per_class"]) == list(binary["per_class"])
    assert text["confusion"] == binary["confusion"]
    truth, predicted, valid = (
        datasets / "regression" / f"{name}.npy" for name in ("depth", "depth_pred", "valid")
    )
    summary = cli("regress", truth, predicted, "--mask", valid, "--json", "-").json["summary"]
    errors = np.abs(np.load(truth) - np.load(predicted))[np.load(valid)]
    assert summary["MAE"] == pytest.approx(errors.mean())


@pytest.mark.parametrize(
    ("labels", "scores", "flags"),
    [
        (NUMBERS, ROWS, []),
        (NUMBERS, ROWS.replace(",", " "), []),
        (NUMBERS, "p1,p2\n" + ROWS, []),
        (NUMBERS, "x,y\n" + ROWS, []),
        ("1\n2\n2\n1\n", "class_1,class_2\n" + ROWS, []),
        ("label\nFALSE\nTRUE\nTRUE\nFALSE\n", "False,True\n" + ROWS, []),
        ("0.0\n1.0\n1.0\n0.0\n", "score\n.1\n.8\n.4\n.3\n", []),
        (",0\n0,0\n1,1\n2,1\n3,0\n", ",0,1\n0,.9,.1\n1,.2,.8\n2,.6,.4\n3,.7,.3\n", []),
        (LABELS, "id,dog,cat\n" + SHUFFLED, []),
        (LABELS, "ID,DOG,CAT\n" + SHUFFLED, []),
        (LABELS, "ID,DOG,CAT\n" + SHUFFLED, ["--class-names", "cat,dog"]),
        (LABELS, "Image ID,prob_dog,prob_cat\n" + SHUFFLED, []),
        (LABELS, ("id,dog,cat\n" + SHUFFLED).replace(",", ";").replace(".", "0,"), []),
        (LABELS, "file,dog,cat\nv/b.jpg,.8,.2\nv/a.jpg,.1,.9\nv/c.jpg,.4,.6\nv/d.jpg,.3,.7\n", []),
        ("a,cat\nb,dog\nc,dog\nd,cat\n", SHUFFLED, ["--class-names", "dog,cat"]),
        ("id,label\na,0\nb,1\nc,1\nd,0\n", "id,dog,cat\n" + SHUFFLED, ["--class-names", "cat,dog"]),
        ("image,cat,dog\na,1,0\nb,0,1\nc,0,1\nd,1,0\n", "image,dog,cat\n" + SHUFFLED, []),
        (TOGETHER, TOGETHER, ["--pred-column", "score"]),
        (NUMBERS, "fold,a,b\n0,.9,.1\n1,.2,.8\n0,.6,.4\n1,.7,.3\n", []),
        (NUMBERS, "p0,p1,confidence,correct\n" + ROWS.replace("\n", ",.5,1\n"), []),
        (NUMBERS, "class 0,class 1,loss\n" + ROWS.replace("\n", ",.5\n"), []),
        (*["label,score\n0,.1\n1,.8\n1,.4\n0,.3\n"] * 2, []),
        (NUMBERS, "p_0,p_1,entropy\n" + ROWS.replace("\n", ",.5\n"), []),
        (NUMBERS, "prob_0,prob_1,logit_0,logit_1\n" + ROWS.replace("\n", ",.5,-2.5\n"), []),
        ("id,species,fold\na,cat,0\nb,dog,1\nc,dog,0\nd,cat,1\n", "id,dog,cat\n" + SHUFFLED, []),
        ("id,dog,fold\na,0,1\nb,1,0\nc,1,0\nd,0,1\n", "id,dog,fold\n" + SHUFFLED, []),
        ("id,cat,true frog\na,1,0\nb,0,1\nc,0,1\nd,1,0\n", "id,true frog,cat\n" + SHUFFLED, []),
        (LABELS, "id,prob_cat\na,.9\nb,.2\nc,.6\nd,.7\n", []),
        (LABELS, "id,P(Dog)\na,.1\nb,.8\nc,.4\nd,.3\n", []),
        (NUMBERS, "cat_score\n.9\n.2\n.6\n.7\n", ["--class-names", "cat,dog"]),
        (NUMBERS, "logit_0\n.1\n.8\n.4\n.3\n", []),
        (NAMED_TOO, "id,dog,cat\n" + SHUFFLED, []),
        (NAMED_TOO, "id,dog_prob\na,.1\nb,.8\nc,.4\nd,.3\n", []),
        (NAMED_TOO.replace("label,class_name", "label_id,label"), "id,p1,p0\n" + SHUFFLED, []),
        (LABELS.replace("cat", "caf\xe9"), "id,dog,cafe\u0301\n" + SHUFFLED, []),
        (LABELS.replace("a,", "\xe9,"), "id,dog,cat\n" + SHUFFLED.replace("a,", "e\u0301,"), []),
        (ONE_FILE, ONE_FILE, []),
    ],
)
def test_forms_of_csv(run, labels, scores, flags):
    result = run("classify", labels, scores, *flags).json
    assert result["warnings"] == []
    assert result["summary"]["accuracy"] == 0.75
    assert result["summary"]["log_loss"] == pytest.approx(-np.log([0.9, 0.8, 0.4, 0.7]).mean())


@pytest.mark.parametrize(
    ("labels", "scores", "words"),
    [
        (LABELS, "id,label\nd,cat\nc,cat\nb,dog\na,cat\n", "hard labels"),
        (NUMBERS, "a,b,remarks\n" + ROWS.replace("\n", ",seen\n"), "'remarks' holds text"),
        (LABELS, "cat,dog\n" + ROWS, "paired by position"),
        (TOGETHER, TOGETHER, "'y_pred' is scored, and not 'score'"),
        (SPECIES, SPECIES, "'pred_species' is scored"),
        (NUMBERS, "prob_0\n.9\n.2\n.6\n.7\n", "score of class '0'"),
        (NUMBERS, "n,a,b\n5,.9,.1\n6,.2,.8\n7,.6,.4\n8,.7,.3\n", "'n' does not fit"),
        (
            NUMBERS,
            "loss,a,b,ok\n.5,.9,.1,1\n.7,.2,.8,1\n.9,.6,.4,0\n.3,.7,.3,1\n",
            "'loss', 'ok' does",
        ),
        (LABELS, "id,class_id,class_name\na,0,cat\nb,1,dog\nc,0,cat\nd,0,cat\n", "hard labels"),
        ("0\n0\n1\n1\n0\n", "0\n0.1\n0.8\n0.4\n0.3\n", "header that pandas writes"),
    ],
)
def test_doubts_are_voiced(run, labels, scores, words):
    outcome = run("classify", labels, scores)
    assert words in outcome.err and outcome.json["summary"]["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("command", "first", "second", "words"),
    [
        ("classify", LABELS, "id,cat,dog\na,1,0\n", "no row for 3 of the ids"),
        ("classify", LABELS + "a,dog\n", "id,dog,cat\n" + SHUFFLED, "line 6: the id 'a' is repe"),
        ("classify", LABELS, "id,dog,cow\n" + SHUFFLED, "line 2: the label 'cat' is unknown"),
        ("classify", LABELS.replace("b,dog", "b,NA"), ROWS, "line 3, column 'label'"),
        ("classify", NUMBERS, ROWS.replace(".8", "nan"), "line 2, column 2"),
        (
            "classify",
            "id,cat,dog\na,1,0\n",
            "id,dog,kitten\na,0.5,0.5\n",
            "Spell the classes alike",
        ),
        ("classify", "id,species,age\na,cat,0\nb,dog,1\n", "0\n1\n", "--gt-column"),
        ("classify", NUMBERS, "PK\x03\x04", "neither a .npy file nor CSV"),
        ("classify", NUMBERS, "label,score\n0,.9\n1,.8\n0,.6\n0,.7\n", "the confidence in 'label'"),
        ("classify", "animal\na\nb\na\nb\na\nb\n", "guess\na\nb\na\nb\na\na\n", "a header or a"),
        ("regress", "1,0\n2,1\n3,1\n", "3,0\n2,1\n1,0\n", "ids or values"),
        ("regress", ",y\n0,1\n1,2\n", ",y\n1,2\n0,1\n", "another order"),
        ("regress", "year,z\n1,1\n2,2\n", "year,z\n1,5\n2,3\n", "same values in column 'year'"),
        ("regress", "1\n2\n", "1\n2\n3\n", "shape"),
        ("regress", "target,output\n1,2\n", "target,output\n1,2\n", "--pred-column"),
        ("regress", "id,age\na,1\nb,\n", "id,age\na,1\nb,2\n", "line 3, column 'age'"),
    ],
)
def test_errors(run, command, first, second, words):
    outcome = run(command, first, second)
    assert (outcome.status, outcome.out) == (2, "") and words in outcome.err


def test_damaged_and_pickled_arrays(cli, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    (tmp_path / "empty.npy").touch()
    for path in tmp_path.iterdir():
        outcome = cli("regress", path, path)
        assert outcome.status == 2 and f"{path.name}: this .npy file" in outcome.err


def test_regression_tables(run, tmp_path):
    def error(*arguments):
        return run("regress", *arguments).json["summary"]["MAE"]

    assert error("id,x,y\na,1,2\nb,3,4\n", "y,x,id\n4,7,b\n6,1,a\n") == 2
    both = "actual,predicted,fold\n1,2,0\n5,2,1\n"
    assert error(both, both) == 2
    both = "true_x,true_y,pred_y,pred_x\n1,2,4,3\n5,6,8,7\n"
    assert error(both, both) == 2
    both = "count,predictedCount,fold\n1,2,0\n5,2,1\n"
    assert error(both, both) == 2
    assert error("true_airspeed,height\n1,2\n", "height,true_airspeed\n6,1\n") == 2
    assert error("1\n5\n", "0\n2.0\n2.0\n") == 2  # Only pandas' header makes it longer.
    assert error("0\n1.5\n", "1\n4.5\n") == error("0\n1\n", "0\n5\n") == 2
    both = "key,a,b\n1,1,2\n2,5,2\n"
    assert error(both, both, "--gt-column", "a", "--pred-column", "b", "--id-column", "key") == 2
    mask = tmp_path / "mask.csv"
    mask.write_text("id,valid\nc,1\na,1\nb,0\n")
    assert error("id,z\na,1\nb,nan\nc,5\n", "id,z\nb,\na,2\nc,2\n", "--mask", mask) == 2


def test_gzipped_tables(cli, tmp_path):
    paths = [tmp_path / "gt.csv.gz", tmp_path / "pred.csv.gz"]
    for path, text in zip(paths, (LABELS, "id,dog,cat\n" + SHUFFLED), strict=True):
        path.write_bytes(gzip.compress(text.encode("utf-16")))
    assert cli("classify", *paths, "--json", "-").json["summary"]["accuracy"] == 0.75
    paths[0].write_bytes(paths[0].read_bytes()[:-9])
    assert "gt.csv.gz: damaged gzip" in cli("classify", *paths).err


@pytest.mark.parametrize(
    ("command", "first", "second", "remedy"),
    [
        (
            "classify",
            "id,kind,age\na,cat,3\nb,dog,1\n",
            "id,label\na,cat\nb,dog\n",
            "--gt-column kind",
        ),
        ("classify", "a,b\n0,7\n1,7\n", "0\n1\n", "--gt-column a"),
        ("classify", "0\n1\n", "y_pred,score\n1,.2\n0,.9\n", "--pred-column score"),
        ("classify", "cat\ndog\n", "1\n0\n", "--class-names dog,cat"),
        ("classify", "cat\ndog\n", ".1,.9\n.8,.2\n", "--class-names dog,cat"),
        ("classify", "0\n1\n", "2.5,-1\n0,3\n", "--logits"),
        ("classify", "0\n1\n", "20.5\n70\n", "--threshold 50"),
        ("classify", "id,k,y\n1,a,0\n1,b,1\n", "id,k,y\n2,b,1\n2,a,0\n", "--id-column k"),
        ("regress", "target\n1\n2\n", "target,out\n5,1\n6,2\n", "--pred-column out"),
        ("regress", "id,file,y\n1,a,3\n2,b,1\n", "id,file,y\n3,b,1\n4,a,3\n", "--id-column file"),
        ("regress", "0\n1\n2\n", "7\n1\n2\n", "--mask mask.csv"),
    ],
)
def test_advice_works_when_followed(run, tmp_path, monkeypatch, command, first, second, remedy):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mask.csv").write_text("0\n1\n1\n")
    flag = remedy.split()[0]
    assert flag in run(command, first, second).err
    mended = run(command, first, second, *remedy.split())
    assert flag not in mended.err
    assert mended.json["summary"]["accuracy" if command == "classify" else "R2"] == 1


def test_a_column_is_not_compared_with_itself_in_silence(cli, tmp_path):
    (path := tmp_path / "both.csv").write_text("measured,estimate\n1,2\n5,2\n")
    assert "compared with itself" in cli("regress", path, path).err
    mended = cli("regress", path, path, "--gt-column", "measured", "--pred-column", "estimate")
    assert (mended.status, mended.err) == (0, "")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_names_stay_text_in_csv(delimiter):
    names = [
        "=1+1",
        " @a",
        "a\r=1",
        "b\n+1",
        "c;-1",
        "d\t=1",
        "\x1b]0;x\x07",
        "\x9b2J",
        "caf\xe9-1",
    ]
    text = as_csv(evaluate_classification(range(9), np.eye(9), class_names=names))
    cells = [cell for row in csv.reader(io.StringIO(text, ""), delimiter=delimiter) for cell in row]
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)
    assert not re.search("[\r\x1b\x07\x9b]", text) and "\ncaf\xe9-1," in text


def test_fuzz():
    assert 50 < sum(sample_tables.trial(np.random.default_rng(seed)) for seed in range(400)) < 300


def test_numbers_stay_the_keys_where_names_say_the_same(run):
    for scores, keys in (("prob_dog", ["0", "1"]), ("prob_cat", ["dog", "cat"])):
        text = f"id,{scores}\na,.1\nb,.8\nc,.4\nd,.3\n"
        assert list(run("classify", NAMED_TOO, text).json["per_class"]) == keys


def test_a_row_of_totals_is_pointed_out(run):
    text = "image,count\na,1\nb,2\nTotal,3\n"
    assert "line 4: the row 'Total' seems" in run("regress", text, text).err
