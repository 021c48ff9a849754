"""The guide's recipe, from two folders of images through a public network."""

import os

import pytest

from tests.manual import BLOCK, ROOT


def test_the_recipe_of_the_guide(monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.chdir(ROOT)
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    blocks = BLOCK.findall((ROOT / "docs/generation.md").read_text("utf-8"))
    (code,) = (code for remark, _, code in blocks if "test_recipe" in remark)
    names = {}
    try:
        exec(code, names)
    except OSError as error:
        if os.environ.get("CI") or "model" in names:
            raise
        pytest.skip(f"facebook/dinov2-small cannot be loaded: {error}")
    result, real = names["result"], names["real"]
    assert (result.real_images, result.fake_images, result.features) == (8, 8, 384)
    # Each blurred image is nearest to its own original, so the features see the content.
    assert names["torch"].cdist(names["fake"], real).argmin(dim=1).tolist() == list(range(8))
    assert result.summary["FID"] > 1 and result.summary["coverage"] == 1
