"""One rank of a Lightning run under DDP, which `test_ranks.py` starts. It prints what it saw."""

import copy
import json
import sys
import warnings

import lightning
import torch
import torch.distributed as dist
from torchmetrics import MetricCollection

import cveval
from cveval.compat.torchmetrics import EvaluatorMetric, MeanAveragePrecision


def images(count):
    """Predictions with many equal scores, and targets."""
    generator, made = torch.Generator().manual_seed(0), []
    for image in range(count):
        corner = torch.rand(4, 2, generator=generator) * 100
        boxes, labels = torch.cat([corner, corner + 40], 1), torch.arange(4) % 2
        moved = boxes + torch.randn(4, 4, generator=generator) * (2 + 3 * (image % 2))
        scores = torch.randint(1, 5, (4,), generator=generator) / 5
        pred = {"boxes": moved, "labels": labels, "scores": scores}
        made.append((pred, {"boxes": boxes, "labels": labels, "image_id": image}))
    return made


def columns(batch):
    return [list(side) for side in zip(*batch, strict=True)]


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.metric, self.evaluator = MeanAveragePrecision(), cveval.DetectionEvaluator()
        self.logged = MeanAveragePrecision()["map"]

    def validation_step(self, batch, _):
        self.metric.update(*batch)
        self.evaluator.update(*batch)
        self.logged.update(*batch)
        self.log("logged", self.logged, on_epoch=True, batch_size=len(batch[0]))

    def on_validation_epoch_end(self):
        self.log("map", self.metric.compute()["map"])
        self.log_dict(self.evaluator.sync().compute().flatten(prefix="val/"))


def scenes(count=7):
    """Make images, their labels and their ids. Two ranks must pad an odd number."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(3, (count, 12, 10), generator=generator)
    pixels = labels[:, None] + torch.randn(count, 2, 12, 10, generator=generator) / 2
    return pixels, labels, torch.arange(count)


class Segmenter(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.model = torch.nn.Conv2d(2, 3, 1)
        evaluator = cveval.MaskEvaluator(num_classes=3)
        self.fitted = EvaluatorMetric(evaluator, key="pixel_accuracy")
        self.metrics = MetricCollection(
            {key: EvaluatorMetric(evaluator, key=key) for key in ("mIoU", "pixel_accuracy")},
            prefix="val/",
        )

    def training_step(self, batch, _):
        pixels, labels, _ = batch
        self.fitted(logits := self.model(pixels), labels)
        self.log("fitted", self.fitted, on_step=True, on_epoch=True)
        return torch.nn.functional.cross_entropy(logits, labels)

    def validation_step(self, batch, _):
        pixels, labels, ids = batch
        self.metrics.update(self.model(pixels), labels, image_ids=ids)
        self.log_dict(self.metrics)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1.0)


def trained(trainer):
    """Give what two epochs logged, the predictions after them, and all warnings."""
    module, data = Segmenter(), torch.utils.data.TensorDataset(*scenes())
    loader = torch.utils.data.DataLoader(data, batch_size=2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trainer.fit(module, loader, loader)
    return {
        "logged": {key: value.item() for key, value in trainer.callback_metrics.items()},
        "pred": module.model(scenes()[0]).argmax(1).tolist(),
        "warnings": [str(one.message) for one in caught],
    }


def refusals(evaluator):
    try:
        evaluator.compute()
    except cveval.InputError as error:
        return [str(error)]
    return []


def main(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    options = {"accelerator": "cpu", "devices": 2, "strategy": "ddp", "max_epochs": 2, **quiet}
    seen = {"trained": trained(lightning.Trainer(**options, enable_model_summary=False))}
    trainer = lightning.Trainer(**options)
    for count in (12, 11):
        loader = torch.utils.data.DataLoader(images(count), batch_size=4, collate_fn=columns)
        (seen[count],) = trainer.validate(Module(), loader, verbose=False)

    # One rank may have more batches than the other, or none.
    metric, evaluator = MeanAveragePrecision(), cveval.DetectionEvaluator()
    wrapped = EvaluatorMetric(evaluator)
    for pred, gt in images(12) * (1 - rank):
        wrapped.update([pred], [gt])
        metric.update([pred], [gt])
        evaluator.update([pred], [gt | {"image_id": None}])
    seen["uneven"] = metric.compute()["map"].item()
    seen["wrapped"] = wrapped.result().summary["AP"], wrapped.compute()["AP"].item()
    seen["before"] = refusals(evaluator) and refusals(copy.deepcopy(evaluator))
    seen["after"] = refusals(evaluator.sync().sync())
    seen["parts"] = len(evaluator._parts), evaluator.compute().summary["AP"]

    masks = cveval.MaskEvaluator(num_classes=2)
    masks.update([[0, 1, rank]], [[0, 1, 1]])
    seen["masks"] = [len(refusals(masks)), masks.sync().compute().summary["mIoU"]]
    masks.update([[0]], [[0]])
    seen["masks"].append(len(refusals(masks)))

    # Each rank has every other frame, and so alone sees no switch. Both have the last frame.
    tracks = cveval.Evaluator("track")
    for frame in (rank, rank + 2, 4):
        box = {"xyxy": [[0, 0, 9, 9]]}
        tracks.update(box | {"id": [frame % 2]}, box | {"id": [1]}, sequence="clip", frame=frame)
    seen["tracks"] = [len(refusals(tracks)), tracks.sync().compute().per_class["all"]]
    print(json.dumps(seen))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]), sys.argv[2])
