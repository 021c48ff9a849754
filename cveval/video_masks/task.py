"""The task of video object segmentation, whose unit is a sequence."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from cveval.base.aliases import PathLike
from cveval.base.options import VideoMaskProtocol
from cveval.errors import check_choice
from cveval.io.paths import reading_threads
from cveval.io.video_sets import has_numbered_frames, is_video_set
from cveval.running.task import Paired, Task, UnitInfo
from cveval.video_masks.objects import ScoredSequence, score_sequence
from cveval.video_masks.result import VideoMaskResult, build_result
from cveval.video_masks.sequences import SequencePair, paired_sequences


@dataclass(frozen=True)
class VideoMaskTask(Task):
    """The checked options of video object segmentation."""

    protocol: str | None = None

    def __post_init__(self) -> None:
        if self.protocol is not None:
            check_choice("protocol", self.protocol, get_args(VideoMaskProtocol))

    @staticmethod
    def recognise(paths: Sequence[str]) -> bool:
        return any(map(is_video_set, paths[:1]))

    @staticmethod
    def may_fit(paths: Sequence[str]) -> bool:
        return all(map(has_numbered_frames, paths))

    def pair(  # type: ignore[override]
        self, gt: Any, pred: Any, threads: int, image_set: PathLike | Iterable[str] | None = None
    ) -> Paired:
        return Paired(*paired_sequences(gt, pred, image_set, threads))

    def measure(
        self, unit: SequencePair, threads: int, stop: threading.Event | None
    ) -> ScoredSequence:
        # An executor's worker, which has no `stop`, keeps to its one thread.
        if stop is not None:
            threads = max(threads, unit.threads)
        if threads > 1:
            threads = reading_threads([unit.gt, unit.pred], threads)
        return score_sequence(unit, self.protocol, threads, stop)

    def id_of(self, unit: UnitInfo) -> str | None:
        return unit.name or None

    def content(self, part: ScoredSequence) -> tuple[int, object]:
        return part.digest, (part.j, part.f)

    def score_all(
        self, units: Sequence[UnitInfo], parts: Sequence[ScoredSequence], threads: int
    ) -> VideoMaskResult:
        named = [unit._replace(name=unit.name or str(at)) for at, unit in enumerate(units)]
        return build_result(named, list(parts), self.protocol or "davis")
