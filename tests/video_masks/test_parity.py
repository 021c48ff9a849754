"""J and F against a twin, TrackEval and the official script's stored values."""

import json

import numpy as np
import pytest

import cveval
from cveval.kernels.video_masks import AREA, CONTOUR, HITS, IDS, SHARED, count_frame
from cveval.video_masks.frames import new_space
from tests.reference import video_masks as twin
from tests.video_masks.sets import blocks, sequence

OFFICIAL = {"J&F": "J&F-Mean", "J": "J-Mean", "F": "F-Mean"} | {
    f"{key}_{kind}": f"{key}-{kind.title()}" for key in "JF" for kind in ("recall", "decay")
}


def counted(gt, pred, partners, radius):
    counts = np.zeros((2, IDS, 4), np.int64)
    digest = count_frame(gt.ravel(), pred.ravel(), partners, new_space(*gt.shape, radius), counts)
    return counts, digest


@pytest.mark.parametrize("width", [1, 2, 17, 63, 64, 65, 127, 128, 129, 200])
def test_the_kernel_equals_its_twin(width):
    rng, ids = np.random.default_rng(width), [1, 2, 3, 128, 255]
    for turn in range(30):
        shape, radius = (
            (int(rng.choice([1, 2, 9, 30])), width),
            int(rng.choice([1, 2, 5, 28, 64, 70])),
        )
        gt, partners = blocks(rng, shape, ids), np.arange(IDS, dtype=np.uint8)
        pred = blocks(rng, shape, ids) if turn % 2 else np.roll(gt, (1, 2), (0, 1))
        if turn % 3 == 0:
            partners[[1, 255]] = 255, 1
        counts, digest = counted(gt, pred, partners, radius)
        for label in ids:
            true, given = gt == label, pred == partners[label]
            ours = counts[[0, 1], [label, partners[label]]][:, [AREA, CONTOUR, HITS]]
            assert ours.tolist() == twin.counts(true, given, radius)
            assert counts[0, label, SHARED] == (true & given).sum()
        assert digest == counted(gt, gt, partners, radius)[1]
        gt[rng.integers(shape[0]), rng.integers(width)] ^= 1
        assert digest != counted(gt, pred, partners, radius)[1]


@pytest.mark.parametrize("shape", [(3, 5), (48, 70), (130, 64), (300, 400), (301, 400)])
def test_each_frame_equals_trackeval(shape):
    metric = pytest.importorskip("trackeval").metrics.JAndF
    from pycocotools.mask import encode

    gt, pred = sequence(shape[0], frames=14, shape=shape, objects=3)
    true, given = (
        [[encode(np.asfortranarray(frame == id, np.uint8)) for id in (1, 2, 3)] for frame in side]
        for side in (gt[1:-1], pred[1:-1])
    )
    j = metric._compute_j(true, given, 3, 3, 12)
    table = cveval.evaluate_video_masks(gt, pred).table("frames")
    for at in range(3):
        rows = table["id"] == at + 1
        assert table["J"][rows].tolist() == j[at, at].tolist()
        assert table["F"][rows].tolist() == metric._compute_f(true, given, at, at, 0.008).tolist()


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
@pytest.mark.parametrize("name", ["vos-davis-4", "vos-rules-synthetic"])
def test_the_official_values_to_the_last_bit(shared_data, name):
    folder = shared_data / name
    expected = json.loads((folder / "expected.json").read_text())
    result = cveval.evaluate_video_masks(folder / "gt", folder / "pred", protocol="davis")
    assert result.summary == {key: expected["summary"][own] for key, own in OFFICIAL.items()}
    assert result.per_object.keys() == expected["objects"].keys()
    table = result.table("frames")
    names = np.char.add(np.char.add(table["sequence"], "_"), table["id"].astype(str))
    for one, row in expected["objects"].items():
        assert all(result.per_object[one][key] == row[OFFICIAL[key]] for key in [*OFFICIAL][1:])
        assert [table[key][names == one].tolist() for key in "JF"] == [row["J"], row["F"]]


@pytest.mark.parametrize("frames", [1, 2, 3, 4, 7, 11, 255, 256, 700])
def test_decay_is_right_at_any_length(frames):
    gt = np.ones((frames + 2, 1, 50), np.uint8)
    widths = np.random.default_rng(frames).integers(51, size=frames + 2)
    result = cveval.evaluate_video_masks(gt, np.arange(50) < widths[:, None, None])
    assert result.summary["J_decay"] == twin.decay(widths[1:-1] / 50)
    assert ("Decay differs from the official" in str(result)) == (frames > 255)
