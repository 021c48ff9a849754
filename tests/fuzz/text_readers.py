"""The text and XML kernels against their general routes, and every reader against damage."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from cveval import InputError, InputWarning, evaluate_detections
from cveval.formats.common.text_rows import parse_files, scan_files
from cveval.formats.dota import _any_labels, _plain_labels
from cveval.formats.voc_scan import scan_pages
from cveval.formats.voc_xml import parse_page
from tests.fuzz import PIECES, TEXT_PIECES, XML_PIECES, confined, damage, data_sets

SAMPLE = Path(__file__).parents[2] / "datasets" / "voc"
POLYGONS = b"0 0.1 0.1 0.5 0.1 0.5 0.6\n2 0.2 0.2 0.9 0.3 0.8 0.9 0.1 0.7\n"
POSES = b"0 0.5 0.5 0.4 0.4 0.4 0.4 2 0.6 0.6 1\n1 0.3 0.3 0.2 0.2 0.3 0.3 2 0 0 0\n"
SHAPES = (
    b'{"shapes":[{"label":"dog","points":[[1,2],[90,2],[50,70]],"group_id":1},'
    b'{"label":"dog","points":[[99,99],[90,90]],"shape_type":"circle"}],'
    b'"imageWidth":500,"imageHeight":375}'
)
BRUSHED = (
    b'<annotations><image name="000001.png" width="500" height="375">'
    b'<mask label="dog" rle="1, 4, 1" left="7" top="9" width="3" height="2" group_id="1"/>'
    b'<polygon label="dog" points="1,2;90,2;50,70" group_id="1"/></image></annotations>'
)
TRACKED = b"0 0.1 0.1 0.5 0.1 0.5 0.6 0.9 3\n1 0.5\n2 0.2 0.2 0.9 0.3 0.8 0.9 0.1 0.7 0.4\n"
NO_HEADER = b"000001.png,10,20,50,60,dog\n000002.png,,,,,\n"
DESCRIPTION = f"path: {SAMPLE / 'yolo'}\nval: images/val\nnames: [bicycle, dog, person]\n".encode()
# The side, the sample's file, what stands in for its content, and what is compared.
TARGETS = [
    ("gt", "Annotations/000001.xml", None, "bbox"),
    ("gt", "cvat.xml", None, "bbox"),
    ("gt", "cvat.xml", BRUSHED, "segm"),
    ("gt", "openimages.csv", NO_HEADER, "bbox"),
    ("gt", "labelme/000001.json", None, "bbox"),
    ("gt", "labelme/000001.json", SHAPES, "segm"),
    ("gt", "openimages.csv", None, "bbox"),
    ("gt", "text/gt/000001.txt", None, "bbox"),
    ("gt", "yolo/data.yaml", DESCRIPTION, "bbox"),
    ("gt", "yolo/labels/val/000001.txt", None, "bbox"),
    ("gt", "yolo/labels/val/000001.txt", POLYGONS, "segm"),
    ("gt", "yolo/labels/val/000001.txt", POSES, "keypoints"),
    ("pred", "yolo/predictions/000001.txt", TRACKED, "bbox"),
    ("pred", "yolo/predictions/000001.txt", POSES.replace(b"\n", b" 0.5\n"), "bbox"),
    ("pred", "predictions.csv", None, "bbox"),
    ("pred", "predictions.json", None, "bbox"),
    ("pred", "results/comp4_det_test_dog.txt", None, "bbox"),
    ("pred", "text/pred/000001.txt", None, "bbox"),
    ("pred", "yolo/predictions/000001.txt", None, "bbox"),
]


def trial(rng):
    kinds = (rows_agree, pages_agree, corners_agree, only_input_errors, data_sets.trial)
    return kinds[rng.integers(len(kinds))](rng)


def some_files(rng, patterns, pieces):
    paths = sorted(SAMPLE.glob(rng.choice(patterns)))
    contents = [paths[at].read_bytes() for at in rng.integers(len(paths), size=rng.integers(1, 4))]
    return [damage(rng, data, pieces) if rng.random() < 0.6 else data for data in contents]


def rows_agree(rng):
    contents = some_files(rng, ["results/*", "text/pred/*", "yolo/labels/val/*"], TEXT_PIECES)
    paths = ["file"] * len(contents)
    if (fast := scan_files(paths, contents)) is None:
        return False
    general = parse_files(paths, contents)
    for field, value in vars(fast).items():
        assert np.array_equal(value, getattr(general, field)), (field, contents)
    return True


def pages_agree(rng):
    contents = some_files(rng, ["Annotations/*"], XML_PIECES)
    # Edits between elements leave more files well-formed than edits anywhere.
    lines = contents[0].split(b"\n")
    lines.insert(rng.integers(len(lines) + 1), XML_PIECES[rng.integers(30)])
    contents.append(b"\n".join(lines))
    pages = scan_pages(["page"] * len(contents), contents)
    for page, content in zip(pages, contents, strict=True):
        assert page is None or page == parse_page("page", content, "file"), content
    return pages[0] is not None


def corners_agree(rng):
    (content, *_) = some_files(rng, ["../aerial/labelTxt/*"], TEXT_PIECES)
    if (fast := _plain_labels(content)) is None:
        return False
    try:
        assert fast == _any_labels(content, "file"), content
    except InputError as error:
        raise AssertionError(content) from error
    return True


def only_input_errors(rng):
    role, name, content, iou_type = TARGETS[rng.integers(len(TARGETS))]
    sample = SAMPLE / name
    pieces = PIECES.get(sample.suffix, TEXT_PIECES)
    content = damage(rng, content or sample.read_bytes(), pieces)
    options = {"iou_type": iou_type, "images": SAMPLE / "yolo/images/val", "threads": 1}
    options |= {"protocol": "coco" if iou_type != "bbox" else str(rng.choice(["coco", "voc07"]))}
    options |= {"sigmas": [0.1, 0.1]} if iou_type == "keypoints" else {}
    options |= {"pred_names": SAMPLE / "names.txt"} if rng.random() < 0.8 else {}
    options |= {"class_names": SAMPLE / "names.txt"} if rng.random() < 0.5 else {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", InputWarning)
        path = Path(folder) / sample.name
        path.write_bytes(content)
        other = SAMPLE / "text/pred/000001.txt" if iou_type == "bbox" else []
        sides = (path, other) if role == "gt" else (SAMPLE / "Annotations", path)
        try:
            with confined(folder, SAMPLE):
                evaluate_detections(*sides, **options)
        except InputError:
            return False
        except Exception as error:
            raise AssertionError((name, content, options)) from error
    return True
