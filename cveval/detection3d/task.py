"""3D detection as a task. Its frames are matched in blocks."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cveval.base.options import listed, numbers
from cveval.detection3d.frames import Frames
from cveval.detection3d.protocols import PROTOCOLS, Block, Options, in_blocks
from cveval.detection3d.result import Detection3DResult
from cveval.errors import InputError, brief, check_choice
from cveval.io.lists import read_class_names, read_image_set
from cveval.io.paths import is_file
from cveval.running.blocks import Rows
from cveval.running.task import Paired, Task, UnitInfo


@dataclass(frozen=True)
class Detection3DTask(Options, Task):
    """Its part is a block of matched frames, or one frame of such a block."""

    @classmethod
    def from_options(cls, **options: Any) -> "Detection3DTask":
        given = {name: value for name, value in options.items() if value is not None}
        if "protocol" in given:
            check_choice("protocol", given["protocol"], PROTOCOLS)
        if given.get("recall_points", 40) not in (40, 11):
            raise InputError(
                f"recall_points is {brief(given['recall_points'])}, but must be 40 or 11."
            )
        if "classes" in given:
            given["classes"] = _class_names(given["classes"])
        if "iou_thresholds" in given:
            given["iou_thresholds"] = numbers("iou_thresholds", given["iou_thresholds"], 0, 1)
        if "image_set" in given:
            given["image_set"] = tuple(read_image_set(given["image_set"]))
        if "split" in given:
            # `split` is a method of every task.
            given["split_name"] = str(given.pop("split"))
        return cls(**given)

    @staticmethod
    def recognise(paths: Sequence[str]) -> bool:
        return _is_nuscenes(paths[0]) or _is_kitti(paths[0])

    def pair(self, gt: Any, pred: Any, threads: int, is_whole: bool = False) -> Paired:  # type: ignore[override]
        """`is_whole` says that no other batch will come, so that a missing frame is an error."""
        task = self._settled(self.protocol or ("nuscenes" if _is_nuscenes(gt) else "kitti"))
        frames = PROTOCOLS[str(task.protocol)].read(task, gt, pred, threads, is_whole)
        return Paired(in_blocks(frames), task=task)

    def measure(self, unit: Block, threads: int, stop: threading.Event | None) -> Rows:
        return Rows(PROTOCOLS[unit.frames.protocol].match(self, unit.frames))

    def score(self, units: Sequence[UnitInfo], parts: Sequence[Rows]) -> Detection3DResult:
        if not parts:
            raise InputError("There are no frames to score. Call update first.")
        blocks: list[Frames] = list({id(block): block for block, _ in parts}.values())
        if len({block.protocol for block in blocks}) > 1:
            raise InputError("The batches are of different benchmarks. Use an evaluator for each.")
        ends = np.cumsum([0, *(len(block.names) for block in blocks)]).tolist()
        starts, order, names = dict(zip(map(id, blocks), ends, strict=False)), [], list[str]()
        for unit, (block, row) in zip(units, parts, strict=True):
            rows = range(len(block.names)) if row is None else [row]
            order += [starts[id(block)] + at for at in rows]
            names += block.names if row is None else [unit.name]
        frames = Frames.joined(blocks)
        if order != list(range(ends[-1])):
            frames = frames.take(np.array(order, np.int64))
        frames = frames._replace(names=[name or str(at) for at, name in enumerate(names)])
        return Detection3DResult.of(self._settled(frames.protocol), frames)

    def ids_in(self, parts: Sequence[Rows]) -> Sequence[str] | None:
        names = [name for part in parts for name in part.block.names]
        return names if names and all(names) else None

    def split(self, part: Rows) -> Sequence[Rows]:
        return [Rows(part.block, row) for row in range(len(part.block.names))]

    def content(self, part: Rows) -> tuple[Any, Any]:
        own = part.block if part.row is None else part.block.take(np.array([part.row]))
        return own.columns["digest"].tobytes(), own.pred

    def _settled(self, protocol: str) -> "Detection3DTask":
        for name, value in vars(self).items():
            if value is not None and name not in {"protocol", *PROTOCOLS[protocol].options}:
                option = name.removesuffix("_name")
                flag = option.replace("_", "-")
                raise InputError(f"--{flag} ({option}=) is not for {protocol}. Leave it out.")
        return replace(self, protocol=protocol)


def _class_names(given: Any) -> tuple[str, ...]:
    is_name = isinstance(given, str) and not os.path.splitext(given)[1] and not is_file(given)
    names = tuple(map(str, listed(given)) if is_name else read_class_names(given).values())
    if not names or len({name.lower() for name in names} - {"dontcare"}) < len(names):
        raise InputError(
            f"classes is {brief(names)}, but must name each class once, and no DontCare."
        )
    return names


def _is_nuscenes(gt: object) -> bool:
    from cveval.detection3d.nuscenes.tables import versions_in

    try:
        return isinstance(gt, str | os.PathLike) and bool(versions_in(os.fspath(gt)))
    except InputError:
        return False


def _is_kitti(path: str) -> bool:
    """Whether a folder's first line of text has a name and the 14 numbers of a label."""
    from cveval.detection3d.kitti.reader import first_label

    return len(words := first_label(path)) == 15 and words[0][0].isalpha()
