import pytest

from cveval import InputError
from cveval.images.palette import read_palette
from cveval.io.lists import read_class_names, read_image_set, read_label_map


@pytest.fixture
def file(tmp_path):
    def write(text, name="list.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("no\r\n\r\ncafé table\r\n", "a.txt"),
        ('# classes\nno,,\n"café table",,\n', "a.csv"),
        ("name\nno\ncafé table", "a.txt"),
        ("id;name\n1;café table\n0;no", "a.csv"),
        ("no, café table", "a.txt"),
        ('["no", "café table"]', "a.json"),
        ('{"id2label": {"0": "no", "1": "café table"}}', "a.json"),
        ("# label:color_rgb:parts:actions\nno:0,0,0::\ncafé table:48,1,2::", "labelmap.txt"),
        ("__ignore__\nno\ncafé table\n", "labels.txt"),
        ("Pixel Value, Class\n0, no\n1, café table", "_classes.csv"),
        ("Idx,Ratio,Name\n1,0.5,café table\n0,0.1,no", "objectInfo150.csv"),
        ("Classes of run 3\n\nIdx,Ratio,Name\n1,0.5,café table\n0,0.1,no", "a.csv"),
        ("Idx\tRatio\tName\n1\t0.5\tcafé table\n0\t0.1\tno", "objectInfo150.txt"),
        ('{"name": "nnU-Net", "labels": {"no": 0, "café table": "1"}}', "dataset.json"),
        ('{"name": "Decathlon", "labels": {"0": "no", "1": "café table"}}', "dataset.json"),
        ("names:\n  0: no\n  1: café table", "a.yaml"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_class_names(file, text, name, encoding):
    assert read_class_names(file(text, name, encoding)) == {0: "no", 1: "café table"}


@pytest.mark.parametrize("text", ["a\nb c\na", "a -1\nb c  1\n", '"a"\r\n\r\n"b c"'])
def test_image_set(file, text):
    assert read_image_set(file(text)) == ["a", "b c"]


@pytest.mark.parametrize("text", ["7 0\n8 -1", "old,new\n7,0\n8,-1", "7 -> 0 # road\n8: -1"])
def test_label_map(file, text):
    assert read_label_map(file(text), "label_map") == {7: 0, 8: -1}


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3 sky\n255 0 0 Void",
        "name,r,g,b\nsky,1,2,3\nvoid,255,0,0",
        "#010203 sky\n#ff0000 void",
        "# label:color_rgb:parts:actions\nsky:1,2,3::\nvoid:255,0,0::",
    ],
)
def test_palette(file, text):
    palette = read_palette(file(text), 99)
    assert (palette.colours, palette.labels, palette.names[0]) == ((0x030201, 255), (0, 99), "sky")


@pytest.mark.parametrize(
    ("read", "text", "words"),
    [
        (read_class_names, "\n", "no list of names"),
        (read_class_names, "0 a\n1 b\n1 c", "line 3.*twice"),
        (read_image_set, "", "no image names"),
        (lambda path: read_label_map(path, ""), "1 2\n3 x", "line 2"),
        (lambda path: read_palette(path, 255), "0 0 0\n1 2", "line 2"),
        (lambda path: read_label_map(path, ""), "new,old\n0,7", "line 1"),
        (lambda path: read_label_map(path, ""), "7,0\n#REF!,1", "line 2"),
        (lambda path: read_palette(path, 255), "B,G,R\n1,2,3", "line 1"),
        (lambda path: read_palette(path, 255), "0 1 2 3", "line 1"),
        (lambda path: read_palette(path, 255), "0 0 256", "0 to 255"),
        (lambda path: read_palette(path, 255), "1 1 1\n1 1 1", "line 2.*too"),
    ],
)
def test_refusals(file, read, text, words):
    with pytest.raises(InputError, match=f"list.txt.*{words}"):
        read(file(text))


def test_regions_of_nnunet_name_no_label(file):
    text = '{"labels": {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "enhancing": [3]}}'
    assert read_class_names(file(text, "a.json")) == {
        0: "background",
        1: "1",
        2: "2",
        3: "enhancing",
    }


def test_yaml_anchors_serve_but_do_not_blow_up(file):
    assert read_class_names(file("all: &a [x, y]\nnames: *a", "a.yaml")) == {0: "x", 1: "y"}
    text = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    with pytest.raises(InputError, match="anchors"):
        read_class_names(file(text, "a.yaml"))


@pytest.mark.parametrize("given", [5, None])
def test_a_value_of_the_wrong_type(given):
    for read in (read_class_names, read_image_set, lambda value: read_palette(value, 255)):
        with pytest.raises(InputError):
            read(given)


@pytest.mark.parametrize(
    "title", ["", "Labels of the survey\n", '"# label:color_rgb:parts:actions"\n']
)
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_cvat_labelmap_as_a_spreadsheet_saves_it(file, title, quote):
    lines = ["background:0,0,0::", "road:128,64,128::", "car:0,0,142::"]
    text = title + "".join(f"{quote}{line}{quote}\n" for line in lines)
    assert read_class_names(file(text)) == {0: "background", 1: "road", 2: "car"}


def test_a_damaged_line_of_a_cvat_labelmap_shifts_no_class(file):
    with pytest.raises(InputError, match=r"line 1: .*NAME:R,G,B"):
        read_class_names(file("background:0,n/a,0::\nroad:128,64,128::\ncar:0,0,142::\n"))
