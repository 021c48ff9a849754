"""Dask workers that have no cveval, or another one."""

import sys

import numpy as np
import pytest

from cveval import InputError, evaluate_masks
from cveval.base.executors import stream_remote

distributed = pytest.importorskip("distributed")
LABELS = np.eye(8, dtype=np.uint8)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("import cveval; cveval.__version__ = '0.0.dev9'", "has cveval 0.0.dev9, but this is"),
        ("import sys; sys.modules['cveval'] = None", "cannot import cveval"),
    ],
)
def test_a_worker_with_another_installation_is_named_and_lives_on(client, change, words):
    client.run(exec, "import cveval, sys; sys.kept = cveval, cveval.__version__")
    client.run(exec, change)
    try:
        with pytest.raises(InputError, match=words):
            evaluate_masks(LABELS, LABELS, executor=client)
        # As for a worker that joins after the first check.
        with pytest.raises(InputError, match=words):
            stream_remote(client, InputError, [1], sys.exit)
    finally:
        client.run(exec, "import sys; c, c.__version__ = sys.kept; sys.modules['cveval'] = c")
    assert evaluate_masks(LABELS, LABELS, executor=client).summary["mIoU"] == 1


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
