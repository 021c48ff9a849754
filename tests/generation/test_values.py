"""The metrics of generation against stored values, the twin and closed forms."""

import json
import tracemalloc
from typing import get_args

import numpy as np
import pytest

from cveval import evaluate_generation
from cveval.base.options import NeighbourConvention
from cveval.generation import features
from cveval.generation.neighbours import CONVENTIONS
from tests.reference.generation import neighbour_scores


def test_the_choices_are_the_table():
    assert get_args(NeighbourConvention) == tuple(CONVENTIONS)


@pytest.mark.parametrize("run", ["plain", "plain_real_against_itself", "few_samples", "ties"])
def test_the_stored_values_of_every_tool(run, shared_data):
    folder = shared_data / "features-synthetic"
    stored = json.loads((folder / "expected.json").read_text())["runs"][run]
    names = ["plain_real"] * 2 if "itself" in run else [f"{run}_real", f"{run}_fake"]
    paths = [folder / f"{name}.npy" for name in names]

    def check(expected, tolerance, **options):
        summary = evaluate_generation(
            *paths, subset_size=stored["kid"]["subset_size"], **options
        ).summary
        found = {key: summary[key] for key in expected}
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance / 10)
        return summary

    summary = check(stored["prdc_k5"], 1e-12)
    check(stored["prdc_k3"], 1e-12, neighbours=3)
    del stored["torch_fidelity_prc_k3"]["f_score"]
    check(stored["torch_fidelity_prc_k3"], 1e-6, convention="torch-fidelity")
    for tool, value in stored["fid"].items():
        # With fewer rows than columns, pytorch-fid's root of a matrix is itself inexact.
        is_exact = "float64" in tool or (tool == "pytorch_fid" and run != "few_samples")
        assert summary["FID"] == pytest.approx(value, rel=1e-10 if is_exact else 1e-6, abs=1e-12)
    for tool, tolerance in ("torch_fidelity_on_float64", 1e-11), ("torch_fidelity", 1e-6):
        expected = pytest.approx(list(stored["kid"][tool].values()), rel=tolerance, abs=tolerance)
        assert [summary["KID"], summary["KID_std"]] == expected


def test_the_statistics_of_pytorch_fid(shared_data, cli):
    folder = shared_data / "features-synthetic"
    expected = json.loads((folder / "expected.json").read_text())["runs"]["plain"]["fid"]
    paths = folder / "plain_real_stats.npz", folder / "plain_fake.npy"
    for sides in paths, paths[::-1]:
        summary = cli("generation", *sides, "--json", "-").json["summary"]
        assert summary.pop("FID") == pytest.approx(expected["pytorch_fid"], abs=1e-9)
        assert set(summary.values()) == {None}


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("seed", range(4))
def test_blocks_and_threads_keep_every_tie(convention, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    pool = rng.integers(0, 4, (40, 3)) if seed % 2 else rng.normal(50, 1, (40, 9)).astype("f4")
    real, fake = pool[rng.integers(0, 30, 57)], pool[rng.integers(15, 40, 44)]
    whole = evaluate_generation(real, fake, convention=convention, subset_size=9).summary
    monkeypatch.setattr(features, "BLOCK_ROWS", 7)
    cut = evaluate_generation(real, fake, convention=convention, subset_size=9, threads=3).summary
    expected = neighbour_scores(real, fake, *CONVENTIONS[convention])
    assert {key: cut[key] for key in expected} == pytest.approx(expected, rel=1e-12)
    assert cut == pytest.approx(whole, rel=1e-9)


@pytest.mark.parametrize("rows", [2, 5, 30, 31, 200])
def test_fid_of_any_rank(rows, tmp_path):
    rng = np.random.default_rng(rows)
    real = rng.normal(size=(rows, 12)) @ rng.normal(size=(12, 30))
    real[:, 3] = 7
    # Scaling about 0 by 2 moves the mean by itself, and doubles each deviation.
    expected = np.square(real.mean(axis=0)).sum() + real.var(axis=0, ddof=1).sum()
    np.savez(tmp_path / "a.npz", mu=real.mean(axis=0), sigma=np.cov(real, rowvar=False))
    for side in real, tmp_path / "a.npz":
        assert evaluate_generation(side, 2 * real).summary["FID"] == pytest.approx(expected, 1e-10)
        assert 0 <= evaluate_generation(side, real).summary["FID"] < 1e-9


def test_a_generator_that_gives_one_image():
    real = np.random.default_rng(0).normal(size=(40, 4))
    summary = evaluate_generation(real, np.tile(real[0], (40, 1))).summary
    assert (summary["precision"], summary["recall"]) == (1, 0)
    same = np.ones((9, 4))
    assert evaluate_generation(same, same, convention="torch-fidelity").summary["recall"] == 1


def test_memory_does_not_grow_with_the_pairs_of_rows(monkeypatch):
    monkeypatch.setattr(features, "BLOCK_ROWS", 128)
    real, fake = np.random.default_rng(0).random((2, 2000, 128), np.float32)
    tracemalloc.start()
    try:
        evaluate_generation(real, fake, subset_size=50, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Less than a copy of one set in float64.
    assert peak < 2 * real.nbytes
