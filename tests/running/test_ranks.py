"""Two ranks under Lightning's DDP give the values of one process."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cveval

pytest.importorskip("lightning")
from cveval.compat.torchmetrics import MeanAveragePrecision
from tests.conftest import HANG_SECONDS
from tests.running import two_ranks


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    # The ranks meet through a file, and then talk over the loopback interface alone.
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment = os.environ | loopback | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    processes = [
        subprocess.Popen(
            [sys.executable, Path(two_ranks.__file__), str(rank), folder / "store"],
            env=environment | {"LOCAL_RANK": str(rank)},
            cwd=folder,
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    try:
        outputs = [process.communicate(timeout=HANG_SECONDS)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def alone(count):
    sides = two_ranks.columns(two_ranks.images(count))
    summary = cveval.evaluate_detections(*sides[::-1]).summary
    return MeanAveragePrecision()(*sides)["map"].item(), summary["AP"]


def test_lightning_logs_the_value_of_one_process(ranks):
    value, native = alone(12)
    for seen in ranks:
        assert seen["12"]["map"] == seen["12"]["logged"] == seen["uneven"] == value
        assert seen["12"]["val/AP"] == pytest.approx(native, rel=1e-7)


def test_a_segmentation_module_trains_and_logs_the_value_of_one_process(ranks):
    labels = two_ranks.scenes()[1]
    for seen in (rank["trained"] for rank in ranks):
        summary = cveval.evaluate_masks(labels, np.array(seen["pred"]), num_classes=3).summary
        for key in ("mIoU", "pixel_accuracy"):
            assert seen["logged"][f"val/{key}"] == np.float32(summary[key]) > 0.3
        assert seen["logged"]["fitted_epoch"] == ranks[0]["trained"]["logged"]["fitted_epoch"]
        # Lightning also advises on the data loader, and torch on Lightning's use of it.
        assert [text for text in seen["warnings"] if not re.search("workers|treespec", text)] == []


def test_a_wrapped_evaluator_joins_a_rank_that_had_no_batch(ranks):
    native = alone(12)[1]
    assert [seen["wrapped"] for seen in ranks] == [[native, np.float32(native)]] * 2


def test_an_image_that_pads_a_rank_counts_once(ranks):
    for seen in ranks:
        assert seen["11"]["val/AP"] == pytest.approx(alone(11)[1], rel=1e-7)


def test_a_rank_refuses_until_it_is_joined(ranks):
    for rank, seen in enumerate(ranks):
        assert f"rank {rank} of 2" in seen["before"][0] and not seen["after"]
        # After two syncs, one part from each other rank, and its own if it had batches.
        assert seen["parts"] == [2 - rank, alone(12)[1]]
        assert seen["masks"] == [1, pytest.approx((2 / 3 + 3 / 4) / 2), 1]


def test_the_frames_of_one_video_are_joined_across_ranks(ranks):
    for refused, scores in (seen["tracks"] for seen in ranks):
        assert [refused, scores["TP"], scores["IDSW"], scores["IDF1"]] == [1, 5, 4, 3 / 5]


def test_sync_does_nothing_in_one_process():
    evaluator = cveval.MaskEvaluator(num_classes=2)
    evaluator.update([[0, 1]], [[0, 1]])
    assert evaluator.sync() is evaluator and not evaluator.compute().warnings
