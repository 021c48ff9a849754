"""Data sets that the `datasets` package makes of local files, and the outputs of pipelines."""

import json

import numpy as np
import pytest
from PIL import Image

import cveval
from cveval import InputError

datasets = pytest.importorskip("datasets")
if not hasattr(datasets, "Dataset"):
    pytest.skip(
        "this project's datasets/ hides Hugging Face's: see .ci/run", allow_module_level=True
    )
pytestmark = pytest.mark.filterwarnings("error::cveval.errors.InputWarning")

NAMES = ["dog", "cat"]
# By image: the class, and the corners.
OBJECTS = {7: [(0, [60, 50, 90, 90]), (1, [5, 5, 45, 25])], 3: [], 5: [(1, [40, 30, 70, 95])]}


def found(label, score, *box):
    box = dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return {"score": score, "label": label, "box": box}


# The cats rank true, false, true, so that their AP is (51 + 50 * 2 / 3) / 101. No dog is found.
OUTPUTS = [
    [found("cat", 0.9, 5, 5, 45, 25)],
    [found("cat", 0.8, 5, 5, 45, 25)],
    [found("cat", 0.7, 40, 30, 70, 95)],
]
AP = pytest.approx((51 + 50 * 2 / 3) / 101 / 2)


def dataset(box_format="xywh", *, as_structs=False, has_area=True):
    datasets.disable_progress_bars()
    fields = {
        "id": datasets.Value("int64"),
        "bbox": datasets.List(datasets.Value("float32"), length=4),
        "category": datasets.ClassLabel(names=NAMES),
    } | ({"area": datasets.Value("int64")} if has_area else {})
    rows = []
    for key, objects in OBJECTS.items():
        own = [
            {"id": 1, "category": label, "area": (c - a) * (d - b)}
            | {"bbox": [a, b, c, d] if box_format == "xyxy" else [a, b, c - a, d - b]}
            for label, (a, b, c, d) in objects
        ]
        own = [{name: one[name] for name in fields} for one in own]
        own = own if as_structs else {name: [one[name] for one in own] for name in fields}
        rows.append({"image_id": key, "image": Image.new("L", (100, 100)), "objects": own})
    lists = {name: datasets.List(kind) for name, kind in fields.items()}
    features = {"image_id": datasets.Value("int64"), "image": datasets.Image()}
    features["objects"] = datasets.List(fields) if as_structs else lists
    return datasets.Dataset.from_list(rows, datasets.Features(features))


def ap(gt, pred, **options):
    return cveval.evaluate_detections(gt, pred, **options).summary["AP"]


@pytest.mark.parametrize("as_structs", [False, True])
@pytest.mark.parametrize("box_format", ["xywh", "xyxy"])
def test_a_data_set_in_memory_and_on_disk(tmp_path, box_format, as_structs):
    gt, keyed = dataset(box_format, as_structs=as_structs), dict(zip(OBJECTS, OUTPUTS, strict=True))
    assert ap(gt, iter(OUTPUTS)) == AP
    assert ap(gt.select([2, 1, 0]), OUTPUTS[::-1]) == AP
    assert ap(gt.remove_columns("image_id"), OUTPUTS) == AP
    gt.to_parquet(tmp_path / "test.parquet")
    gt.save_to_disk(tmp_path / "saved", num_shards=2)
    datasets.load_from_disk(tmp_path / "saved").map(lambda _: {"seen": 1})
    for given in (tmp_path / "test.parquet", tmp_path / "saved", gt.to_iterable_dataset()):
        assert ap(given, keyed) == AP
    evaluator = cveval.DetectionEvaluator(gt)
    evaluator.update(pred=keyed)
    assert evaluator.compute().summary["AP"] == AP


def test_boxes_that_could_be_either_are_refused():
    gt = dataset("xyxy", has_area=False)
    with pytest.raises(InputError, match="Say which with box_format"):
        ap(gt, OUTPUTS)
    assert ap(gt, OUTPUTS, box_format="xyxy") == AP
    with pytest.raises(InputError, match="pred has 2 images and gt has 3 rows"):
        ap(dataset(), [[], OUTPUTS[0]])
    with pytest.raises(InputError, match=r"has the splits 'test'"):
        ap(datasets.DatasetDict(test=gt), OUTPUTS)


def test_a_folder_of_images_with_its_metadata(tmp_path):
    lines = [
        {"file_name": f"{row['image_id']}.png", "objects": row["objects"]} for row in dataset()
    ]
    (tmp_path / "metadata.jsonl").write_text("\n".join(map(json.dumps, lines)))
    pred = {line["file_name"]: output for line, output in zip(lines, OUTPUTS, strict=True)}
    assert ap(tmp_path, pred, class_names=NAMES) == AP


def test_segmentation():
    labels = np.uint8([[0, 0, 1, 1]] * 2)
    gt = datasets.Dataset.from_dict({"annotation": [Image.fromarray(labels)]})
    cat = np.uint8([[0, 255, 255, 255]] * 2)
    segments = [
        {"score": None, "label": name, "mask": Image.fromarray(mask)}
        for name, mask in (("cat", cat), ("dog", 255 - cat))
    ]
    result = cveval.evaluate_masks(gt["annotation"], [segments], class_names=NAMES)
    assert result.summary["mIoU"] == pytest.approx((1 / 2 + 2 / 3) / 2)
    for given, pred, names, message in [
        (gt, segments, NAMES, "whole data set"),
        (gt["annotation"], segments, None, "Give class_names"),
        (gt["annotation"], segments[:1], NAMES, "without a class"),
    ]:
        with pytest.raises(InputError, match=message):
            cveval.evaluate_masks(given, [pred], class_names=names)
    objects = [{"labels": ["cat"], "masks": cat[None] > 0}]
    assert ap(objects, [[segments[0] | {"score": 0.9}]], iou_type="segm") == pytest.approx(1)


def test_classification(tmp_path):
    features = datasets.Features(label=datasets.ClassLabel(names=NAMES))
    gt = datasets.Dataset.from_dict({"label": [0, 1, 1, 0]}, features)
    gt.to_parquet(tmp_path / "gt.parquet")
    outputs = [
        [{"label": "cat", "score": cat}, {"label": "dog", "score": 1 - cat}]
        for cat in (0.2, 0.9, 0.3, 0.1)
    ]
    best = [[max(output, key=lambda one: one["score"])] for output in outputs]
    for given in (gt, gt["label"], tmp_path / "gt.parquet"):
        assert cveval.evaluate_classification(given, outputs).summary["accuracy"] == 0.75
        with pytest.warns(cveval.InputWarning, match="hard labels"):
            assert cveval.evaluate_classification(given, best).summary["accuracy"] == 0.75
