"""`executor=`, `--scheduler` and lists of result files. Clusters listen on loopback only."""

import json
import multiprocessing
import os
import signal
import socket
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import dask
import pytest
from distributed import Client, LocalCluster

import cveval
from tests.coco_sets import random_set, score
from tests.streams import assert_same, label_images, quietly


def written(folder, parts):
    paths = [folder / f"rank{at}.json" for at in range(len(parts))]
    for path, part in zip(paths, parts, strict=True):
        path.write_text(json.dumps(part))
    return paths


@pytest.fixture(scope="module")
def pool():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def client():
    # The scheduler's status page cannot be turned off, so it too gets a free port on loopback.
    where = {"host": "127.0.0.1", "dashboard_address": None}
    where["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "options",
    [{}, {"iou_type": "segm"}, {"iou_type": "keypoints"}, {"protocol": "voc12"}],
    ids=str,
)
@pytest.mark.parametrize("seed", range(8))
def test_detections_by_images_and_by_files(seed, options, pool, tmp_path):
    dataset, results = random_set(seed, options.get("iou_type", "bbox"))
    if seed % 2:
        options = options | {"image_ids": [image["id"] for image in dataset["images"][::2]]}
    # Each cut goes through the results of an image, or, in the sorted list, perhaps between two.
    if seed % 4 < 2:
        results.sort(key=lambda result: result["image_id"])
    expected = score(dataset, results, **options)
    assert_same(score(dataset, results, executor=pool, **options), expected)
    half = len(results) // 2
    files = written(tmp_path, [results[:half], [], results[half:]])
    for executor in (None, pool):
        assert_same(score(dataset, files, executor=executor, **options), expected, "several files")


@pytest.mark.parametrize("remote", [False, True])
def test_an_image_that_two_ranks_wrote_counts_once(remote, pool, datasets, tmp_path):
    gt, results = datasets / "coco/gt.json", json.loads((datasets / "coco/pred.json").read_text())
    ranks = [[one for one in results if one["image_id"] % 2 == rank] for rank in (0, 1)]
    repeated = [one for one in ranks[0] if one["image_id"] == ranks[0][0]["image_id"]]
    run = partial(cveval.evaluate_detections, gt, executor=pool if remote else None)
    assert_same(run(written(tmp_path, [ranks[0], ranks[1] + repeated])), score(gt, results))
    repeated = [one | {"score": 0.5} for one in repeated]
    with pytest.warns(cveval.InputWarning, match="different results in several files"):
        run(written(tmp_path, [ranks[0], ranks[1] + repeated]))


@pytest.mark.parametrize("options", [{}, {"surface": True}, {"instances": True}], ids=str)
def test_mask_arrays(options, pool):
    gt, pred = label_images(0)
    steps = []
    run = partial(quietly, cveval.evaluate_masks, gt, pred, **options)
    assert_same(run(executor=pool, progress=lambda done, _: steps.append(done)), run())
    assert steps == list(range(1, len(gt) + 1))


def test_processes_in_another_folder(datasets, tmp_path, monkeypatch):
    monkeypatch.chdir(datasets)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, initializer=os.chdir, initargs=(tmp_path,)) as executor:
        masks = partial(cveval.evaluate_masks, "masks/gt", "masks/pred")
        assert masks(executor=executor).to_dict() == masks().to_dict()
        boxes = partial(score, "coco/gt.json", ["coco/pred.json", "coco/pred_b.json"])
        assert_same(boxes(executor=executor), boxes())


def test_something_else_is_no_executor(datasets):
    with pytest.raises(cveval.InputError, match=r"Client\(address\)"):
        cveval.evaluate_masks([[0]], [[0]], executor="tcp://127.0.0.1:8786")
    with pytest.raises(cveval.InputError, match="executor is"):
        score(datasets / "coco/gt.json", [], executor=ThreadPoolExecutor)


def test_dask_reads_files_afresh_and_passes_errors_on(client, tmp_path):
    for seed in (0, 1):
        dataset, results = random_set(seed)
        (gt := tmp_path / "gt.json").write_text(json.dumps(dataset))
        files = written(tmp_path, [results[:1], results[1:]])
        assert_same(score(gt, files, executor=client), score(dataset, results), "several files")
    files[1].write_text("[{")
    with pytest.raises(cveval.InputError, match=r"rank1\.json"):
        score(gt, files, executor=client)


@pytest.mark.parametrize(
    "words",
    [
        ["masks", "masks/gt", "masks/pred"],
        ["detect", "coco/gt.json", "coco/pred.json", "--iou-type", "segm"],
        ["detect", "coco/gt.json", "coco/pred.json", "coco/pred.json"],
    ],
    ids=" ".join,
)
def test_the_command_line(words, client, cli, datasets, monkeypatch):
    monkeypatch.chdir(datasets)
    before = client.cluster.scheduler.n_tasks
    remote = cli(*words, "--json", "-", "--scheduler", client.scheduler.address)
    assert remote.status == 0 and remote.json == cli(*words, "--json", "-").json
    assert client.cluster.scheduler.n_tasks > before


def test_no_scheduler_or_no_dask(cli, datasets, monkeypatch):
    words = ["masks", datasets / "masks/gt", datasets / "masks/pred", "--scheduler"]
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        outcome = cli(*words, address)
    assert outcome.status == 2 and "no Dask scheduler answers" in outcome.err
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "cveval[dask]" in cli(*words, address).err


class Killing:
    """A client on which the worker that takes the third task dies once that task has run."""

    def __init__(self, client, marker):
        self.executor, self.marker, self.count = client.get_executor(pure=False), marker, 0

    def submit(self, task):
        marker, self.count = self.marker, self.count + 1

        def die_once():
            outcome = task()
            if not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return outcome

        return self.executor.submit(die_once if self.count == 3 else task)


@pytest.mark.parametrize("task", ["masks", "detect"])
def test_a_worker_that_is_killed_midway_changes_nothing(task, client, datasets, tmp_path):
    run = partial(cveval.evaluate_masks, datasets / "masks/gt", datasets / "masks/pred")
    if task == "detect":
        run = partial(score, datasets / "coco/gt.json", datasets / "coco/pred.json")
    client.wait_for_workers(2)
    workers = set(client.run(os.getpid).values())
    result = run(executor=Killing(client, marker := tmp_path / "killed"))
    assert int(marker.read_text()) in workers
    assert result.to_dict() == run().to_dict()
