"""Values that are scored as given, with a warning. tests/cases has more, through the CLI."""

import numpy as np
import pytest

from cveval import DetectionEvaluator, evaluate_detections

pytestmark = pytest.mark.filterwarnings("ignore::cveval.InputWarning")
IMAGES = 60


def rows(**fields):
    """Two objects in each image, one of each class, with scores from 0.05 to 1."""
    pairs = [(image, label) for image in range(IMAGES) for label in (1, 2)]
    scores = np.linspace(0.05, 1, len(pairs)).tolist()
    return [
        {"image_id": image, "category_id": label, "bbox": [100 * label, 5, 40, 40], "score": score}
        | fields
        for (image, label), score in zip(pairs, scores, strict=True)
    ]


def dataset(annotations):
    classes = [{"id": at, "name": name} for at, name in enumerate(["cat", "dog", "hound"], 1)]
    images = [{"id": image} for image in range(IMAGES)]
    return {"images": images, "categories": classes, "annotations": annotations}


def in_batches(gt, pred):
    evaluator = DetectionEvaluator(gt=gt, box_format="xywh")
    for image in range(IMAGES):
        own = [row for row in pred if row["image_id"] == image]
        keys = {"boxes": "bbox", "scores": "score", "labels": "category_id"}
        batch = {name: np.array([row[key] for row in own]) for name, key in keys.items()}
        evaluator.update([batch | {"image_id": image}])
    return evaluator.compute()


def rescored(scores):
    return [row | {"score": score} for row, score in zip(rows(), scores.tolist(), strict=True)]


@pytest.mark.parametrize("evaluate", [evaluate_detections, in_batches])
@pytest.mark.parametrize(
    ("objects", "pred", "message"),
    [
        (rows(), rows(), None),
        (rows(area=1), rows(), "120 of 120 objects have an area of 1 or less"),
        (rows(area=0)[:2] + rows()[2:], rows(), None),
        (rows(iscrowd=1)[2:] + rows()[:2], rows(), "118 of 120 objects are crowds"),
        (rows(iscrowd=1)[:20] + rows()[20:], rows(), None),
        (rows() + rows(bbox=[9, 9, 0, 5])[:1], rows(), "1 objects have a width or height of 0"),
        (rows(), rescored(np.linspace(0.2501, 0.9, 120)), "no score is below 0.25"),
        (rows(), rescored(np.linspace(0.78, 0.99, 120)), None),
        (rows(), rows(score=0.5), None),
        (
            rows(),
            [row | {"category_id": 2 * row["category_id"] - 1} for row in rows()],
            "'dog' is never predicted, while 'hound'",
        ),
        (rows(), rows()[::2] + rows(category_id=3)[:12], None),
    ],
)
def test_files_and_batches_warn_alike(objects, pred, message, evaluate):
    warnings = evaluate(dataset(objects), pred).warnings
    assert [message in text for text in warnings] == [True] if message else not warnings


@pytest.mark.parametrize(
    ("sigmas", "warned"), [([0.26, 0.79], True), ([0.026, 0.079], False), ([0.5, 0.5], False)]
)
def test_sigmas_that_were_not_divided(sigmas, warned):
    poses = rows(keypoints=[110, 10, 2, 120, 20, 2])
    result = evaluate_detections(dataset(poses), poses, iou_type="keypoints", sigmas=sigmas)
    assert any("divide them by 10" in text for text in result.warnings) == warned
