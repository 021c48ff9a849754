"""What generation shares with the other tasks, and what it refuses."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import cveval
from cveval import Evaluator, InputError, evaluate_generation
from tests.stored.holds import assert_holds

REAL, FAKE = np.random.default_rng(0).normal(size=(2, 30, 5))
STORED = Path(__file__).parent.parent / "stored" / "saved"


@pytest.fixture
def paths(datasets):
    return datasets / "features/real.npy", datasets / "features/fake.npy"


def test_every_output_and_gate(cli, paths, tmp_path):
    flags = ["--subset-size", 20, "--fail-over", "FID=0.01", "--fail-under", "precision=0.5"]
    for name in "json", "csv", "markdown", "report", "save", "tables":
        flags += f"--{name}", tmp_path / name
    outcome = cli("generation", *paths, *flags)
    assert outcome.status == 1 and outcome.err.count("\n") == outcome.err.count("failed: FID") == 1
    assert cli("show", tmp_path / "save").out == outcome.out
    assert "Failed gates" in (tmp_path / "markdown").read_text()
    assert "Fidelity and diversity" in (tmp_path / "report").read_text("utf-8")
    content = json.loads((tmp_path / "json").read_text())
    assert content["real_images"] == 300 and content["headline"] == "FID"
    for name in "json", "save":
        assert cveval.load_result(tmp_path / name).to_dict() == content
    # No features are kept.
    assert (tmp_path / "save").stat().st_size < 3000


def test_its_stored_sample_opens_whole():
    stored = json.loads((STORED / "generation-v1.json").read_text())
    assert_holds(cveval.load_result(STORED / "generation-v1.npz").to_dict(), stored, "generation")


@pytest.mark.parametrize(
    "words",
    [
        "generation a b --interval",
        "generation a b --by folder",
        "generation a b --resample-by folder",
        "compare a b c --task generation",
    ],
)
def test_a_flag_that_needs_pairs_is_refused_before_any_file_is_read(words, cli):
    outcome = cli(*words.split())
    assert outcome.status == 2 and "not paired" in outcome.err


def test_a_result_refuses_what_needs_pairs():
    result, other = evaluate_generation(REAL, FAKE), evaluate_generation(REAL, FAKE[:9])
    for call in (
        lambda: cveval.bootstrap(result),
        lambda: cveval.slices(result, "folder"),
        lambda: cveval.compare(result, other),
        lambda: result.per_image,
        result.worst_images,
    ):
        with pytest.raises(InputError, match="not paired"):
            call()


def test_an_evaluator_collects_features(tmp_path):
    first, second, batch = Evaluator("generation"), Evaluator("generation"), FAKE[:11].copy()
    first.update(pred=batch, gt=REAL[:4])
    batch[:] = 0
    second.update(pred=None, gt=REAL[4:])
    second.update(pred=FAKE[11:], gt=None)
    second.save(tmp_path / "state.npz")
    result = first.merge(
        pickle.loads(pickle.dumps(Evaluator.load(tmp_path / "state.npz")))
    ).compute()
    whole = evaluate_generation(REAL, FAKE)
    assert (result.to_dict(), result.gt_digest) == (whole.to_dict(), whole.gt_digest)
    assert whole.gt_digest != evaluate_generation(FAKE, FAKE).gt_digest


def test_an_evaluator_counts_a_repeated_row_once():
    evaluator = Evaluator("generation")
    for rows in slice(10, 30), slice(0, 12):
        evaluator.update(pred=FAKE[rows], gt=REAL[rows], image_ids=range(30)[rows])
    assert evaluator.compute().summary == evaluate_generation(REAL, FAKE).summary
    with pytest.raises(InputError, match="equally long"):
        evaluator.update(pred=FAKE[:2], gt=REAL[:3], image_ids=[1, 2])


def test_an_evaluator_takes_statistics_as_a_whole_set(tmp_path):
    np.savez(tmp_path / "a.npz", mu=REAL.mean(axis=0), sigma=np.cov(REAL, rowvar=False))
    evaluator = Evaluator("generation")
    with pytest.raises(InputError, match="no real features"):
        evaluator.compute()
    for batch in FAKE[:9], FAKE[9:]:
        evaluator.update(pred=batch, gt=tmp_path / "a.npz")
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    assert result.summary["FID"] == pytest.approx(evaluate_generation(REAL, FAKE).summary["FID"])
    cveval.write_report(result, tmp_path / "a.html")
    assert "Statistics give only FID" in (tmp_path / "a.html").read_text("utf-8")
    evaluator.update(pred=None, gt=REAL)
    with pytest.raises(InputError, match="cannot be joined"):
        evaluator.compute()


def saved(write, *values, **named):
    write(stream := io.BytesIO(), *values, **named)
    return io.BytesIO(stream.getvalue())


def test_any_container_and_progress():
    calls = []
    expected = evaluate_generation(REAL, FAKE, progress=lambda *call: calls.append(call))
    assert calls == [(done, 103) for done in range(1, 104)]
    for real in (
        REAL.tolist(),
        REAL[..., None, None],
        saved(np.save, np.asfortranarray(REAL).astype(">f8")),
        saved(np.savez_compressed, features=REAL),
    ):
        result = evaluate_generation(real, FAKE)
        assert result.summary == pytest.approx(expected.summary)
        assert result.gt_digest == expected.gt_digest


@pytest.mark.parametrize(
    ("real", "options", "message"),
    [
        (REAL[:, :4], {}, "4 features and others have 5"),
        (REAL[:1], {}, "real set has 1 image"),
        (REAL[0], {}, "a row of features for each image"),
        (np.zeros((4, 3, 8, 8)), {}, "through a network"),
        (np.where(REAL[7, 2] == REAL, np.nan, REAL), {}, "row 7, column 2: the value is nan"),
        (REAL, {"subset_size": 31}, "smaller set has 30"),
        (REAL, {"neighbours": 0}, "neighbours is 0"),
        (STORED, {}, "scores features, and not images"),
        (saved(np.savez, a=REAL, b=REAL), {}, "must hold mu and sigma"),
        (saved(np.savez, mu=REAL[0], sigma=REAL), {}, "a square matrix"),
        (saved(np.savez, mu=REAL[0], sigma=REAL[:5]), {}, "not symmetric"),
        (io.BytesIO(b"PK\3\4 cut short"), {}, "damaged"),
    ],
)
def test_what_cannot_be_scored(real, options, message):
    with pytest.raises(InputError, match=message):
        evaluate_generation(real, FAKE, **options)
