"""How often 95% intervals and p-values are right, in seeded simulations on synthetic images.

python -m tests.analysis.coverage intervals|videos|findings|models detect|masks|blobs CLASSES

Test sets are drawn from a large population, in which the share of the n-th class goes as
n ** -tail and some images are hard for every model. cveval measures each image once. A subset is
then scored from those matches or counts by a short kernel, which a test holds to cveval's scores,
and the resampling is cveval's own.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from numba import njit

import cveval
from cveval.analysis.bootstrap import Resampling
from cveval.analysis.compare import corrected_p_values
from cveval.base.metrics import SCORE

TEST_SET, POPULATION, SETS_FOR_THE_TARGET = 500, 30_000, 1000
FRAMES, RECALL_POINTS = 10, np.linspace(0, 1, 101)


def long_tailed(rng, classes, size, tail=1.0):
    shares = 1 / np.arange(1, classes + 1) ** tail
    return rng.choice(classes, size, p=shares / shares.sum())


def detect(rng, classes, sloppiness, frames=1):
    """Give a result for each model. The frames of a video share objects, and most of the error."""
    videos = POPULATION // frames
    video = np.arange(videos).repeat(rng.integers(1, 9, videos))
    count, label = len(video), long_tailed(rng, classes, len(video))
    box = np.c_[rng.uniform(0, 500, (count, 2)), rng.uniform(30, 120, (count, 2))]
    hardness = rng.uniform(0.5, 1.5, videos)[video] * rng.uniform(0.6, 1.4, classes)[label]
    shared, image = rng.normal(0, 1, (count, 4)), video[:, None] * frames + np.arange(frames)
    label, box, hardness = (column.repeat(frames, 0) for column in (label, box, hardness))

    def rows(*columns):
        keys = ("image_id", "category_id", "bbox", "score")
        lists = (column.tolist() for column in (image.ravel(), *columns))
        return [dict(zip(keys, row, strict=False)) for row in zip(*lists, strict=True)]

    gt = {
        "images": [{"id": number} for number in range(POPULATION)],
        "categories": [{"id": number} for number in range(classes)],
        "annotations": rows(label, box),
    }
    for factor in sloppiness:
        error = (shared + rng.normal(0, 0.9, (count, 4))).repeat(frames, 0)
        error = (error + rng.normal(0, 0.4, box.shape)) * 0.15 * factor * hardness[:, None]
        found = np.abs(box + error * np.tile(box[:, 2:], 2))
        score = rng.normal(0.8, 0.15, len(box)) - np.abs(error).sum(axis=1)
        other = long_tailed(rng, classes, count).repeat(frames)
        pred = rows(label, found, score.round(3)) + rows(other, box, rng.beta(2, 4, len(box)))
        options = {"iou_thresholds": 0.7, "area_ranges": {}, "max_dets": 100}
        yield cveval.evaluate_detections(gt, pred, threads=1, **options)


def masks(rng, classes, sloppiness, frames=1):
    """The same for label images of four equal regions, in which scattered pixels are wrong."""
    videos = POPULATION // frames
    gt = long_tailed(rng, classes, (videos, 2, 2)).repeat(frames, 0).repeat(3, 1).repeat(3, 2)
    hardness = rng.uniform(0, 1, (videos, 1, 1))
    for factor in sloppiness:
        rate = (factor * hardness * rng.uniform(0.5, 1.5, hardness.shape)).repeat(frames, 0)
        other = long_tailed(rng, classes, hardness.shape).repeat(frames, 0)
        yield _scored(gt, np.where(rng.random(gt.shape) < rate, other, gt), classes)


def blobs(rng, classes, sloppiness, frames=1):
    """Label images with a steeper tail and regions of very unequal size, often missed whole."""
    videos = POPULATION // frames
    label, hardness = long_tailed(rng, classes, (videos, 4), 1.5), rng.random((videos, 1))
    ends = rng.dirichlet([0.5] * 4, videos).cumsum(axis=1)[:, :3, None]
    region = (ends < np.linspace(0, 1, 64)).sum(axis=1)
    hardness, luck = hardness * rng.uniform(0.2, 1.8, classes)[label], rng.random(label.shape)

    def painted(labels):
        return np.take_along_axis(labels, region, 1).reshape(-1, 8, 8).repeat(frames, 0)

    for factor in sloppiness:
        is_missed = 0.7 * luck + 0.3 * rng.random(label.shape) < 1.3 * factor * hardness
        rate, other = np.where(is_missed, 1, 0.3 * factor * hardness), rng.permutation(label)
        is_wrong = rng.random((POPULATION, 8, 8)) < painted(rate)
        yield _scored(painted(label), np.where(is_wrong, painted(other), painted(label)), classes)


def _scored(gt, pred, classes):
    pair = gt.astype(np.uint16), pred.astype(np.uint16)
    return cveval.evaluate_masks(*pair, num_classes=classes, ignore_index=None, threads=1)


@njit
def _iou(rows, classes, is_chosen):
    hits, union = np.zeros(classes), np.zeros(classes)
    for row in range(len(rows)):
        weight, label = is_chosen[rows[row, 0]], rows[row, 1]
        hits[label] += weight * rows[row, 2]
        union[label] += weight * (rows[row, 3] + rows[row, 4] - rows[row, 2])
    scores = hits / union
    return np.nanmean(scores), scores


@njit
def _ap(rows, classes, is_chosen):
    """Rows are (image, class, is an object, is a hit), with the predictions ranked."""
    objects, hits, ranked = np.zeros(classes), np.zeros(classes), np.zeros(classes)
    own = np.flatnonzero(is_chosen[rows[:, 0]])
    for row in own:
        objects[rows[row, 1]] += rows[row, 2]
        hits[rows[row, 1]] += rows[row, 3]
        ranked[rows[row, 1]] += 1 - rows[row, 2]
    best, area = np.zeros(classes), np.zeros(classes)
    for row in own[::-1]:
        label = rows[row, 1]
        if rows[row, 3]:
            best[label] = max(best[label], hits[label] / ranked[label])
            points = _points_up_to(hits[label] / objects[label])
            hits[label] -= 1
            points -= _points_up_to(hits[label] / objects[label]) if hits[label] else 0
            area[label] += best[label] * points
        ranked[label] -= 1 - rows[row, 2]
    scores = np.where(objects > 0, area / 101, np.nan)
    return np.nanmean(scores), scores


@njit
def _points_up_to(recall):
    nearest = int(100 * recall + 0.5)
    return nearest + (RECALL_POINTS[nearest] <= recall)


class Model:
    """What was measured of one model on the whole population."""

    def __init__(self, result):
        self.classes = len(result.per_class)
        if result.task == "masks":
            self.kernel, self.rows = _iou, result.image_counts
        else:
            table = result._evidence.table
            objects = np.c_[
                table.gt_image, table.gt_label, np.tile([1, 0], (len(table.gt_label), 1))
            ]
            pred = np.c_[table.image, table.label, 0 * table.label, table.hit[0] != 0]
            order = np.lexsort((table.rank, table.image, -table.score))
            self.kernel, self.rows = _ap, np.r_[objects, pred[order]].astype(np.int64)
        self.by_image = np.argsort(self.rows[:, 0])
        self.starts = np.searchsorted(self.rows[self.by_image, 0], np.arange(POPULATION + 1))

    def on(self, images):
        """Give a function from flags of these images to the mean score and each class's."""
        sizes = self.starts[images + 1] - self.starts[images]
        own = np.arange(sizes.sum()) + (self.starts[images + 1] - sizes.cumsum()).repeat(sizes)
        order = np.argsort(self.by_image[own])
        rows = self.rows[self.by_image[own[order]]]
        rows[:, 0] = np.arange(len(images)).repeat(sizes)[order]
        return partial(self.kernel, rows, self.classes)


class Pair:
    """Two models on a test set, with as much of a result as resampling reads."""

    def __init__(self, a, b, images):
        self.a, self.b, self.size = a.on(images), b.on(images), len(images)
        self.per_class = range(a.classes)

    def _rescore(self, chosen):
        is_chosen = np.bincount(chosen, minlength=self.size)
        (a, of_a), (b, of_b) = self.a(is_chosen), self.b(is_chosen)
        return {"one model": a, "difference": b - a}, {"class": of_b - of_a}

    _resample = _rescore

    def _unit_count(self):
        return self.size

    def _unit(self):
        return "image"

    def _metric(self, key):
        return SCORE.of_differences()


def _test_set(rng, frames=1):
    videos = np.sort(rng.choice(POPULATION // frames, TEST_SET // frames, replace=False))
    return (videos[:, None] * frames + np.arange(frames)).ravel()


def intervals(population, classes, trials, resamples, frames=1):
    """Give the share of intervals that cover the mean score of test sets, and their difference."""
    rng = np.random.default_rng(0)
    a, b = map(Model, population(rng, classes, (0.5, 0.4), frames))
    ways = {"images": None} | ({"videos": np.arange(TEST_SET) // frames} if frames > 1 else {})
    scores, ends = [], {way: [] for way in ways}
    for trial in range(max(trials, SETS_FOR_THE_TARGET)):
        pair, plan = Pair(a, b, _test_set(rng, frames)), Resampling(resamples, seed=trial)
        scores.append(list(pair._rescore(np.arange(TEST_SET))[0].values()))
        for way, groups in ways.items() if trial < trials else ():
            spread = plan.spread(pair, groups, 1, per_class=False)
            ends[way].append(list(plan.intervals(pair, spread).summary.values()))
    target = np.mean(scores, axis=0)[:, None]
    return {
        f"drawing {way}": ((found - target).prod(axis=2) <= 0).mean(axis=0).tolist()
        for way, found in ends.items()
    }


def findings(population, classes, trials, resamples, models=2):
    """Give the share of test sets with any false finding: without Holm's correction, and with."""
    rng = np.random.default_rng(0)
    first, *rivals = map(Model, population(rng, classes, [0.5] * models))
    found = []
    for trial in range(trials):
        images, plan = _test_set(rng), Resampling(resamples, seed=trial)
        pairs = [Pair(first, rival, images) for rival in rivals]
        spreads = [plan.spread(pair, None, 1) for pair in pairs]
        tests = [plan.p_values(p, None, 1, s) for p, s in zip(pairs, spreads, strict=True)]
        corrected = [list(p.values()) for p in corrected_p_values(spreads, tests)]
        is_found = (np.array([tests, corrected]) <= 0.05).any(axis=1)
        found.append([is_found[:, 1], is_found[:, 2:].any(axis=1)])
    return dict(zip(("any model", "any class"), np.mean(found, axis=0).tolist(), strict=True))


if __name__ == "__main__":
    kinds = {"intervals": intervals, "videos": partial(intervals, frames=FRAMES)}
    kinds |= {"findings": findings, "models": partial(findings, models=5)}
    populations = {"detect": detect, "masks": masks, "blobs": blobs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("population", choices=populations)
    parser.add_argument("classes", type=int)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--resamples", type=int, default=50)
    given = parser.parse_args()
    warnings.simplefilter("ignore", cveval.InputWarning)
    population = populations[given.population]
    print(kinds[given.kind](population, given.classes, given.trials, given.resamples))
