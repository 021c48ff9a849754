"""A drop-in for `torchmetrics.detection.MeanAveragePrecision` 1.9."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torchmetrics.utilities import rank_zero_warn

from cveval.annotations.boxes import BOX_FORMATS
from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.base.options import numbers
from cveval.base.tensors import as_array
from cveval.base.threads import thread_count
from cveval.base.untraced import untraced
from cveval.compat.shared.curves import EvalArrays, curves_at
from cveval.compat.shared.params import Params, protocol_of
from cveval.compat.shared.run import cell_matrices
from cveval.compat.shared.summary import line_value, summary_lines
from cveval.compat.torchmetrics.batch_matches import (
    BatchMatches,
    JoinedMatches,
    flattened,
    unflattened,
)
from cveval.compat.torchmetrics.host_metric import HostMetric
from cveval.detection.batches.batches import BatchSide, read_objects
from cveval.detection.batches.shards import Batch, EvaluatorSettings
from cveval.detection.matching import match_detections
from cveval.detection.prepare import complete
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, brief, check_choice, warn
from cveval.formats.arrays.entries import Entries, Entry, read_entries

_SIZES = ("small", "medium", "large")
_NATIVE = "`cveval.DetectionEvaluator` gives the right value."


@dataclass
class _Newest:
    """A metric's last batch, which the other members of its compute group have yet to match."""

    flat: torch.Tensor
    sides: dict[str, Sides]
    box_format: str
    stamps: set[bytes]


# By the `id` of `flat`, for as long as the metric that read the batch holds on to it.
_NEWEST: WeakValueDictionary[int, _Newest] = WeakValueDictionary()


class MeanAveragePrecision(HostMetric):
    """COCO's mean average precision, with torchmetrics' arguments, result keys and values.

    Each batch is matched as it comes, and only its matches are kept, on the host. Neither
    torchvision nor pycocotools is needed. `backend` only says whose values are given.

    `compute` gives map, map_50, map_75, map_small, map_medium, map_large, mar_1, mar_10, mar_100,
    mar_small, mar_medium, mar_large, map_per_class, mar_100_per_class and classes. Input that
    cannot be scored raises `InputError`, which is a `ValueError`.

    References
    ----------
    Lin et al., "Microsoft COCO: Common Objects in Context", 2014, as torchmetrics 1.9 scores it.

    Examples
    --------
    >>> boxes, labels = torch.tensor([[10.0, 10, 50, 50]]), torch.tensor([1])
    >>> metric = MeanAveragePrecision()
    >>> metric.update(
    ...     [{"boxes": boxes + 2, "scores": torch.tensor([0.9]), "labels": labels}],
    ...     [{"boxes": boxes, "labels": labels}],
    ... )
    >>> metric.compute()["map"]
    tensor(0.7000)
    """

    higher_is_better = True
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0
    warn_on_many_detections = True

    _state_name, _state_type = "matches", torch.int64
    matches: list[torch.Tensor]

    def __init__(
        self,
        box_format: str = "xyxy",
        iou_type: str | tuple[str, ...] = "bbox",
        iou_thresholds: list[float] | None = None,
        rec_thresholds: list[float] | None = None,
        max_detection_thresholds: list[int] | None = None,
        class_metrics: bool = False,
        extended_summary: bool = False,
        average: str = "macro",
        backend: str = "pycocotools",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.iou_type = (iou_type,) if isinstance(iou_type, str) else iou_type
        for kind in self.iou_type or [iou_type]:
            check_choice("iou_type", kind, ("bbox", "segm"))
        check_choice("box_format", box_format, BOX_FORMATS)
        check_choice("average", average, ("macro", "micro"))
        check_choice("backend", backend, ("pycocotools", "faster_coco_eval"))
        self.box_format, self.average, self.backend = box_format, average, backend
        self.class_metrics, self.extended_summary = class_metrics, extended_summary
        # Its grids are float32, which moves some matches and recall points.
        self.iou_thresholds = _grid("iou_thresholds", iou_thresholds, 0.5, 0.95, 10)
        self.rec_thresholds = _grid("rec_thresholds", rec_thresholds, 0.0, 1.0, 101)
        caps = (1, 10, 100) if max_detection_thresholds is None else max_detection_thresholds
        caps = numbers("max_detection_thresholds", caps, 0, 2**31 - 1)  # type: ignore[assignment]
        if len(caps) != 3:
            raise InputError(f"max_detection_thresholds must have length 3, not {len(caps)}.")
        self.max_detection_thresholds = sorted(map(int, caps))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "matches" and value:
            self._follow()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_newest"}

    @untraced
    def update(
        self, preds: Sequence[Mapping[str, Any]], target: Sequence[Mapping[str, Any]]
    ) -> None:
        """Match a batch: a dict for each image, of `boxes` or `masks`, `labels` and `scores`."""
        sides = self._read(preds, target)
        batch, cap = self._match(sides), self.max_detection_thresholds[-1]
        if self.warn_on_many_detections and batch.counts[:, 0].max(initial=0) > cap:
            rank_zero_warn(
                f"Encountered more than {cap} detections in a single image, and of each class "
                "only that many count. Raise `max_detection_thresholds`, or set "
                "`warn_on_many_detections` to False.",
                UserWarning,
            )
        self._note_device(preds, target)
        stamp = self._stamp()
        self.matches.append(flat := torch.from_numpy(flattened(batch, stamp)))
        self._newest = _NEWEST[id(flat)] = _Newest(flat, sides, self.box_format, {stamp})

    @untraced
    def compute(self) -> dict[str, Any]:
        """The metrics by torchmetrics' names, as tensors on the CPU; -1 where one is undefined."""
        stamp, words = self._stamp(), -(-self._protocol("bbox").lane_count // 64)
        held = [tensor.cpu().numpy() for tensor in self.matches]
        # Once synced, each tensor is a rank's.
        by_rank = [[flat] for flat in held] if self._is_synced else [held]
        ranks = [[*unflattened(flats, stamp, words)] for flats in by_rank]
        joined = JoinedMatches(ranks, skips_empty="bbox" not in self.iou_type)
        if joined.skipped_predictions:
            warn([f"Masks in an image without objects are no errors to torchmetrics. {_NATIVE}"])
        result: dict[str, Any] = {}
        for which, kind in enumerate(self.iou_type):
            nothing = dict.fromkeys(self._names(), _tensor([-1]))
            own = nothing if joined.is_empty else self._summary(joined, which)
            prefix = f"{kind}_" if len(self.iou_type) > 1 else ""
            result |= {prefix + name: value for name, value in own.items()}
        return result | {"classes": torch.tensor(joined.labels, dtype=torch.int32)}

    def coco_to_tm(self, *given: Any, **options: Any) -> Any:
        """Two COCO files as the arguments of `update`, read by torchmetrics' own code."""
        from torchmetrics.detection.helpers import CocoBackend

        return CocoBackend.coco_to_tm(*given, **options)

    def tm_to_coco(self, name: str = "tm_map_input") -> None:
        raise NotImplementedError(
            "This metric keeps matches, and no boxes or masks to write. Use torchmetrics' own "
            "class for that."
        )

    @untraced
    def _follow(self) -> None:
        """Match the newest batch of a state that another metric has filled, unless that is done.

        A collection updates only the first of a compute group, and then gives its state to the
        others. Where the user stated the group, they may have other thresholds.
        """
        newest, stamp = _NEWEST.get(id(self.matches[-1])), self._stamp()
        if newest is None or stamp in newest.stamps:
            return
        if newest.sides.keys() == set(self.iou_type) and newest.box_format == self.box_format:
            flat = flattened(self._match(newest.sides), stamp, is_repeat=True)
            self.matches.insert(-1, torch.from_numpy(flat))
            newest.stamps.add(stamp)

    def _match(self, sides: dict[str, Sides]) -> BatchMatches:
        gt, pred = sides[self.iou_type[0]]
        counts = [np.bincount(side.image, minlength=len(gt.images)) for side in (pred, gt)]
        batch = BatchMatches(np.array(gt.classes.ids, np.int64), np.stack(counts, axis=1), [], [])
        for kind, is_pooled in self._matchings():
            gt, pred = map(_as_one_class, sides[kind]) if is_pooled else sides[kind]
            protocol = self._protocol(kind)
            batch.tables.append(match_detections(gt, pred, protocol, thread_count(None)))
            batch.ious.append(cell_matrices(gt, pred, protocol) if self.extended_summary else [])
        return batch

    def _params(self, kind: str = "bbox") -> Params:
        params = Params(kind)
        params.iouThrs, params.recThrs = np.array(self.iou_thresholds), self.rec_thresholds
        params.maxDets = self.max_detection_thresholds
        return params

    def _protocol(self, kind: str) -> Protocol:
        protocol = protocol_of(self._params(kind))
        return protocol if self.backend == "pycocotools" else replace(protocol, epsilon=0.0)

    def _matchings(self) -> list[tuple[str, bool]]:
        """The type of each, and whether it pools the classes. Those of the metrics come first."""
        first, *others = self.iou_type
        is_micro = self.average == "micro"
        # Once torchmetrics has taken the classes apart, it leaves them so for the next type.
        listed = [
            (first, is_micro),
            *((kind, is_micro and not self.class_metrics) for kind in others),
        ]
        return [*listed, (first, False)] if is_micro and self.class_metrics else listed

    def _stamp(self) -> bytes:
        """What matches depend on. With it, a `MetricCollection` shares them only where it may."""
        settings = [self._matchings(), self.box_format, self.extended_summary]
        settings += [self.iou_thresholds, self.max_detection_thresholds[-1]]
        return hashlib.sha256(repr(settings).encode()).digest()[:8]

    def _summary(self, joined: JoinedMatches, which: int) -> dict[str, Any]:
        """The metrics of one type."""

        def curves(at: int) -> EvalArrays:
            kind, is_pooled = self._matchings()[at]
            table, classes = joined.table(at, is_pooled), 1 if is_pooled else len(joined.labels)
            return curves_at(table, classes, self._protocol(kind), self.rec_thresholds)

        main, is_pooled = curves(which), self._matchings()[which][1]
        own: dict[str, Any] = dict(
            zip(self._names(), map(_tensor, self._values(main)), strict=True)
        )
        if self.extended_summary:
            cells = joined.ious(which, is_pooled).items()
            own["ious"] = {cell: [] if one is None else _tensor(one) for cell, one in cells}
            own |= {name: torch.tensor(main[name]) for name in ("precision", "recall", "scores")}
        if not self.class_metrics:
            return own | self._per_class(None, 0)
        return own | self._per_class(curves(-1) if is_pooled else main, len(joined.labels))

    def _names(self) -> list[str]:
        names = ["map", "map_50", "map_75", *(f"map_{size}" for size in _SIZES)]
        return names + [f"mar_{end}" for end in (*self.max_detection_thresholds, *_SIZES)]

    def _lines(self) -> list[Any]:
        caps = self.max_detection_thresholds
        return summary_lines(self._params(), 100 if self.backend == "pycocotools" else caps[-1])

    def _values(self, curves: EvalArrays) -> list[list[float]]:
        if self._lines()[0][3] not in self.max_detection_thresholds:
            remedy = 'With backend="faster_coco_eval" it is taken at the largest.'
            warn(
                [f"max_detection_thresholds lacks 100, so map is -1, as in torchmetrics. {remedy}"]
            )
        if self.average == "micro" and self.class_metrics and len(self.iou_type) > 1:
            warn(
                ["With class_metrics, the second iou_type is a macro average, as in torchmetrics."]
            )
        params = self._params()
        return [[line_value(curves, params, line)] for line in self._lines()]

    def _per_class(self, curves: EvalArrays | None, classes: int) -> dict[str, torch.Tensor]:
        lines, params = self._lines(), self._params()
        names = {"map": lines[0], f"mar_{self.max_detection_thresholds[-1]}": lines[8]}
        return {
            f"{name}_per_class": _tensor(
                [-1]
                if curves is None
                else [line_value(curves, params, line, [k]) for k in range(classes)]
            )
            for name, line in names.items()
        }

    def _read(self, preds: Any, target: Any) -> dict[str, Sides]:
        """Both sides for each type, with torchmetrics' boxes and areas."""
        for side in (preds, target):
            if not isinstance(side, Sequence) or not all(isinstance(e, Mapping) for e in side):
                raise InputError(f"preds and target must be lists of dicts, not {brief(side)}.")
        entries = read_entries(preds, target, "masks" if "segm" in self.iou_type else "boxes")
        images, sides, stated = Catalog(list(range(len(preds)))), {}, None
        for kind in self.iou_type:
            protocol = self._protocol(kind)
            pred = self._objects(entries[0], preds, "pred", protocol)
            gt = self._objects(entries[1], target, "gt", protocol)
            stated = gt.columns.pop("area", None)
            settings = EvaluatorSettings(protocol=protocol, box_formats=("xywh", "xywh"))
            read = settings.annotations([Batch([], pred, gt)], images)
            sides[kind] = [
                complete(read[s][0], protocol, thread_count(None)) for s in ("gt", "pred")
            ]
        # Where masks are scored at all, their area is the ground truth's for boxes too.
        area = sides["segm" if "segm" in sides else "bbox"][0].area
        area = area if stated is None else np.where(stated > 0, stated, area)
        return {kind: (replace(gt, area=area), pred) for kind, (gt, pred) in sides.items()}

    def _objects(
        self, entries: Entries, given: Entries, side: str, protocol: Protocol
    ) -> BatchSide:
        objects = read_objects([_as_read(entry, side) for entry in entries], side, protocol)
        if objects.columns["labels"].dtype == object:
            raise InputError(f"The labels of {side} are text, but must be whole numbers.")
        if protocol.iou_type == "bbox":
            if set(objects.box_formats) - {None, self.box_format}:
                text = f"Boxes that know their format are read as {self.box_format} all the same"
                warn([f"{text}, as in torchmetrics. Set box_format to theirs."])
            types = [getattr(entry["boxes"], "dtype", None) for entry in given]
            objects.columns["boxes"] = _xywh(objects, types, self.box_format)
        return objects._replace(box_formats=[None] * len(entries))


def _as_read(entry: Entry, side: str) -> Entry:
    """Leave out what torchmetrics never reads. Of `area` and `iscrowd` it reads one a label."""
    own = {key: v for key, v in entry.items() if key not in ("area", "iscrowd", "difficult")}
    for key in ("area", "iscrowd") if side == "gt" else ():
        if entry.get(key) is None:
            continue
        own[key] = values = as_array(entry[key], f'"{key}" of a target')
        count = math.prod(np.shape(entry.get("labels", ())))
        if values.ndim == 1 and len(values) > count:
            own[key] = values[:count]
            if count and (values != values[0]).any():
                text = (
                    f'A target has more "{key}" than labels. The first ones count, as in '
                    "torchmetrics, but may be of objects that were removed. Filter it with the "
                    "boxes, as SanitizeBoundingBoxes does if its labels_getter returns it."
                )
                warn([text])
    return own


def _grid(name: str, given: object, least: float, most: float, steps: int) -> list[float]:
    if given is None or (isinstance(given, list) and not given):
        return torch.linspace(least, most, steps, device="cpu").tolist()
    return list(numbers(name, given, 0, 1))


def _tensor(values: Sequence[float] | Array) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _xywh(objects: BatchSide, types: list[object], box_format: str) -> Array:
    """Converted as torchvision does: by way of the corners, in the precision of each tensor."""
    given = objects.columns["boxes"]
    xywh = given.astype(np.float64)
    for dtype in set(types) if box_format != "xywh" else ():
        rows = np.repeat([one == dtype for one in types], objects.counts)
        boxes = torch.from_numpy(given[rows])
        boxes = boxes.to(dtype) if isinstance(dtype, torch.dtype) else boxes
        first, second = boxes[:, :2], boxes[:, 2:]
        if box_format == "cxcywh":
            first, second = first - 0.5 * second, first + 0.5 * second
        xywh[rows] = torch.cat([first, second - first], 1).double().numpy()
    return xywh


def _as_one_class(side: Annotations) -> Annotations:
    return replace(side, classes=Catalog([0]), label=np.zeros_like(side.label))
