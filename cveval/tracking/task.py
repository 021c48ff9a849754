"""The task of multi-object tracking, whose unit is a sequence.

The protocol and the classes follow from all sequences together. So the part of a sequence is its
checked rows, which are matched once all are there, and batches cannot change the rules. An
evaluator may also take single frames, which are joined into sequences before that.
"""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cveval.base.aliases import PathLike
from cveval.base.threads import map_tasks
from cveval.errors import InputError, check_choice, some
from cveval.io.paths import reading_threads
from cveval.running.runner import Runner
from cveval.running.task import MeasuredUnit, Paired, Task, UnitInfo
from cveval.tracking.checks import check_frames, warnings_about
from cveval.tracking.frames import (
    Frame,
    as_videos,
    lacks_frames,
    read_frame,
    refuse_frames_as_sequences,
)
from cveval.tracking.matching import MatchedPart, match_parts
from cveval.tracking.mot.layout import UNNAMED, SequenceInput, paired_sequences, shows_tracks
from cveval.tracking.mot.reader import read_tracks
from cveval.tracking.mot.rows import TrackRows, checked_rows
from cveval.tracking.parts import Part, Video
from cveval.tracking.protocols import PROTOCOLS, parts_of, recognise
from cveval.tracking.result import History, TrackingResult, build_result

# The boxes of the sequences that are matched together. A larger sequence is matched alone.
_BATCH_BOXES = 1 << 16


@dataclass(frozen=True)
class TrackingTask(Task):
    """The checked options of multi-object tracking."""

    protocol: str | None = None

    def __post_init__(self) -> None:
        if self.protocol is not None:
            check_choice("protocol", self.protocol, PROTOCOLS)

    @staticmethod
    def recognise(paths: Sequence[str]) -> bool:
        return shows_tracks(paths)

    def pair(  # type: ignore[override]
        self,
        gt: Any,
        pred: Any,
        threads: int,
        sequences: PathLike | Iterable[str] | None = None,
        gt_file: str | None = None,
        sequence: object = None,
        frame: object = None,
    ) -> Paired:
        if sequence is not None or frame is not None:
            if frame is None or sequences is not None or gt_file is not None:
                raise InputError(
                    "One frame needs frame=, and takes neither sequences= nor gt_file=. To name a "
                    "whole sequence, give each side as {name: rows}."
                )
            one = read_frame(gt, pred, sequence, frame)
            return Paired([MeasuredUnit(one.key, part=one)])
        if lacks_frames(gt):
            raise InputError(
                "gt has boxes and ids, but no frames. Add a column of frames, or give an evaluator "
                "one frame at a time, with frame=."
            )
        inputs, warnings = paired_sequences(gt, pred, sequences, threads, gt_file)
        if isinstance(gt, Mapping):
            # So that `image_ids` go with the keys.
            given = {str(name): at for at, name in enumerate(gt)}
            inputs.sort(key=lambda files: given.get(files.name, 0))
        return Paired(_read(inputs, threads), warnings)

    def measure(self, unit: Video, threads: int, stop: threading.Event | None) -> Video:
        return unit

    def id_of(self, unit: UnitInfo) -> str | None:
        return None if unit.name == UNNAMED else unit.name

    def content(self, part: Video | Frame) -> tuple[int, int]:
        return part.digests if isinstance(part, Frame) else (part.gt.digest(), part.pred.digest())

    def score_all(
        self, units: Sequence[UnitInfo], parts: Sequence[Video | Frame], threads: int
    ) -> TrackingResult:
        videos = [
            video._replace(files=video.files._replace(name=unit.name))
            for unit, video in zip(units, parts, strict=True)
            if isinstance(video, Video)
        ]
        refuse_frames_as_sequences(videos)
        warnings: list[str] = []
        if frames := [part for part in parts if isinstance(part, Frame)]:
            by_name = bool(self.protocol and PROTOCOLS[self.protocol].named)
            videos = as_videos(frames, videos, by_name, warnings)
        return self.match(videos, warnings, Runner(threads))

    def match(self, videos: Sequence[Video], warnings: list[str], runner: Runner) -> TrackingResult:
        """Settle the rules, and score the sequences by them. The warnings are not issued."""
        rules = PROTOCOLS[self.protocol] if self.protocol else recognise(videos, warnings)
        parts = parts_of(videos, rules, warnings)
        matched = _match(parts, runner)
        warnings += warnings_about(videos, matched, rules)
        return build_result(videos, matched, History(parts), rules, warnings)


class _Batch(NamedTuple):
    """Some sequences, and their share of the threads."""

    parts: list[Part]
    threads: int
    # A runner looks for files in these.
    gt: None = None
    pred: None = None


class _Matching(Task):
    """What threads and workers share out."""

    def measure(
        self, unit: _Batch, threads: int, stop: threading.Event | None
    ) -> list[MatchedPart]:
        return match_parts(unit.parts, max(threads, unit.threads))


def _match(parts: Sequence[Part], runner: Runner) -> list[MatchedPart]:
    """So that all threads end together, the largest parts go first, and get threads by size."""
    sizes = [len(part.labels) + len(part.gt) + len(part.pred) for part in parts]
    order, total = sorted(range(len(parts)), key=lambda at: -sizes[at]), sum(sizes)
    threads = runner.threads if runner.executor is None else 1
    units: list[_Batch] = []
    room = 0
    for at in order:
        if sizes[at] > room:
            units.append(_Batch([], -(-threads * sizes[at] // total)))
            room = _BATCH_BOXES
        units[-1].parts.append(parts[at])
        room -= sizes[at]
    matched: dict[int, MatchedPart] = {}

    def keep(_: _Batch, found: list[MatchedPart]) -> None:
        for one in found:
            matched[order[len(matched)]] = one
            if runner.progress is not None:
                runner.progress(len(matched), len(parts))

    runner._replace(progress=None).measure(_Matching(), units, keep)
    return [matched[at] for at in range(len(parts))]


def _read(inputs: Sequence[SequenceInput], threads: int) -> list[Video]:
    def read(job: tuple[SequenceInput, str]) -> TrackRows:
        files, side = job
        name = side if len(inputs) == 1 else f"{side}[{files.name!r}]"
        raw = read_tracks(getattr(files, side), name, side == "gt", -(-threads // len(jobs)))
        if len(named := raw.video_names()) > 1:
            raise InputError(
                f"{raw.origin.name} is one of several sequences, but has the videos {some(named)}. "
                "Give one table with all videos, or one for each."
            )
        return checked_rows(raw, side == "gt")

    jobs = [(files, side) for files in inputs for side in ("gt", "pred")]
    readers = reading_threads([getattr(*job) for job in jobs[:2]], threads)
    sides = map_tasks(read, jobs, readers)
    # An evaluator keeps these, and must not keep the caller's arrays.
    described = (files._replace(gt=None, pred=None) for files in inputs)
    videos = list(map(Video, described, sides[::2], sides[1::2]))
    for video in videos:
        check_frames(video)
    return videos
