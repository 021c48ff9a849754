import numpy as np
import pytest

from cveval import InputError
from cveval.io.csv_table import doubtful_number, parse_table, read_table

CLEAN = "name,x,y\na b,1.5,2\nc,-3,4e2\n"
SAVED = {
    "clean": CLEAN.encode(),
    "mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "semicolons": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "titles": ("Results, run 3\n\n" + CLEAN).encode(),
    "padded titles": ("Results,,\n,,\n" + CLEAN + ",,\n").encode(),
    "header case": CLEAN.replace("name,x,y", " Name , X,Y ").encode(),
    "quoted": b'"name","x","y"\n"a b","1,5","2"\n"c", "-3","4e2"',
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "repeated header": CLEAN.replace("c,", "name,x,y\nc,").encode(),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("known", [(), ("name",)])
def test_saved_forms_give_the_clean_table(form, known, tmp_path):
    (tmp_path / "t.csv").write_bytes(SAVED[form])
    table = read_table(tmp_path / "t.csv", known=known)
    assert table.width == 3
    assert table.texts(table.find("label", "name")) == ["a b", "c"]
    assert table.numbers([table.find("x"), table.find("y")]).tolist() == [[1.5, 2], [-3, 400]]


@pytest.mark.parametrize(
    ("text", "header", "values"),
    [
        ("1,2\n3,4\n", None, [[1, 2], [3, 4]]),
        ("1 2\n3  4\n", None, [[1, 2], [3, 4]]),
        ("0,5;1\n2;3,5\n", None, [[0.5, 1], [2, 3.5]]),
        ("score\n0,5\n1\n2,5\n", ["score"], [[0.5], [1], [2.5]]),
        ("My run\nscore\n1\n2\n", ["score"], [[1], [2]]),
        ("0,1\n0.5,0.25\n", ["0", "1"], [[0.5, 0.25]]),
        ("0,1\n0.5,0.5\n0,1\n", ["0", "1"], [[0.5, 0.5], [0, 1]]),
        ("0,1\n1,0\n", None, [[0, 1], [1, 0]]),
        (",0,1\n0,1,0\n", ["", "0", "1"], [[0, 1, 0]]),
    ],
)
def test_optional_header(text, header, values):
    table = parse_table(text, "t")
    assert table.header == header
    assert table.numbers(range(table.width)).tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n\n3,oops\n4,5\n", "line 4, column 'y': 'oops'"),
        ("x,y\n1,nan\n", "line 2, column 'y'"),
        ("x,y\n1,\n3,4\n", "line 2, column 'y'"),
        ("1,oops\n3,4\n", "line 1, column 2"),
        ("x,y\n1,2\n3\n4,5\n", "line 3: this row has 1 cells"),
        ('x,y\n"1,234",2\n', "decimals or thousands"),
        ("x;y\n1.234;2,5\n", "decimals or thousands"),
        ('x,y\n1,"2\n3,4\n', "line 2: a quoted cell does not end"),
        ("\n\n", "no rows"),
    ],
)
def test_faults_are_placed(text, message):
    with pytest.raises(InputError, match=message):
        parse_table(text, "t").numbers([0, 1])


def test_numbers_round_as_float_does():
    values = np.random.default_rng(0).normal(size=(50, 3))
    text = "\n".join(";".join(map(repr, row)) for row in values.tolist())
    for form in (text, text.replace(".", ",")):
        assert np.array_equal(parse_table(form, "t").numbers(range(3)), values)


def test_a_padded_row_is_a_title_only_above_numbers():
    assert parse_table("Run two,,\n1,2,3\n4,5,6\n", "t").lines == [2, 3]
    assert parse_table("a.png,,\nb.png,2,3\nc.png,5,6\n", "t", header=False).lines == [1, 2, 3]
    assert parse_table("NA,,\n1,2,3\n4,5,6\n", "t", header=False).lines == [1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "x;seen\n303;0,85\n1.700;0,85\n",
        "x\tseen\n1.200\t1\n1.700\t0,85\n",
        'x,seen\n303,"0,85"\n-1.700,1\n',
        "x;seen\n303;0.85\n1,700;0.85\n",
        "x;seen\n303;1\n1.700;1\n",
    ],
)
def test_a_mark_that_may_group_thousands_is_refused(text):
    with pytest.raises(InputError, match=r"line \d, column 'x'.*decimals or thousands"):
        parse_table(text, "t").numbers([0])


@pytest.mark.parametrize(
    "text",
    [
        "x;seen\n2;0,85\n1,700;0,85\n",
        "x;seen\n2.000;1\n1.700;1\n",
        "x;seen\n2;0.85\n1.700;1\n",
        'x,note\n2,"a, b"\n1.700,c\n',
        'x,tags\n2.0,"1,2"\n1.700,3\n',
    ],
)
def test_a_mark_that_the_table_shows_to_be_decimal(text):
    assert parse_table(text, "t").numbers([0]).tolist() == [[2], [1.7]]


def test_loose_cells_that_may_group_thousands():
    lines = ["a.png 0,5 1.700", "0.5 1,700", "0.5 1.700", "0,5 1,700"]
    assert [doubtful_number(line.split()) for line in lines] == [2, 1, None, None]
