"""What a `DetectionEvaluator` is set to, and how it matches batches under that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, Id, renumber
from cveval.annotations.slicing import ByImage
from cveval.detection.checks import Survey, check_survey
from cveval.detection.matching import MatchTable, match_detections
from cveval.detection.merging import join_tables
from cveval.detection.prepare import prepare_side, select
from cveval.detection.protocols import Protocol
from cveval.detection.streaming.batches import BatchSide, as_annotations, joined_labels
from cveval.errors import InputError, brief, some
from cveval.grouping import numbered
from cveval.streaming.identity import Key, Unnamed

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
    unlisted: tuple[frozenset[int], ...]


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
            from cveval.annotations.names import find_images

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

    def match(self, batches: Sequence[Batch], threads: int) -> Shard:
        """Run the engine on some batches together."""
        protocol, keys = self.protocol, [key for batch in batches for key in batch.keys]
        objects = {"pred": [batch.pred for batch in batches]}
        sides: dict[str, Annotations] = {}
        if self.gt is None:
            objects["gt"] = [batch.gt for batch in batches if batch.gt is not None]
            images = Catalog([at if isinstance(k, Unnamed) else k for at, k in enumerate(keys)])
        else:
            sides["gt"] = self.gt_by_image.take(self.gt.images.find(keys))  # type: ignore[arg-type]
            images = sides["gt"].images
        labels = {side: numbered(joined_labels(parts)) for side, parts in objects.items()}
        known = self.known
        if known is None:
            known = Catalog(sorted({label for values, _ in labels.values() for label in values}))

        surveys, unlisted = [Survey()] * 2, [frozenset[int]()] * 2
        for side, (values, codes) in labels.items():
            at = SIDES.index(side)
            places = known.positions if side == "gt" or not self.pred_classes else self.pred_classes
            unlisted[at] = frozenset(values).difference(places)
            label = renumber(codes, np.array([places.get(value, -1) for value in values]))
            read = as_annotations(
                objects[side], side, self.box_formats[at], protocol, images, known, label
            )
            sides[side], surveys[at] = prepare_side(read, protocol, threads)

        gt, pred = select(sides["gt"], sides["pred"], protocol, None)
        classes = known if self.classes is None else self.classes
        if classes is not known:
            # Not by `select`, since a chosen label need not turn up in every batch.
            kept = np.array([classes.positions.get(value, -1) for value in known.ids])
            gt, pred = gt.with_classes(classes, kept), pred.with_classes(classes, kept)
        table = match_detections(gt, pred, protocol, threads)
        return Shard(keys, classes.ids, table, tuple(surveys), tuple(unlisted))

    def join(self, parts: Sequence[Shard], order: Sequence[int], threads: int) -> Shard:
        """One part with the images at these positions among those of all `parts`."""
        keys = [key for part in parts for key in part.keys]
        classes = self.classes
        if classes is None:
            classes = Catalog(sorted({value for part in parts for value in part.class_ids}))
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
        )

    def warnings(self, shard: Shard) -> list[str]:
        """What is odd about the arrays. An image that came twice is in the counts twice."""
        found = []
        for at, side in enumerate(SIDES):
            found += check_survey(shard.surveys[at], side, self.box_formats[at])
            if shard.unlisted[at] and self.known is not None:
                renamed = "If the model numbers its classes otherwise, give pred_names."
                remedy = "Check class_names." if side == "gt" else renamed
                found.append(
                    f"{side}: objects with the labels {some(sorted(shard.unlisted[at]))} are not "
                    f"scored, since they are none of the classes ({some(self.known.ids)}). {remedy}"
                )
        return found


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
