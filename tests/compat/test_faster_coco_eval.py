"""The same client code on faster-coco-eval and on its drop-in."""

import copy
import json
import pickle
import re
import sys
import types
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

from cveval import InputError, InputWarning
from cveval.compat import faster_coco_eval as drop_in
from tests.coco_sets import official, random_set
from tests.compat.clients import write
from tests.streams import stream_set

real = pytest.importorskip("faster_coco_eval")
pytestmark = pytest.mark.filterwarnings("ignore:Found annotation id 0")


def observed(evaluator, lines=()):
    arrays = {key: evaluator.eval[key] for key in ("precision", "recall", "scores", "counts")}
    summary = [line for line in lines if "Average" in line]
    return arrays, evaluator.stats, list(evaluator.stats_as_dict.items()), summary


def evaluated(api, gt, pred, iou_type, params=(), **options):
    lines, gt = [], api.COCO(copy.deepcopy(gt))
    pred = gt.loadRes(copy.deepcopy(pred))
    evaluator = api.COCOeval_faster(gt, pred, iou_type, print_function=lines.append, **options)
    vars(evaluator.params).update(params)
    evaluator.run()
    return observed(evaluator, lines)


def assert_alike(*given, **options):
    np.testing.assert_equal(*(evaluated(api, *given, **options) for api in (drop_in, real)))


@pytest.mark.parametrize(
    ("iou_type", "options"),
    [
        ("bbox", {}),
        ("bbox", {"params": {"maxDets": [1, 3, 300]}}),
        ("bbox", {"params": {"maxDets": [3, 100, 100]}}),
        ("bbox", {"params": {"maxDets": [5], "useCats": 0}}),
        ("bbox", {"ranges": {"near": [0, 900], "far": [900, 1e10]}, "separate_eval": True}),
        ("segm", {}),
        ("boundary", {"boundary_dilation_ratio": 0.03}),
        ("keypoints", {}),
        ("keypoints", {"use_area": False, "kpt_oks_sigmas": [0.05] * 17}),
    ],
)
def test_every_bit_and_line(iou_type, options, tmp_path):
    for seed in range(4):
        sides = random_set(seed, "segm" if iou_type == "boundary" else iou_type)
        if not sides[0]["annotations"]:
            continue
        files = write(tmp_path, *sides)
        assert_alike(*sides, iou_type, **options)
        assert_alike(files.gt, files.pred, iou_type, **options)


@pytest.mark.parametrize("iou_type", ["segm", "boundary"])
@pytest.mark.parametrize("nothing", [[], [[]], [[1, 2]], [[3, 3, 40, 40]]], ids=str)
def test_a_segmentation_without_a_polygon_is_an_empty_mask(iou_type, nothing, tmp_path):
    dataset, _ = random_set(3, "segm")
    results = [one | {"score": one["id"] % 7 / 7} for one in dataset["annotations"]]
    for one in dataset["annotations"][::3] + results[::4]:
        one["segmentation"] = nothing
    files = write(tmp_path, dataset, results)
    for sides in (dataset, results), (files.gt, files.pred):
        with pytest.warns(InputWarning, match="empty mask"):
            assert_alike(*sides, iou_type)
    mask = drop_in.mask.decode(drop_in.mask.segmToRle(nothing, 5, 4))
    assert mask.shape == (4, 5) and not mask.any()


def test_ids_and_fields_that_pycocotools_reads_otherwise(tmp_path):
    dataset, results = random_set(3)
    (tmp_path / "none.json").write_text("[]")
    for nothing in ([], tmp_path / "none.json"):
        assert_alike(dataset, nothing, "bbox")
    for annotation in dataset["annotations"]:
        annotation |= {"id": annotation["id"] // 2 + 1, "ignore": 1}
        annotation["image_id"] = str(annotation["image_id"])
        del annotation["iscrowd"]
    dataset["images"] = [{"id": str(image["id"])} for image in dataset["images"]]
    assert_alike(write(tmp_path, dataset, results).gt, results, "bbox")
    for annotation in dataset["annotations"]:
        annotation["id"] -= 1
        del annotation["area"]
    with pytest.warns(InputWarning, match="id 0"), pytest.warns(InputWarning, match="area 0"):
        assert_alike(dataset, results, "bbox")


@pytest.mark.parametrize(
    ("name", "pred", "iou_type", "options"),
    [
        ("lvis-val-100", "pred_segm_synthetic.json", "segm", {"lvis_style": True}),
        ("coco-val2014-100", "pred_bbox_synthetic.json", "segm", {}),
        (
            "keypoints-crowdpose-150",
            "pred_synthetic.json",
            "keypoints_crowd",
            {"use_area": False, "kpt_oks_sigmas": [0.08] * 14},
        ),
    ],
)
def test_public_sets(shared_data, name, pred, iou_type, options):
    folder = shared_data / name
    assert_alike(folder / "gt.json", folder / pred, iou_type, **options)


def d_fine(api, dataset, results, ranks, join=None):
    """D-FINE's and DEIM's loop, whose merge drops repeated ids but keeps their cells."""
    gt, ids, blocks = copy.deepcopy(api.COCO(dataset)), [], []
    evaluator = api.COCOeval_faster(gt, iouType="bbox", print_function=print, separate_eval=True)
    for images in ranks:
        own = []
        for batch in (images[start : start + 4] for start in range(0, len(images), 4)):
            pred = [dict(one) for one in results if one["image_id"] in batch]
            evaluator.cocoDt = gt.loadRes(pred) if pred else api.COCO()
            evaluator.params.imgIds = list(np.unique(batch))
            evaluator.evaluate()
            shape = len(evaluator.params.catIds), len(evaluator.params.areaRng), len(batch)
            own.append(np.array(evaluator._evalImgs_cpp).reshape(shape))
        ids, blocks = ids + images, blocks + pickle.loads(pickle.dumps(own))
    evaluator.params.imgIds, cells = (join or JOINS["padded"])(ids, blocks)
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    evaluator._evalImgs_cpp = cells.ravel().tolist()
    evaluator.accumulate()
    evaluator.summarize()
    pickle.dumps(evaluator.eval)
    return evaluator


def test_the_loop_of_d_fine(shared_data):
    folder = shared_data / "coco-val2014-100"
    sides = [json.loads((folder / n).read_text()) for n in ("gt.json", "pred_bbox_synthetic.json")]
    ids = [image["id"] for image in sides[0]["images"]]
    even, padded = [ids[::2], ids[1::2]], [(ids + ids[:2])[rank::3] for rank in range(3)]
    np.testing.assert_equal(*(observed(d_fine(api, *sides, even)) for api in (drop_in, real)))
    with pytest.warns(InputWarning, match="sampler pads its ranks"):
        ours = d_fine(drop_in, *sides, padded)
    np.testing.assert_equal(observed(ours), observed(d_fine(real, *sides, padded)))
    assert abs(ours.stats[0] - official(*sides).stats[0]) > 0.005


JOINS = {
    "padded": lambda ids, blocks: (sorted(set(ids)), np.concatenate(blocks, 2)),
    "counted twice": lambda ids, blocks: (ids, np.concatenate(blocks, 2)),
    "one cell twice": lambda ids, blocks: ([min(ids[:4])] * 2, blocks[0][..., [0, 0]]),
    "end to end": lambda ids, blocks: (ids, np.concatenate([one.ravel() for one in blocks])),
}


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("seed", range(4))
def test_cells_are_read_by_position(seed, join):
    dataset, results = random_set(seed)
    ids = [image["id"] for image in dataset["images"]]
    arguments = dataset, results, [ids, ids[:1]], JOINS[join]
    with pytest.warns(InputWarning, match="read by position"):
        ours = d_fine(drop_in, *arguments)
    np.testing.assert_equal(observed(ours), observed(d_fine(real, *arguments)))


def test_cells_that_do_not_fit_the_params_are_refused():
    dataset, results = random_set(3)
    evaluator = d_fine(drop_in, dataset, results, [[dataset["images"][0]["id"]]])
    evaluator._paramsEval.maxDets = [1, 2, 3]
    with pytest.raises(InputError, match="other params"):
        evaluator.accumulate()
    evaluator._paramsEval.maxDets = [1, 10, 100]
    evaluator._paramsEval.imgIds *= 2
    with pytest.raises(InputError, match="lacks cells"), pytest.warns(InputWarning):
        evaluator.accumulate()
    evaluator._paramsEval.imgIds = [5000]
    with pytest.raises(InputError, match="lacks the images 5000"):
        evaluator.accumulate()


@pytest.fixture
def torchvision(monkeypatch):
    """Its `CocoDetection`, as far as the annotations go."""

    class CocoDetection:
        def __init__(self, root, annFile, transform=None, target_transform=None, transforms=None):
            self.coco = import_module("pycocotools.coco").COCO(annFile)

    module = types.ModuleType("torchvision")
    module.datasets = SimpleNamespace(CocoDetection=CocoDetection)
    monkeypatch.setitem(sys.modules, "torchvision", module)
    monkeypatch.setitem(sys.modules, "torchvision.datasets", module.datasets)
    for name in ("", ".coco", ".cocoeval", ".mask"):
        monkeypatch.setitem(sys.modules, f"pycocotools{name}", sys.modules[f"pycocotools{name}"])


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_the_loop_of_rt_detr(iou_type, torchvision, tmp_path, capsys):
    torch = pytest.importorskip("torch")
    from tests.far import far

    dataset, results, images = stream_set(3, iou_type)
    outputs, seen = {}, []
    for pred, _ in (sides for sides in images if len(sides[0]["labels"])):
        one = {key: torch.tensor(pred[key]).float() for key in pred if key != "image_id"}
        if iou_type == "bbox":
            one["boxes"][:, 2:] += one["boxes"][:, :2]
        if iou_type == "segm":
            one["masks"] = one["masks"][:, None]
        outputs[pred["image_id"]] = one
    path, ids = write(tmp_path, dataset, results).gt, list(outputs)[::-1]
    for api, moved in (real, dict), (drop_in, dict), (drop_in, far):
        loop = import_module(f"{api.__name__}.utils.pytorch")
        gt = loop.FasterCocoDetection(tmp_path, path).coco
        assert isinstance(gt, api.COCO)
        evaluator = type("CocoEvaluator", (loop.FasterCocoEvaluator,), {})(gt, [iou_type])
        evaluator.update(moved(outputs))
        evaluator.cleanup()
        for batch in (ids[:2], ids[1:]):
            evaluator.update(moved({key: outputs[key] for key in batch}))
        evaluator.synchronize_between_processes()
        evaluator.accumulate()
        evaluator.summarize()
        lines = re.findall("Average.*", capsys.readouterr().out)
        seen.append((observed(evaluator.coco_eval[iou_type], lines), evaluator.stats_as_dict))
    np.testing.assert_equal(seen[1:], [seen[0]] * 2)


def test_the_dataset_answers_alike(tmp_path):
    dataset, results = random_set(3, "segm")
    path, seen = write(tmp_path, dataset, results).gt, []
    for api in (drop_in, real):
        gt, first = api.COCO(path), dataset["annotations"][0]
        image, label = first["image_id"], first["category_id"]
        seen.append(
            [
                gt.get_ann_ids(img_ids=[image], cat_ids=label, iscrowd=False),
                gt.getAnnIds(areaRng=[100, 2000]),
                gt.get_img_ids(cat_ids=[label]),
                gt.load_cats(gt.get_cat_ids()),
                dict(gt.cat_img_map),
                dict(gt)["annotations"],
                gt.loadRes(copy.deepcopy(results), min_score=0.5).getAnnIds(),
                [api.mask.segmToRle(one["segmentation"], 200, 150) for one in gt.anns.values()],
            ]
        )
    assert seen[0] == seen[1]


def test_an_overridden_step_is_never_skipped_in_silence():
    class Own(drop_in.COCOeval_faster):
        def computeIoU(self, imgId, catId):
            return []

    gt = drop_in.COCO(random_set(3)[0])
    with pytest.raises(NotImplementedError, match="overrides computeIoU"):
        Own(gt, gt.loadRes([]), "bbox").evaluate()


def test_own_summaries_and_single_cells():
    seen, (dataset, results) = [], random_set(3)
    for api in (drop_in, real):

        class InPercent(api.COCOeval_faster):
            def _summarize(self, *given, **options):
                return 100 * super()._summarize(*given, **options)

        gt, lines = api.COCO(copy.deepcopy(dataset)), []
        sides = gt, gt.loadRes(copy.deepcopy(results)), "bbox"
        evaluator = InPercent(*sides, print_function=lines.append, separate_eval=True)
        evaluator.run()
        figures = [
            evaluator._summarize(ap, 0.5, catIds=ids) for ap in (0, 1) for ids in (0, [0, 0])
        ]
        unevaluated = api.COCOeval_faster(*sides)
        if api is real:
            unevaluated._prepare()
        ious = [unevaluated.computeIoU(a["image_id"], a["category_id"]) for a in gt.anns.values()]
        assert any(map(len, ious))
        seen.append((observed(evaluator, lines), figures, ious))
    np.testing.assert_equal(*seen)
