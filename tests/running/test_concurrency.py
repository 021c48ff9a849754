"""Threads, forks, processes that start together, and real PyTorch ranks."""

import json
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cveval
from cveval.detection import evaluator as detection_evaluator
from cveval.detection.batches import shards
from cveval.detection.matching import match_detections
from cveval.running.evaluator import STATE_LOCK
from tests.coco_sets import score
from tests.conftest import HANG_SECONDS
from tests.streams import (
    as_images,
    assert_same,
    class_names,
    feed,
    label_images,
    quietly,
    stream_set,
)

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture(scope="module")
def sample(datasets):
    dataset, results = (
        json.loads((datasets / f"coco/{n}.json").read_text()) for n in ("gt", "pred")
    )
    return class_names(dataset), as_images(dataset, results), score(dataset, results)


@pytest.fixture
def frequent_switches(monkeypatch):
    monkeypatch.setattr(detection_evaluator, "_WAITING_ROWS", 60)
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
def test_threads_share_evaluators(sample, frequent_switches):
    names, images, expected = sample
    gt, pred = label_images(0, count=len(images))
    boxes = cveval.DetectionEvaluator(box_format="xywh", class_names=names)
    masks = cveval.MaskEvaluator(num_classes=5)

    def work(at):
        own = cveval.DetectionEvaluator(box_format="xywh", class_names=names)
        boxes.merge(feed(own if at % 2 else boxes, images[at : at + 1]))
        masks.update(pred[at], gt[at], image_ids=at)
        return boxes.compute() if at % 8 == 0 else None

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(len(images))))
        results = [pool.submit(boxes.compute) for _ in range(8)]
    for result in results:
        assert_same(result.result(), expected)
    assert_same(masks.compute(), cveval.evaluate_masks(gt, pred, num_classes=5))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_while_a_thread_updates(sample, frequent_switches):
    names, images, expected = sample
    evaluator = feed(cveval.DetectionEvaluator(box_format="xywh", class_names=names), images[:5])
    done = threading.Event()

    def keep_updating():
        while not done.wait(0.0002):
            feed(evaluator, images[:5], 5)

    def child():
        assert_same(feed(evaluator, images[5:]).compute(), expected)

    (thread := threading.Thread(target=keep_updating)).start()
    children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(4)]
    try:
        for process in children:
            process.start()
    finally:
        done.set()
        thread.join()
    for process in children:
        process.join(HANG_SECONDS)
        process.kill()
    assert [process.exitcode for process in children] == [0] * 4


def run_together(commands, environment):
    """Start all at once, and return what each printed."""
    options = {"env": os.environ | environment, "cwd": ROOT, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, *words], **options) for words in commands]
    try:
        outputs = [process.communicate(timeout=HANG_SECONDS)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(commands)
    return [json.loads(output.splitlines()[-1]) for output in outputs]


FIRST_USE = """
import json, sys, numpy, cveval
boxes, masks = cveval.DetectionEvaluator(), cveval.MaskEvaluator(num_classes=2)
boxes.update(
    [{"boxes": [[10, 10, 50, 39]], "scores": [0.9], "labels": [1]}],
    [{"boxes": [[10, 10, 50, 50]], "labels": [1]}],
)
masks.update(numpy.uint8([[0, 1, 1, 1]]), numpy.uint8([[0, 0, 1, 1]]))
scores = boxes.compute().summary["AP"], masks.compute().summary["mIoU"]
print(json.dumps([*scores, "torch" in sys.modules or "distributed" in sys.modules]))
"""


def test_four_processes_start_together_on_an_empty_cache(tmp_path):
    outputs = run_together(
        [["-c", FIRST_USE]] * 4, {"NUMBA_CACHE_DIR": str(tmp_path), "CVEVAL_JIT": "numba"}
    )
    assert outputs == [[pytest.approx(0.5), pytest.approx(7 / 12), False]] * 4
    assert any(tmp_path.iterdir())


RANK = """
import json, sys, torch, torch.distributed as dist, cveval
from cveval.detection.matching import match_detections
from cveval.detection.batches import shards
from cveval.running.evaluator import STATE_LOCK
from tests.streams import quietly, stream_set
from tests.streams import as_images, class_names, label_images

rank, store = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
dataset, results = (json.load(open(f"datasets/coco/{name}.json")) for name in ("gt", "pred"))
images, (gt, pred) = as_images(dataset, results), label_images(0)

def batches(count):
    # Shuffled, and padded with a repeat if the count is odd.
    sampler = torch.utils.data.DistributedSampler(range(count))
    return torch.utils.data.DataLoader(range(count), batch_size=3, sampler=sampler)

def tensors(entry):
    found = {key: torch.as_tensor(value) for key, value in entry.items()}
    return found | {"boxes": found["boxes"].requires_grad_()}

boxes = cveval.DetectionEvaluator(box_format="xywh", class_names=class_names(dataset))
images += images[:1 - len(images) % 2]
for batch in batches(len(images)):
    boxes.update(*([tensors(images[at][side]) for at in batch] for side in (0, 1)))
masks = cveval.MaskEvaluator(num_classes=5)
for batch in batches(len(gt)):
    found, truth = torch.tensor(pred)[batch].bfloat16(), torch.tensor(gt)[batch].long()
    masks.update(found, truth, image_ids=batch)

outputs = []
for evaluator in (boxes, masks):
    dist.all_gather_object(ranks := [None, None], evaluator)
    outputs.append(evaluator.merge(ranks).compute().to_dict())
dist.destroy_process_group()
print(json.dumps(outputs))
"""


def test_two_torch_ranks(sample, tmp_path):
    pytest.importorskip("torch")
    commands = [["-c", RANK, str(rank), str(tmp_path / "store")] for rank in (0, 1)]
    masks = cveval.evaluate_masks(*label_images(0), num_classes=5).to_dict()
    del masks["settings"]["missing"]
    outputs = run_together(commands, {"GLOO_SOCKET_IFNAME": "lo"})
    assert outputs == [[sample[2].to_dict(), masks]] * 2


def test_nothing_is_matched_under_the_lock(monkeypatch):
    held = []

    def match(*arguments):
        held.append(STATE_LOCK._is_owned())
        return match_detections(*arguments)

    monkeypatch.setattr(shards, "match_detections", match)
    monkeypatch.setattr(detection_evaluator, "_WAITING_ROWS", 60)
    images = stream_set(0)[2]
    first, second = (
        feed(cveval.DetectionEvaluator(box_format="xywh"), images, 1) for _ in range(2)
    )
    quietly(first.merge(second).compute)
    assert held and not any(held)
