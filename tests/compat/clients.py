"""The habits of real frameworks. Each gets a package and files, and returns what it observed."""

import copy
import json
import pickle
from types import SimpleNamespace

import numpy as np


def load(api, files, iou_type):
    truth = api.coco.COCO(files.gt)
    return api.cocoeval.COCOeval(truth, truth.loadRes(files.pred), iou_type)


def finish(evaluator, *names):
    """The figures first, since reading any other attribute leaves the fast path."""
    evaluator.accumulate()
    evaluator.summarize()
    arrays = {key: value for key, value in evaluator.eval.items() if key not in ("params", "date")}
    seen = {name: getattr(evaluator, name) for name in names or ("evalImgs", "ious")}
    # A copy, since Python 3.13.0 empties the values of `vars` when it collects their owner.
    params = dict(vars(evaluator.params))
    return seen | {"stats": evaluator.stats, "eval": arrays, "params": params}


def run(evaluator):
    evaluator.evaluate()
    return finish(evaluator)


def results_of(files):
    with open(files.pred) as stream:
        return json.load(stream)


def plain(api, files, iou_type):
    evaluator = load(api, files, iou_type)
    seen = run(evaluator)
    filled = [{k: v for k, v in cells.items() if v} for cells in (evaluator._gts, evaluator._dts)]
    return seen, filled, evaluator.cocoGt.dataset, evaluator.cocoDt.dataset


def results_without_boxes(api, files, iou_type):
    results = results_of(files)
    for result in results if iou_type != "bbox" else ():
        result.pop("bbox", None)
    truth = api.coco.COCO(files.gt)
    return run(api.cocoeval.COCOeval(truth, truth.loadRes(results), iou_type)), results


def _batch_loop(api, files, iou_type, evaluate):
    truth, results = copy.deepcopy(api.coco.COCO(files.gt)), results_of(files)
    evaluator = api.cocoeval.COCOeval(truth, iouType=iou_type)
    images, seen_ids, blocks = truth.getImgIds(), [], []
    # A distributed sampler repeats an image to fill its last batch.
    for batch in [*(images[i : i + 2] for i in range(0, len(images), 2)), images[:1]]:
        found = [dict(result) for result in results if result["image_id"] in batch]
        evaluator.cocoDt = api.coco.COCO.loadRes(truth, found) if found else api.coco.COCO()
        evaluator.params.imgIds = list(np.unique(batch))
        entries = pickle.loads(pickle.dumps(evaluate(evaluator)))
        blocks.append(np.asarray(entries).reshape(-1, len(evaluator.params.areaRng), len(batch)))
        seen_ids += evaluator.params.imgIds
    ids, first = np.unique(seen_ids, return_index=True)
    evaluator.evalImgs = list(np.concatenate(blocks, 2)[..., first].flatten())
    evaluator.params.imgIds = list(ids)
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    return finish(evaluator)


def torchvision_loop(api, files, iou_type):
    def evaluate(evaluator):
        evaluator.evaluate()
        return evaluator.evalImgs

    return _batch_loop(api, files, iou_type, evaluate)


def _fill_ious(evaluator):
    params = evaluator.params
    assert params.useSegm is None
    evaluator._prepare()
    compare = evaluator.computeOks if params.iouType == "keypoints" else evaluator.computeIoU
    evaluator.ious = {(i, c): compare(i, c) for i in params.imgIds for c in params.catIds}


def _own_entries(evaluator):
    _fill_ious(evaluator)
    params = evaluator.params
    cells = [(i, c, ends) for c in params.catIds for ends in params.areaRng for i in params.imgIds]
    return [evaluator.evaluateImg(*cell, params.maxDets[-1]) for cell in cells]


def detr_loop(api, files, iou_type):
    return _batch_loop(api, files, iou_type, _own_entries)


def detectron2_subclass(api, files, iou_type):
    class Accelerated(api.cocoeval.COCOeval):
        def evaluate(self):
            _fill_ious(self)
            self.sizes = {key: (len(self._gts[key]), len(self._dts[key])) for key in self.ious}

        def accumulate(self):
            shape = (10, 101, len(self.params.catIds), 4, len(self.params.maxDets))
            precision = np.random.default_rng(0).choice([-1, 0.25, 0.7], shape)
            self.eval = {"precision": precision, "recall": precision[:, 0]}

    truth = api.coco.COCO(files.gt)
    del truth.dataset["info"]
    evaluator = Accelerated(truth, truth.loadRes(files.pred), iou_type)
    evaluator.evaluate()
    return finish(evaluator, "sizes", "ious")


def mmdetection_subclass(api, files, iou_type):
    class Wrapper(api.coco.COCO):
        def __init__(self, annotation_file=None):
            super().__init__(annotation_file=annotation_file)
            self.img_ann_map, self.cat_img_map = self.imgToAnns, self.catToImgs

        def createIndex(self):
            self.dataset["annotations"] = self.dataset["annotations"][1:]
            super().createIndex()

    truth = Wrapper(annotation_file=files.gt)
    evaluator = api.cocoeval.COCOeval(truth, truth.loadRes(files.pred), iou_type)
    evaluator.params.maxDets = [20, 100, 300]
    evaluator.params.iouThrs = np.array([0.5, 0.6, 0.75])
    evaluator.params.useCats = 0
    return run(evaluator), dict(truth.img_ann_map), dict(truth.cat_img_map)


def overridden_methods(api, files, iou_type):
    class Lenient(api.cocoeval.COCOeval):
        def _prepare(self):
            super()._prepare()
            for truths in list(self._gts.values())[::2]:
                truths[0]["ignore"] = 1

    truth = api.coco.COCO(files.gt)
    first = run(Lenient(truth, truth.loadRes(files.pred), iou_type))
    patched = load(api, files, iou_type)
    name = "computeOks" if iou_type == "keypoints" else "computeIoU"
    original = getattr(patched, name)
    setattr(patched, name, lambda *cell: np.sqrt(original(*cell)))
    return first, run(patched)


def edits_in_place(api, files, iou_type):
    evaluator = load(api, files, iou_type)
    for annotation in evaluator.cocoDt.dataset["annotations"]:
        annotation["area"] *= 3
    for annotation in list(evaluator.cocoGt.anns.values())[::2]:
        annotation["area"] = 5
    evaluator.params.maxDets.insert(0, 3)
    evaluator.evaluate()
    for entry in filter(None, evaluator.evalImgs[::3]):
        entry["dtIgnore"][:, ::2] = True
    return finish(evaluator)


def sliced_image_ids(api, files, iou_type):
    evaluator = load(api, files, iou_type)
    evaluator.params.imgIds = evaluator.params.imgIds[::2]
    return run(evaluator)


def narrowed_after_evaluating(api, files, iou_type):
    evaluator = load(api, files, iou_type)
    evaluator.evaluate()
    evaluator.params.catIds = evaluator.params.catIds[-2:]
    evaluator.params.recThrs = np.array([0.2, 0, 0.9, 0.4])
    return finish(evaluator)


def one_evaluator_for_each_class(api, files, iou_type):
    evaluator, seen = load(api, files, iou_type), []
    for category in evaluator.cocoGt.getCatIds():
        evaluator.params.catIds = [category]
        seen.append(copy.deepcopy(run(evaluator)))
    return seen


def pickles(api, files, iou_type):
    truth = pickle.loads(pickle.dumps(api.coco.COCO(files.gt)))
    evaluator = api.cocoeval.COCOeval(truth, truth.loadRes(files.pred), iou_type)
    evaluator.evaluate()
    evaluator = pickle.loads(pickle.dumps(evaluator))
    seen = finish(evaluator)
    return seen, pickle.loads(pickle.dumps(evaluator.eval))["params"].maxDets, evaluator.cocoGt.anns


def _assigned(api, dataset):
    coco = api.coco.COCO()
    coco.dataset = dataset
    coco.createIndex()
    return coco


def string_image_ids(api, files, iou_type):
    dataset, results = api.coco.COCO(files.gt).dataset, results_of(files)
    for image in dataset["images"]:
        image["id"] = f"photo {image['id']}"
    for entry in dataset["annotations"] + results:
        entry["image_id"] = f"photo {entry['image_id']}"
    truth = _assigned(api, dataset)
    return run(api.cocoeval.COCOeval(truth, truth.loadRes(results), iou_type))


def assigned_detections(api, files, iou_type):
    """Numbered from 0, which pycocotools reads as a truth that is still free."""
    truth = api.coco.COCO(files.gt)
    dataset = truth.loadRes(files.pred).dataset
    for annotation in dataset["annotations"]:
        annotation["id"] -= 3
    return run(api.cocoeval.COCOeval(truth, _assigned(api, dataset), iou_type))


def look_ups(api, files, iou_type):
    truth = api.coco.COCO(files.gt)
    images, classes = truth.getImgIds(), truth.getCatIds()
    return [
        (images, classes, truth.loadImgs(images[0]), truth.loadCats(classes), truth.info()),
        (truth.getCatIds(catNms=[f"class {classes[0]}"]), truth.getCatIds(catIds=classes[0])),
        (truth.getAnnIds(images[0]), truth.getAnnIds(catIds=classes[:1], areaRng=[64, 1024])),
        (truth.getAnnIds(iscrowd=False), truth.loadAnns(truth.getAnnIds(images, classes))),
        (truth.getImgIds(catIds=classes), truth.getImgIds(images[:3], classes[0])),
        [truth.annToMask(ann) for ann in truth.anns.values() if "segmentation" in ann],
        truth.loadRes(np.array([[images[0], 1, 2, 3, 4, 0.5, classes[0]]])).dataset,
        truth.loadRes([{"image_id": images[0], "caption": "a street"}]).dataset,
    ]


HABITS = [
    plain,
    results_without_boxes,
    torchvision_loop,
    detr_loop,
    detectron2_subclass,
    mmdetection_subclass,
    overridden_methods,
    edits_in_place,
    sliced_image_ids,
    narrowed_after_evaluating,
    one_evaluator_for_each_class,
    pickles,
    string_image_ids,
    assigned_detections,
    look_ups,
]


def write(folder, dataset, results):
    files = SimpleNamespace(gt=str(folder / "gt.json"), pred=str(folder / "pred.json"))
    (folder / "gt.json").write_text(json.dumps(dataset))
    (folder / "pred.json").write_text(json.dumps(results))
    return files
