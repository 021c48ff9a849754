"""Dask workers and schedulers that have no cveval, or another one."""

import asyncio
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cveval
from cveval import InputError, evaluate_masks
from cveval.running.executors import stream_remote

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


def test_a_worker_at_another_commit_of_the_same_version(client, tmp_path):
    copy = shutil.copytree(cveval.__path__[0], tmp_path / "cveval")
    move = "import cveval; cveval.__path__[0] = {!r}; vars(cveval).pop('_digest', None)".format
    (copy / "errors.py").write_bytes((copy / "errors.py").read_bytes().replace(b"\n", b"\r\n"))
    try:
        client.run(exec, move(str(copy)))
        assert evaluate_masks(LABELS, LABELS, executor=client).summary["mIoU"] == 1
        (copy / "later.py").write_text("ADDED = True")
        client.run(exec, move(str(copy)))
        with pytest.raises(InputError, match="from another commit"):
            evaluate_masks(LABELS, LABELS, executor=client)
    finally:
        client.run(exec, move(cveval.__path__[0]))


def test_a_scheduler_needs_no_cveval(tmp_path):
    program = "import sys; sys.modules['cveval'] = None; from dask.__main__ import main; main()"
    card = str(tmp_path / "scheduler.json")
    flags = ["--host", "127.0.0.1", "--port", "0", "--scheduler-file", card]
    flags += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    async def score():
        where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        async with distributed.Worker(client.scheduler.address, nthreads=1, **where):
            return await asyncio.to_thread(evaluate_masks, LABELS, LABELS, executor=client)

    with subprocess.Popen([sys.executable, "-c", program, "scheduler", *flags]) as scheduler:
        try:
            with distributed.Client(scheduler_file=card, set_as_default=False) as client:
                assert asyncio.run(score()).summary["mIoU"] == 1
        finally:
            scheduler.kill()


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
