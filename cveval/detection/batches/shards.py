"""What a `DetectionEvaluator` is set to, and how it matches batches under that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, Id, id_order, renumber
from cveval.annotations.names import find_classes, find_images
from cveval.annotations.slicing import ByImage
from cveval.arrays.grouping import numbered
from cveval.base.aliases import Array
from cveval.detection.batches.batches import BatchSide, as_annotations, joined_labels
from cveval.detection.batches.labels import ObjectClasses, check_shift
from cveval.detection.checks import Survey, check_survey
from cveval.detection.evidence import shape_digests
from cveval.detection.matching import MatchTable, match_detections
from cveval.detection.merging import join_tables
from cveval.detection.prepare import prepare_side, select
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, brief, some
from cveval.running.identity import Key, Unnamed

SIDES = ("gt", "pred")


class Batch(NamedTuple):
    """Images that are checked but not yet matched. `gt` is None if the evaluator has its own."""

    keys: list[Key]
    pred: BatchSide
    gt: BatchSide | None


class Shard(NamedTuple):
    """All that is kept of some images."""

    # What the table's images and labels stand for. An image may be there more than once.
    keys: list[Key]
    class_ids: list[Id]
    table: MatchTable
    # For each side: the traits of its boxes, and the labels that belong to no known class.
    surveys: tuple[Survey, ...]
    unlisted: tuple[frozenset[Id], ...]
    # Of each image's ground truth.
    digests: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class EvaluatorSettings:
    """The checked settings, and the ground truth if there is one for all epochs."""

    protocol: Protocol
    # The ground truth's and the predictions'.
    box_formats: tuple[str, str]
    # None if every label that turns up is a class.
    known: Catalog | None = None
    # The position in `known` of each label of the model.
    pred_classes: dict[int, int] | None = None
    # The ids of the classes that are scored, sorted; None for all.
    chosen: list[Id] | None = None
    gt: Annotations | None = None

    @cached_property
    def classes(self) -> Catalog | None:
        """The classes of the result, unless the labels decide them."""
        if self.chosen is None:
            return self.known
        if self.known is None:
            return Catalog(self.chosen)
        return self.known.take(self.known.find(self.chosen))

    @cached_property
    def gt_by_image(self) -> ByImage:
        assert self.gt is not None
        return ByImage(self.gt)

    @property
    def words(self) -> int:
        return -(-self.protocol.lane_count // 64)

    def gt_ids(self, ids: list[Id | None]) -> list[Key]:
        """The ground truth's own id of each image of a batch, which gives ids or file names."""
        assert self.gt is not None
        images, source = self.gt.images, self.gt.source
        if None in ids:
            raise InputError(
                f'pred[{ids.index(None)}] has no "image_id", which is needed to find its image in '
                f"{source}. Add it."
            )
        given = [value for value in ids if value is not None]
        found = images.find(given).tolist()
        if -1 in found:
            by_name = find_images(images, given, strict=True).tolist()
            for at, value in enumerate(given):
                # A wrong number must not pass for a file stem among images that have numbers.
                if found[at] < 0 and (isinstance(value, str) or isinstance(images.ids[0], str)):
                    found[at] = by_name[at]
        if -1 in found:
            raise InputError(
                f"pred[{found.index(-1)}] is of image {brief(ids[found.index(-1)])}, which "
                f"{source} does not list. It lists {some(images.ids, 3)}. Check that both are of "
                "the same split."
            )
        return [images.ids[at] for at in found]

    @cached_property
    def is_renamed(self) -> bool:
        """Whether the model's numbers were given names of their own."""
        ids = [] if self.known is None else self.known.ids
        return any(str(ids[at]) != str(label) for label, at in (self.pred_classes or {}).items())

    @cached_property
    def _named(self) -> dict[str, int]:
        """Where each name that has turned up as a label is among the known classes."""
        return {}

    def places(self, labels: Iterable[Id], side: str, known: Catalog | None = None) -> list[int]:
        """Where each label is among the known classes, or -1. `known` stands in if none are."""
        labels, known = list(labels), known if self.known is None else self.known
        assert known is not None
        by_number = known.positions if side == "gt" or not self.pred_classes else self.pred_classes
        if self.known is None:
            return [known.positions[label] for label in labels]
        named = self._named
        if new := [label for label in labels if isinstance(label, str) and label not in named]:
            by_name, by_id = find_classes(known, new), known.find([*new])
            named |= zip(new, np.where(by_name < 0, by_id, by_name).tolist(), strict=True)
        return [named[one] if isinstance(one, str) else by_number.get(one, -1) for one in labels]

    def check_numbered(self, pred: BatchSide) -> None:
        """Refuse numbers as labels where the ground truth has only names."""
        labels, gt = pred.columns["labels"], self.gt
        if gt is None or self.pred_classes or labels.dtype == object or not len(labels):
            return
        if not all(isinstance(value, int) for value in gt.classes.ids):
            raise InputError(
                f"{gt.source} names its classes ({some(gt.classes.labels(), 3)}), and nothing says "
                "which label is which. List the model's class names, in its order, with "
                "pred_names, or give the labels as text."
            )

    def annotations(
        self, batches: Sequence[Batch], images: Catalog
    ) -> dict[str, tuple[Annotations, frozenset[Id]]]:
        """Each side that the batches hold, and those of its labels that are no known class."""
        objects = {"pred": [batch.pred for batch in batches]}
        if self.gt is None:
            objects["gt"] = [batch.gt for batch in batches if batch.gt is not None]
        labels = {side: numbered(joined_labels(parts)) for side, parts in objects.items()}
        known, sides = self.known, {}
        if known is None:
            known = _all_of(values for values, _ in labels.values())
        for side, (values, codes) in labels.items():
            places, box_format = self.places(values, side, known), self.box_formats[side == "pred"]
            label = renumber(codes, np.array(places))
            sides[side] = (
                as_annotations(
                    objects[side], side, box_format, self.protocol, images, known, label
                ),
                frozenset(value for value, at in zip(values, places, strict=True) if at < 0),
            )
        return sides

    def match(self, batches: Sequence[Batch], threads: int) -> Shard:
        """Run the engine on some batches together."""
        protocol, keys = self.protocol, [key for batch in batches for key in batch.keys]
        sides: dict[str, Annotations] = {}
        if self.gt is None:
            images = Catalog([at if isinstance(k, Unnamed) else k for at, k in enumerate(keys)])
        else:
            sides["gt"] = self.gt_by_image.take(self.gt.images.find(keys))  # type: ignore[arg-type]
            images = sides["gt"].images
        surveys, unlisted = [Survey()] * 2, [frozenset[Id]()] * 2
        for side, (read, labels) in self.annotations(batches, images).items():
            at = SIDES.index(side)
            (sides[side], surveys[at]), unlisted[at] = prepare_side(read, protocol, threads), labels

        known = sides["pred"].classes
        gt, pred = select(sides["gt"], sides["pred"], protocol, None)
        classes = known if self.classes is None else self.classes
        if classes is not known:
            # Not by `select`, since a chosen label need not turn up in every batch.
            kept = np.array([classes.positions.get(value, -1) for value in known.ids])
            gt, pred = gt.with_classes(classes, kept), pred.with_classes(classes, kept)
        table = match_detections(gt, pred, protocol, threads)
        digests = shape_digests(gt, table, protocol)
        return Shard(keys, classes.ids, table, tuple(surveys), tuple(unlisted), digests)

    def join(self, parts: Sequence[Shard], order: Sequence[int], threads: int) -> Shard:
        """One part with the images at these positions among those of all `parts`."""
        keys = [key for part in parts for key in part.keys]
        classes = self.classes
        if classes is None:
            classes = _all_of(part.class_ids for part in parts)
        place = np.full(len(keys), -1, np.int64)
        place[np.array(order, np.intp)] = np.arange(len(order))
        tables, places, start = [], [], 0
        for part in parts:
            table = part.table
            if part.class_ids != classes.ids and not self.protocol.class_agnostic:
                now = classes.find(part.class_ids)
                table = replace(table, label=now[table.label], gt_label=now[table.gt_label])
            tables.append(table)
            places.append(place[start : (start := start + len(part.keys))])
        return Shard(
            [keys[at] for at in order],
            classes.ids,
            join_tables(tables, places, self.words, threads),
            tuple(Survey.total([part.surveys[at] for part in parts]) for at in (0, 1)),
            tuple(frozenset().union(*(part.unlisted[at] for part in parts)) for at in (0, 1)),
            np.concatenate([np.empty(0, np.uint64), *(part.digests for part in parts)])[[*order]],
        )

    def warnings(self, shard: Shard) -> list[str]:
        """What is odd about the arrays. An image that came twice is in the counts twice."""
        found: list[str] = []
        for at, side in enumerate(SIDES):
            found += check_survey(shard.surveys[at], side, self.box_formats[at])
            found += self.check_unlisted(side, shard.unlisted[at])
        table = shard.table
        if not shard.unlisted[1] and not self.protocol.class_agnostic:
            gt, pred = (
                ObjectClasses(table.gt_image, table.gt_label),
                ObjectClasses(table.image, table.label),
            )
            found += check_shift(gt, pred, table.score, shard.class_ids)
        return found

    def check_unlisted(self, side: str, labels: frozenset[Id]) -> list[str]:
        """Name the labels of one side that are no class."""
        if not labels or self.known is None:
            return []
        listed = sorted(labels, key=id_order)
        are_names = isinstance(listed[0], str)
        remedy = "If the model numbers its classes otherwise, give pred_names."
        if are_names or side == "gt":
            remedy = "Check the spelling." if are_names else "Check class_names."
        classes = some(self.known.labels() if are_names else self.known.ids)
        return [
            f"{side}: objects with the labels {some(listed)} are not scored, since they are none "
            f"of the classes ({classes}). {remedy}"
        ]


def _all_of(labels: Iterable[Iterable[Id]]) -> Catalog:
    return Catalog(sorted({label for some_labels in labels for label in some_labels}, key=id_order))


class LazyShard:
    """Batches that are matched when first needed, so that no lock is held for it.

    Two threads that ask at once may both match them, and get the same.
    """

    def __init__(self, settings: EvaluatorSettings, content: Shard | list[Batch]) -> None:
        self._settings, self._content = settings, content

    def get(self, threads: int) -> Shard:
        content = self._content
        if not isinstance(content, Shard):
            content = self._content = self._settings.match(content, threads)
        return content
