"""`pycocotools.oviseval`, which OVIS's fork of pycocotools adds."""

from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.occlusion import NEVER_SEEN, WORDS, occlusion_of
from cveval.compat.pycocotools import ytvoseval
from cveval.compat.shared.summary import Line, caption, line_value, summary_lines
from cveval.detection.protocols import Protocol
from cveval.detection.protocols.video import OCCLUSION_RANGES, occlusion_level


class Params(ytvoseval.Params):
    """YouTube-VIS's parameters, with ranges of occlusion."""

    def setDetParams(self) -> None:
        """Set OVIS's defaults."""
        super().setDetParams()
        self.occRng: Any = [[0, 1], *map(list, OCCLUSION_RANGES.values())]
        self.occRngLbl: Any = ["all", *OCCLUSION_RANGES]


class OVISeval(ytvoseval.YTVOSeval):
    """Evaluates tracks as OVIS's evaluator does. Its arrays have one more axis, of occlusion."""

    _PACKAGE = "pycocotools.oviseval"
    _PARAMS = Params

    def __init__(self, cocoGt: Any = None, cocoDt: Any = None, iouType: str = "segm") -> None:
        super().__init__(cocoGt, cocoDt, iouType)
        self.occann2score = dict(WORDS)

    def _prepare(self) -> None:
        super()._prepare()
        for track in (track for tracks in self._gts.values() for track in tracks):
            if "occlusion" in track:
                track["occ_score"] = occlusion_of(track["occlusion"], self.occann2score)
                if np.isnan(track["occ_score"]):
                    raise KeyError(f"Annotation {track['id']} has an unknown label of occlusion.")
                if track["occ_score"] == NEVER_SEEN:
                    raise ZeroDivisionError(f"Annotation {track['id']} has no label of occlusion.")
            elif not track["ignore"]:
                raise KeyError(f'Annotation {track["id"]} has no "occlusion". Use YTVOSeval.')

    def _flat(self, params: Any) -> Any:
        """A range of area comes once for each range of occlusion, whose ends follow its own."""
        flat = super()._flat(params)
        flat.areaRng = [[*area[:2], *ends] for area in params.areaRng for ends in params.occRng]
        return flat

    def _range_axes(self, params: Any) -> tuple[int, ...]:
        return len(params.areaRng), len(params.occRng)

    def _protocol(self, flat: Any) -> Protocol:
        protocol, ranges = super()._protocol(flat), list(enumerate(flat.areaRng))
        levels = tuple(occlusion_level(str(index), *ends[2:]) for index, ends in ranges)
        return replace(
            protocol,
            area_ranges=tuple((str(index), ends[0], ends[1]) for index, ends in ranges),
            selection=protocol.selection._replace(levels=levels),
        )

    def _columns(self, flat: Any, is_gt: bool) -> Annotations:
        side = super()._columns(flat, is_gt)
        if not is_gt:
            return side
        # The original never asks for that of a crowd.
        scores = [0 if one["ignore"] else one["occ_score"] for one in self._tracks(flat, is_gt)]
        return replace(side, occlusion=np.array(scores, np.float64))

    def _meet_other_lengths(self) -> None:
        raise AssertionError(
            "Tracks of one video have different lengths. Give one mask, or None, for each frame."
        )

    def _print_summary(self) -> Any:
        params, usual = self.params, summary_lines(self.params)
        lines: list[tuple[Line, str]] = []
        for is_precision in True, False:
            lines += [(line, "all") for line in usual if line[0] == is_precision]
            whole = is_precision, None, "all", params.maxDets[2]
            lines += [(whole, level) for level in OCCLUSION_RANGES]
        stats = []
        for line, level in lines:
            stats.append(self._value(line, level))
            words = caption(params, line).replace("| maxDets", f"| occ={level:>6s} | maxDets")
            print(f"{words}{stats[-1]:0.3f}")
        return np.array(stats, np.float64)

    def _value(self, line: Line, level: str) -> float:
        if level not in self.params.occRngLbl:
            return -1
        index = self.params.occRngLbl.index(level)
        curves = {name: self.eval[name][..., index, :] for name in ("precision", "recall")}
        return line_value(curves, self.params, line)
