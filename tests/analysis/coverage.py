"""How often the 95% interval covers its target, in a seeded simulation on synthetic images.

python -m tests.analysis.coverage detect|masks CLASSES [TRIALS] [RESAMPLES] [TAIL]

The target is the mean score of test sets of one size, which are drawn from a large population.
The share of the n-th class goes as n ** -TAIL, and some images are hard for both of two models.
It prints the coverage for one model, and for their difference.
"""

import sys
import warnings

import numpy as np

import cveval
from cveval.detection.merging import take_images
from cveval.detection.result import build_result

TEST_SET, POPULATION, SETS_FOR_THE_TARGET = 500, 30_000, 1000


def long_tailed(rng, classes, size, tail=1.0):
    shares = 1 / np.arange(1, classes + 1) ** tail
    return rng.choice(classes, size, p=shares / shares.sum())


def detections(rng, classes, tail=1.0):
    """A function from rising image numbers to both models' results."""
    image = np.arange(POPULATION).repeat(rng.integers(1, 9, POPULATION))
    count, label = len(image), long_tailed(rng, classes, len(image), tail)
    box = np.c_[rng.uniform(0, 500, (count, 2)), rng.uniform(30, 120, (count, 2))]
    hardness = rng.uniform(0.5, 1.5, POPULATION)[image] * rng.uniform(0.6, 1.4, classes)[label]
    shared = rng.normal(0, 1, (count, 4))

    def rows(*columns):
        keys = ("image_id", "category_id", "bbox", "score")
        return [
            dict(zip(keys, row, strict=False))
            for row in zip(*(c.tolist() for c in columns), strict=True)
        ]

    gt = {
        "images": [{"id": number} for number in range(POPULATION)],
        "categories": [{"id": number} for number in range(classes)],
        "annotations": rows(image, label, box),
    }
    wholes = []
    for sloppiness in (0.075, 0.06):
        error = (shared + rng.normal(0, 1, (count, 4))) * sloppiness * hardness[:, None]
        found = np.abs(box + error * np.tile(box[:, 2:], 2))
        score = rng.normal(0.8, 0.15, count) - np.abs(error).sum(axis=1)
        pred = rows(image, label, found, score.round(3))
        pred += rows(
            image, long_tailed(rng, classes, count, tail), box, rng.beta(2, 4, count).round(3)
        )
        options = {"iou_thresholds": 0.7, "area_ranges": {}, "max_dets": 100}
        wholes.append(cveval.evaluate_detections(gt, pred, threads=1, **options)._evidence)

    return lambda chosen: [
        build_result(
            take_images(whole.table, np.sort(chosen)),
            whole.classes,
            whole.protocol,
            settings={"image_count": len(chosen)},
            warnings=[],
            threads=1,
        )
        for whole in wholes
    ]


def masks(rng, classes, tail=1.0):
    """The same for label images, each with four regions."""
    gt = (
        long_tailed(rng, classes, (POPULATION, 2, 2), tail)
        .astype(np.uint16)
        .repeat(3, 1)
        .repeat(3, 2)
    )
    hardness, models = rng.uniform(0, 1, (POPULATION, 1, 1)), []
    for sloppiness in (0.5, 0.4):
        wrong = rng.random(gt.shape) < sloppiness * hardness * rng.uniform(0.5, 1.5, hardness.shape)
        other = long_tailed(rng, classes, (POPULATION, 1, 1), tail).astype(np.uint16)
        models.append(np.where(wrong, other, gt))
    options = {"num_classes": classes, "ignore_index": None, "threads": 1}
    return lambda chosen: [cveval.evaluate_masks(gt[chosen], m[chosen], **options) for m in models]


def simulate(task, classes, trials=300, resamples=50, tail=1):
    rng = np.random.default_rng(0)
    evaluate = {"detect": detections, "masks": masks}[task](rng, classes, tail)
    scores, ends = [], []
    for trial in range(max(trials, SETS_FOR_THE_TARGET)):
        results = evaluate(np.sort(rng.choice(POPULATION, TEST_SET, replace=False)))
        metric = next(iter(results[0].summary))
        a, b = (result.summary[metric] for result in results)
        scores.append((a, b - a))
        if trial < trials:
            plan = {"resamples": resamples, "seed": trial, "threads": 1}
            both = cveval.bootstrap(results[0], **plan), cveval.compare(*results, **plan)
            ends.append([one.intervals.summary[metric] for one in both])
    target, (low, high) = np.mean(scores, axis=0), np.transpose(ends, (2, 0, 1))
    return ((low <= target) & (target <= high)).mean(axis=0).tolist()


if __name__ == "__main__":
    warnings.simplefilter("ignore", cveval.InputWarning)
    print(simulate(sys.argv[1], *map(int, sys.argv[2:])))
