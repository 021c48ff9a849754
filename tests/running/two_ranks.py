"""One rank of a Lightning run under DDP, which `test_ranks.py` starts. It prints what it saw."""

import copy
import json
import sys
import warnings

import lightning
import torch
import torch.distributed as dist

import cveval
from cveval.compat.torchmetrics import MeanAveragePrecision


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


def refusals(evaluator):
    try:
        evaluator.compute()
    except cveval.InputError as error:
        return [str(error)]
    return []


def main(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", **quiet)
    seen = {}
    for count in (12, 11):
        loader = torch.utils.data.DataLoader(images(count), batch_size=4, collate_fn=columns)
        (seen[count],) = trainer.validate(Module(), loader, verbose=False)

    # One rank may have more batches than the other, or none.
    metric, evaluator = MeanAveragePrecision(), cveval.DetectionEvaluator()
    for pred, gt in images(12) * (1 - rank):
        metric.update([pred], [gt])
        evaluator.update([pred], [gt | {"image_id": None}])
    seen["uneven"] = metric.compute()["map"].item()
    seen["before"] = refusals(evaluator) and refusals(copy.deepcopy(evaluator))
    seen["after"] = refusals(evaluator.sync().sync())
    seen["parts"] = len(evaluator._parts), evaluator.compute().summary["AP"]

    masks = cveval.MaskEvaluator(num_classes=2)
    masks.update([[0, 1, rank]], [[0, 1, 1]])
    seen["masks"] = [len(refusals(masks)), masks.sync().compute().summary["mIoU"]]
    masks.update([[0]], [[0]])
    seen["masks"].append(len(refusals(masks)))
    print(json.dumps(seen))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]), sys.argv[2])
