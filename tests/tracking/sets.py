"""Seeded sequences that are full of ties and empties, and TrackEval's values for them."""

import contextlib
import importlib.util
import io
import os

import numpy as np
import pytest

HOTA = ["HOTA", "DetA", "AssA", "LocA", "DetRe", "DetPr", "AssRe", "AssPr", "OWTA"]
SAME = "MOTA MOTP MODA sMOTA IDSW Frag MT PT ML IDF1 IDP IDR IDTP IDFP IDFN".split()  # noqa: SIM905
# Our name of each figure, and TrackEval's.
NAMES = {name: name for name in HOTA + SAME} | {
    "TP": "CLR_TP",
    "FP": "CLR_FP",
    "FN": "CLR_FN",
    "recall": "CLR_Re",
    "precision": "CLR_Pr",
}


def random_sequence(rng, most_tracks=12, most_frames=12):
    """Rows of both sides. On a coarse grid, equal boxes and equal overlaps are everywhere."""
    tracks, frames = rng.integers(1, most_tracks + 1), rng.integers(1, most_frames + 1)
    step, spread = rng.choice([0.1, 1, 5, 10]), rng.choice([2, 4, 12])
    jitter = rng.choice([0, 0, 0.3])
    homes = rng.integers(spread, size=(tracks, 2))

    def side(presence, id_count):
        rows = []
        for frame in rng.permutation(frames)[: frames - rng.integers(3)] + 1:
            seen = rng.permutation(np.flatnonzero(rng.random(tracks) < presence))
            seen = seen[: 1 if rng.random() < 0.1 else None]
            ids = np.arange(id_count) if rng.random() < 0.6 else rng.permutation(id_count)
            corner = homes[seen] + rng.integers(-1, 2, (len(seen), 2)) * (rng.random() < 0.6)
            size = rng.choice([0, -2, 3, 4, 6], (len(seen), 2), p=[0.01, 0.01, 0.18, 0.7, 0.1])
            boxes = step * (np.hstack([corner, size]) + rng.normal(0, jitter, (len(seen), 4)))
            rows += np.column_stack([np.full(len(seen), frame), ids[seen] * 3, boxes]).tolist()
        return np.reshape(rows, (-1, 6))

    gt, pred = side(rng.choice([0.5, 0.9, 1]), tracks), side(rng.choice([0.5, 0.9]), tracks + 2)
    labels = np.where(rng.random(len(gt)) < rng.choice([1, 0.7]), 1, rng.integers(1, 14, len(gt)))
    flags = (labels == 1) & (rng.random(len(gt)) < 0.95)
    gt = np.column_stack([gt, flags, labels, np.ones(len(gt))])
    return gt, np.column_stack([pred, np.ones(len(pred)), -np.ones((len(pred), 3))])


def as_text(rows):
    return "".join(",".join(f"{value:.17g}" for value in row) + "\n" for row in rows)


def write_tree(folder, sequences):
    """MOTChallenge's folders, from a (gt, pred) for each name."""
    (folder / "pred").mkdir(parents=True)
    for name, (gt, pred) in sequences.items():
        (folder / "gt" / name / "gt").mkdir(parents=True)
        (folder / "gt" / name / "gt" / "gt.txt").write_text(as_text(gt))
        (folder / "pred" / f"{name}.txt").write_text(as_text(pred))
    return folder / "gt", folder / "pred"


def oracle(name):
    """One of the packages that CI installs without their dependencies."""
    if importlib.util.find_spec(name) is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"this needs {name}, as .ci/run installs it with --no-deps")
    return importlib.import_module(name)


def trackeval_scores(folder, frames, benchmark):
    """TrackEval's figures for each sequence of `write_tree`, and for all under "(all)"."""
    names = sorted(os.listdir(folder / "gt"))
    with contextlib.redirect_stdout(io.StringIO()):
        trackeval = oracle("trackeval")
        files = {"GT_FOLDER": str(folder / "gt"), "TRACKERS_FOLDER": str(folder)}
        files |= {"TRACKERS_TO_EVAL": ["pred"], "TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True}
        options = {"BENCHMARK": benchmark, "SEQ_INFO": dict.fromkeys(names, frames)}
        dataset = trackeval.datasets.MotChallenge2DBox(files | options)
        raw = {name: dataset.get_raw_seq_data("pred", name) for name in names}
        data = {name: dataset.get_preprocessed_seq_data(raw[name], "pedestrian") for name in names}
        scores = {name: {} for name in [*names, "(all)"]}
        for kind in (trackeval.metrics.HOTA, trackeval.metrics.CLEAR, trackeval.metrics.Identity):
            metric = kind()
            found = {name: metric.eval_sequence(data[name]) for name in names}
            for name, figures in (found | {"(all)": metric.combine_sequences(found)}).items():
                scores[name] |= {key: np.mean(value) for key, value in figures.items()}
    return scores


def figures_of(result):
    """All that a result of one class has, in the form of `trackeval_scores`."""
    table = result.table("sequences")
    rows = {
        name: {key: table[key][at] for key in NAMES} for at, name in enumerate(table["sequence"])
    }
    (overall,) = result.per_class.values()
    return rows | {"(all)": {key: overall[key] for key in NAMES}}


def assert_official(result, official, tolerance=1e-12):
    """A count that is off by one is far past the tolerance."""
    ours = figures_of(result)
    assert ours.keys() == official.keys()
    for name, row in ours.items():
        expected = {key: official[name][theirs] for key, theirs in NAMES.items()}
        assert row == pytest.approx(expected, rel=0, abs=tolerance), name
    assert result.summary == {key: ours["(all)"][key] for key in result.summary}
