"""How often the 95% interval of a difference covers the truth, in a seeded simulation.

python -m tests.analysis.coverage detect|masks [TRIALS] [RESAMPLES]

The population is a large synthetic set, on which the difference between two models is known.
Each trial compares them on a test set that is drawn from it.
"""

import sys

import numpy as np

import cveval

POPULATION, TEST_SET, CLASSES = 4000, 150, 3


def detections(rng):
    """A function from image numbers to both models' results. Some images are hard for both."""
    scenes = []
    for _ in range(POPULATION):
        count, hardness = rng.integers(1, 7), rng.uniform(0.5, 1.5)
        boxes = np.c_[rng.uniform(0, 400, (count, 2)), rng.uniform(30, 120, (count, 2))]
        labels = rng.integers(CLASSES, size=count).tolist()
        sides = [[(label, box, 1) for label, box in zip(labels, boxes.tolist(), strict=True)]]
        for sloppiness in (0.08, 0.07):
            error = rng.normal(0, sloppiness * hardness, (count, 4))
            found = boxes + error * np.tile(boxes[:, 2:], 2)
            scores = (rng.normal(0.8, 0.1, count) - np.abs(error).sum(axis=1)).round(2)
            stray = (int(rng.integers(CLASSES)), [450, 450, 50, 50], round(rng.uniform(0, 0.6), 2))
            sides.append([*zip(labels, found.tolist(), scores.tolist(), strict=True), stray])
        scenes.append(sides)

    def evaluate(chosen):
        truths, *models = (
            [
                {"image_id": image, "category_id": label, "bbox": box, "score": score}
                for image, scene in enumerate(chosen)
                for label, box, score in scenes[scene][side]
            ]
            for side in range(3)
        )
        gt = {
            "images": [{"id": image} for image in range(len(chosen))],
            "categories": [{"id": label} for label in range(CLASSES)],
            "annotations": truths,
        }
        return [cveval.evaluate_detections(gt, model, threads=1) for model in models]

    return evaluate


def masks(rng):
    """The same for label images."""
    gt = rng.integers(CLASSES, size=(POPULATION, 2, 2), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    hardness, models = rng.uniform(0, 1, (POPULATION, 1, 1)), []
    for sloppiness in (0.5, 0.4):
        wrong = rng.random(gt.shape) < sloppiness * hardness * rng.uniform(0.5, 1.5, hardness.shape)
        models.append(np.where(wrong, rng.integers(CLASSES, size=gt.shape, dtype=np.uint8), gt))
    return lambda chosen: [cveval.evaluate_masks(gt[chosen], m[chosen], threads=1) for m in models]


def simulate(task, trials=1000, resamples=1000):
    rng = np.random.default_rng(0)
    evaluate = {"detect": detections, "masks": masks}[task](rng)
    a, b = (next(iter(result.summary.values())) for result in evaluate(np.arange(POPULATION)))
    covered = 0
    for trial in range(trials):
        results = evaluate(rng.integers(POPULATION, size=TEST_SET))
        comparison = cveval.compare(*results, resamples=resamples, seed=trial, threads=1)
        low, high = comparison.intervals.summary[comparison.metric]
        covered += low <= b - a <= high
    return covered / trials


if __name__ == "__main__":
    print(simulate(sys.argv[1], *map(int, sys.argv[2:])))
