"""The migrations by which pickles and saved files of earlier releases open.

Those name modules, classes and fields. So a stored class that moves gets a line in `MOVED`, and a
field that changes gets a function in `_UPGRADES`. `tests/stored` has a sample of each kind.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each old module, and where its classes are now. All are below `cveval`.
MOVED = {
    "analysis.breakdown": "detection.diagnosis.breakdown",
    "analysis.error_types": "detection.diagnosis.verdicts",
    "analysis.explanation": "detection.explain.explanation",
    "analysis.slicing": "results.result",
    "analysis.thresholds": "detection.diagnosis.thresholds",
    "compat.alike": "compat.shared.alike",
    "compat.entries": "compat.shared.entries",
    "compat.faster_batches": "compat.faster_coco_eval.batches",
    "compat.params": "compat.shared.params",
    "compat.run": "compat.shared.run",
    "compat.sides": "compat.pycocotools.sides",
    "compat.stored": "compat.shared.stored",
    "detection.columns": "annotations.columns",
    "detection.verdicts": "detection.diagnosis.verdicts",
    "io.coco.records": "formats.coco.records",
    "io.images.palette": "images.palette",
    "io.palette": "images.palette",
    "result": "results.result",
    "segmentation.panoptic.quality": "panoptic.quality",
    "segmentation.panoptic_scores": "panoptic.quality",
    "segmentation.result": "segmentation.semantic.result",
    "segmentation.soft.scores": "segmentation.soft.result",
    "segmentation.settings": "labels.settings",
    "segmentation.semantic.tally": "running.task",
    "segmentation.tally": "running.task",
}
_RENAMED = {"ImageInfo": "UnitInfo", "MaskSlice": "Slice"}

State = dict[str, Any]


class _Finder:
    """Stands in for the old modules. Python asks it last, so it costs other imports nothing."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        old = name.removeprefix("cveval.")
        if old == name or not any(f"{path}.".startswith(f"{old}.") for path in MOVED):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if home := MOVED.get(module.__name__.removeprefix("cveval.")):
            members = vars(import_module(f"cveval.{home}"))
            classes = {name: one for name, one in members.items() if callable(one)}
            renamed = {old: classes[new] for old, new in _RENAMED.items() if new in classes}
            vars(module).update(classes | renamed)


def install() -> None:
    """Make the old modules importable."""
    sys.meta_path.append(_Finder())


def _match_table(state: State) -> State:
    return {"matched_gt" if name == "truth" else name: value for name, value in state.items()}


def _detections(state: State) -> State:
    return {"_precision" if name == "precision" else name: value for name, value in state.items()}


# The first protocols held three switches that each stand for several fields.
_SWITCHES: dict[str, State] = {
    "voc_rules": {
        "on_corners": True,
        "pixel_pad": 1.0,
        "choice": "best_only",
        "gt_ties": "first",
        "highest_threshold": 1.0,
        "reuse_ignored": True,
        "score_ties": "file",
        "summary": "voc",
        "like_pycocotools": False,
    },
    "federated": {"cap_of": "image", "selection": "lvis", "summary": "lvis"},
    "exact_area": {"interpolation": "area"},
}


def _protocol(state: State) -> State:
    if "voc_rules" in state and state["iou_type"] == "keypoints":
        state["summary"] = "keypoints"
    for switch, rules in _SWITCHES.items():
        state |= rules if state.pop(switch, False) else {}
    state.pop("confidence_points", None)
    return state | {"selection": state.get("selection") or "all"}


def _deferred(state: State) -> State:
    return {"is_gt" if name == "is_truth" else name: value for name, value in state.items()}


def _label_result(state: State) -> State:
    cells = state.pop("_cells", None)
    return state if cells is None else state | {"_packed_cells": cells.packed()}


_UPGRADES: dict[str, Callable[[State], State]] = {
    "Comparison": lambda state: {"p_values": {}} | state,
    "Deferred": _deferred,
    "InstanceResult": _label_result,
    "MaskResult": _label_result,
    "MatchTable": _match_table,
    "Protocol": _protocol,
    "DetectionResult": _detections,
    "Explanation": _detections,
    "Run": lambda state: {"oks_area": None} | state,
}


class Upgraded:
    """A base for stored classes, whose older fields it brings up to date as they are read."""

    def __setstate__(self, state: State) -> None:
        upgrade = _UPGRADES.get(type(self).__name__)
        vars(self).update(upgrade(dict(state)) if upgrade else state)
