"""What a protocol of 3D detection states, and the table of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cveval.base.aliases import Array
from cveval.base.lazy import LazyTable
from cveval.detection3d.frames import Frames

# About as many boxes are matched in one job.
_BLOCK_BOXES = 1 << 16


@dataclass(frozen=True)
class Options:
    """The checked options of `evaluate_detections_3d`. Each is None unless it was given."""

    protocol: str | None = None
    recall_points: int | None = None
    classes: tuple[str, ...] | None = None
    iou_thresholds: tuple[float, ...] | None = None
    image_set: tuple[str, ...] | None = None
    split_name: str | None = None


class Block(NamedTuple):
    """A unit of work: frames that are read, but not yet matched."""

    name: str
    gt: Any
    pred: Any
    frames: Frames


class Scores(NamedTuple):
    """The official metrics of some frames."""

    summary: dict[str, float]
    # By metric, a value for each class.
    columns: dict[str, Array]
    # By class, the precision behind the headline at even steps of recall.
    precision: Array
    # The protocol's own arrays, for `review` and `details`.
    arrays: dict[str, Array]


class Review(NamedTuple):
    """What a protocol says of a whole evaluation."""

    settings: dict[str, Any]
    warnings: list[str]
    notes: list[str]


class Protocol(NamedTuple):
    """The rules of one benchmark."""

    title: str
    unit: str
    # The rule by which the table of objects calls a prediction a TP.
    matched_by: str
    # The options that it reads, beside `protocol`.
    options: frozenset[str]
    classes: Callable[[Options], Sequence[str]]
    # From the options, both sides, the threads, and whether this is all of the evaluation.
    read: Callable[[Options, Any, Any, int, bool], Frames]
    match: Callable[[Options, Frames], Frames]
    # Prepares to score any of the frames.
    scorer: Callable[[Options, Frames], Callable[[Array], Scores]]
    review: Callable[[Options, Frames, Scores], Review]
    # The keys that it adds to the JSON.
    details: Callable[[Options, Frames, Scores], dict[str, Any]]


PROTOCOLS: LazyTable[Protocol] = LazyTable(
    {
        "kitti": "cveval.detection3d.kitti.protocol:KITTI",
        "kitti-loose": "cveval.detection3d.kitti.protocol:KITTI_LOOSE",
        "nuscenes": "cveval.detection3d.nuscenes.protocol:NUSCENES",
    }
)


def in_blocks(frames: Frames) -> list[Block]:
    """Cut frames that were read into units of work. There is always at least one."""
    spent = (frames.gt.offsets + frames.pred.offsets)[:-1] // _BLOCK_BOXES
    starts = [0, *((spent[1:] != spent[:-1]).nonzero()[0] + 1).tolist()]
    blocks = []
    for start, stop in zip(starts, [*starts[1:], len(frames.names)], strict=True):
        own = frames._replace(
            names=frames.names[start:stop],
            scenes=frames.scenes[start:stop],
            columns={key: column[start:stop] for key, column in frames.columns.items()},
            gt=frames.gt.between(start, stop),
            pred=frames.pred.between(start, stop),
        )
        blocks.append(Block(str(start), None, None, own))
    return blocks
