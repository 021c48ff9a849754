"""`cveval classify` and `cveval regress`, on files as people save them."""

import numpy as np
import pytest

LABELS = "id,label\na,cat\nb,dog\nc,dog\nd,cat\n"
NUMBERS = "0\n1\n1\n0\n"
ROWS = ".9,.1\n.2,.8\n.6,.4\n.7,.3\n"
SHUFFLED = "d,.3,.7\nc,.4,.6\na,.1,.9\nb,.8,.2\n"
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
        ("1,0\n2,1\n3,1\n4,0\n", "4,0\n3,0\n2,1\n1,0\n", "taken for ids"),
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
        ("classify", "id,species,fold\na,cat,0\nb,dog,1\n", "0\n1\n", "--gt-column"),
        ("classify", NUMBERS, "PK\x03\x04", "neither a .npy file nor CSV"),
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
    both = "key,a,b\n1,1,2\n2,5,2\n"
    assert error(both, both, "--gt-column", "a", "--pred-column", "b", "--id-column", "key") == 2
    mask = tmp_path / "mask.csv"
    mask.write_text("id,valid\nc,1\na,1\nb,0\n")
    assert error("id,z\na,1\nb,nan\nc,5\n", "id,z\nb,\na,2\nc,2\n", "--mask", mask) == 2
