"""A batch loop's entries of `evalImgs`, which are filled in when first used."""

import copy
import json
import operator
import pickle
from collections import OrderedDict

import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
import pytest

from cveval import compat
from cveval.compat.shared.entries import LazyEntry
from tests.coco_sets import random_set
from tests.compat import clients
from tests.compat.clients import write
from tests.compat.same import assert_same


def looped(api, files, **params):
    """The evaluator as a loop over single images leaves it, just before `accumulate`."""
    gt, results = api.coco.COCO(files.gt), clients.results_of(files)
    evaluator, blocks = api.cocoeval.COCOeval(gt, iouType="bbox"), []
    vars(evaluator.params).update(params)
    images = sorted(gt.imgs)
    for image in images:
        found = [result for result in results if result["image_id"] == image]
        evaluator.cocoDt = gt.loadRes(found) if found else api.coco.COCO()
        evaluator.params.imgIds = [image]
        evaluator.evaluate()
        blocks.append(np.asarray(evaluator.evalImgs).reshape(-1, 4, 1))
    evaluator.evalImgs = list(np.concatenate(blocks, 2).flatten())
    evaluator.params.imgIds = images
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    return evaluator


def lazy_places(evaluator):
    return [at for at, entry in enumerate(evaluator.evalImgs) if type(entry) is LazyEntry]


@pytest.fixture
def both(tmp_path):
    files = write(tmp_path, *random_set(3))
    return looped(compat, files), looped(pycocotools, files)


def as_json(entry, **options):
    return json.dumps(entry, default=lambda value: value.tolist(), **options)


USES = [
    len,
    list,
    dict,
    OrderedDict,
    as_json,
    copy.copy,
    copy.deepcopy,
    lambda e: as_json(e, indent=1, sort_keys=True),
    lambda e: (isinstance(e, dict), bool(e), e == 0, e != 0),
    lambda e: e == {"image_id": NotImplemented},
    lambda e: {"image_id": NotImplemented} != e,
    lambda e: "dtIgnore" in repr(e),
    lambda e: "dtIds" in e,
    lambda e: e["gtMatches"],
    lambda e: e.get("image_id"),
    lambda e: [*reversed(e)],
    lambda e: [*e.keys()],
    lambda e: [*e.values()],
    lambda e: [*e.items()],
    lambda e: {**e},
    lambda e: (lambda **named: named)(**e),
    lambda e: e | {"maxDet": 1},
    lambda e: {"maxDet": 1} | e,
    lambda e: operator.ior(e, {"maxDet": 1}),
    lambda e: operator.setitem(e, "maxDet", 1),
    lambda e: operator.delitem(e, "maxDet"),
    lambda e: e.update(maxDet=1, self=2),
    lambda e: e.setdefault("maxDet", 1),
    lambda e: e.pop("dtIds"),
    lambda e: e.popitem(),
    lambda e: e.clear(),
    lambda e: e.copy(),
    lambda e: type(e)(a=1),
    lambda e: pickle.loads(pickle.dumps(e)),
    lambda e: pickle.loads(pickle.dumps((e.pop("aRng"), e))),
]


def test_every_first_use_is_that_of_a_dict(both):
    at = lazy_places(both[0])[0]
    for use in USES:
        entries = [pickle.loads(pickle.dumps(one.evalImgs[at])) for one in both]
        assert type(entries[0]) is LazyEntry
        assert_same(*((use(entry), entry) for entry in entries))


def test_a_loop_fills_no_entry_even_over_ranks(both):
    ours, places = both[0], lazy_places(both[0])
    ours.evalImgs = pickle.loads(pickle.dumps(ours.evalImgs))
    assert_same(*(clients.finish(one, "stats") for one in both))
    assert places and lazy_places(ours) == places


def test_edited_and_moved_entries_count_but_not_edited_copies(both):
    places = lazy_places(both[0])
    for evaluator in both:
        entries = evaluator.evalImgs
        copies = pickle.loads(pickle.dumps(entries))
        for at in places[::3]:
            entries[at]["dtIgnore"][:, ::2] = True
        for at in places[1::3]:
            copies[at]["dtIgnore"][:] = True
        entries.reverse()
    assert_same(*(clients.finish(one, "evalImgs") for one in both))


@pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
@pytest.mark.parametrize("thresholds", [1, 15, 16])
def test_other_thresholds_and_caps(thresholds, tmp_path):
    for seed in range(3):
        files = write(tmp_path, *random_set(seed))
        params = {"iouThrs": np.linspace(0.2, 0.9, thresholds), "maxDets": [0, 1, 2]}
        seen = [looped(api, files, **params) for api in (compat, pycocotools)]
        assert_same(*(clients.finish(one, "evalImgs") for one in seen))


@pytest.mark.parametrize("copied", [lambda found: found, copy.copy, copy.deepcopy])
def test_results_index_the_images_that_they_were_loaded_with(copied, tmp_path):
    files, tables = write(tmp_path, *random_set(3)), []
    for api in compat, pycocotools:
        found = copied(api.coco.COCO(files.gt).loadRes(clients.results_of(files)))
        found.dataset["images"].pop()
        before = found.imgs
        assert found.imgs is before
        found.createIndex()
        tables.append([before, found.imgs])
    assert_same(*tables)


def test_outside_a_loop_entries_are_plain_dicts(tmp_path):
    evaluator = clients.load(compat, write(tmp_path, *random_set(3)), "bbox")
    for _ in range(2):
        evaluator.evaluate()
        assert set(map(type, filter(None, evaluator.evalImgs))) == {dict}
