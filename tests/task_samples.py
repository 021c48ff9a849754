"""A sample of every task, and a toy one. A new task needs a line in `SAMPLES`."""

import shlex
from typing import NamedTuple

from cveval.cli.commands import COMMANDS


class Sample(NamedTuple):
    task: str
    gt: str
    pred: str
    # For the command, and the same for the evaluator.
    flags: str = ""
    options: dict = {}  # noqa: RUF012
    # Predictions that score otherwise, if the ground truth itself is none.
    other: str | None = None


SAMPLES = {
    "boxes": Sample("detect", "coco/gt.json", "coco/pred.json", other="coco/pred_b.json"),
    "videos": Sample(
        "detect", "videos/gt.json", "videos/results.json", other="videos/results_b.json"
    ),
    "semantic": Sample("masks", "masks/gt", "masks/pred"),
    "surface": Sample("masks", "scans/gt", "scans/pred", "--surface", {"surface": True}),
    "nnunet": Sample(
        "masks", "scans/gt", "scans/pred", "--protocol nnunet", {"protocol": "nnunet"}
    ),
    "instances": Sample("masks", "cells/gt", "cells/pred", "--instances", {"instances": True}),
    "soft": Sample("masks", "saliency/gt", "saliency/pred", "--soft", {"soft": True}),
    "panoptic": Sample("panoptic", "panoptic/gt.json", "panoptic/pred.json"),
    "track": Sample("track", "tracks/gt", "tracks/pred"),
    "vos": Sample("vos", "video_masks/gt", "video_masks/pred"),
    "track-kitti": Sample("track", "road_tracks/kitti/label_02", "road_tracks/kitti/pred"),
    "track-bdd100k": Sample("track", "road_tracks/bdd100k/gt", "road_tracks/bdd100k/pred.json"),
    "kitti": Sample("detect3d", "kitti/label_2", "kitti/pred", other="kitti/pred_b"),
    "nuscenes": Sample(
        "detect3d", "nuscenes", "nuscenes/results_nusc.json", other="nuscenes/results_b.json"
    ),
    "classify": Sample(
        "classify", "classification/labels.csv", "classification/scores.csv", other="even.csv"
    ),
    "regress": Sample("regress", "regression/counts.csv", "regression/counts_pred.csv"),
    "restore": Sample("restore", "restoration/gt", "restoration/pred", other="restoration/pred_b"),
    "toy": Sample("read", "gt.txt", "pred.txt", "--ignore-case", {"ignore_case": True}),
}


def scored(sample, pred, /, **running):
    """What the task's command gives to the flags of output."""
    command = COMMANDS[sample.task]
    read = command.make_context(sample.task, [sample.gt, pred, *shlex.split(sample.flags)]).params
    own = {param.name for param in command.params} - {p.name for p in COMMANDS["show"].params}
    options = {name: read[name] for name in own - {"scheduler"}}
    score = command.callback.score.__wrapped__
    options = {name: value for name, value in options.items() if value not in (None, ())}
    return score(**options | {"executor": None, "progress": None} | running)
