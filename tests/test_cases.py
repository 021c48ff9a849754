"""Each folder in tests/cases is a tiny synthetic input with one oddity, and its right outcome."""

import json
from pathlib import Path

import pytest

CASES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/case.json"))


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(folder, cli, monkeypatch):
    case = json.loads((folder / "case.json").read_text())
    expect = case["expect"]
    monkeypatch.chdir(folder)
    outcome = cli(case["command"], case["gt"], case["pred"], *case["args"], "--json", "-")
    assert outcome.status == (2 if "error" in expect else 0), outcome.err
    for word in expect.get("error", []) + expect.get("warning", []):
        assert word.lower() in outcome.err.lower()
    if "error" in expect:
        assert outcome.out == ""
    for key, value in expect.get("summary", {}).items():
        assert outcome.json["summary"][key] == pytest.approx(value, abs=1e-6)
