"""What a detection result was read from, and the digests of its ground truth."""

from dataclasses import dataclass

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.base import digests
from cveval.base.aliases import Array
from cveval.detection.matching import MatchTable
from cveval.detection.prepare import Inputs
from cveval.detection.protocols import Protocol


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """The matches, and all else that slices, intervals, the diagnosis and the report need."""

    table: MatchTable
    classes: Catalog
    protocol: Protocol
    # The boxes and masks themselves. An evaluator has let go of those.
    inputs: Inputs | None = None
    # Older pickles do not name their images.
    images: Catalog | None = None
    # For each image, where there are no `inputs` to work it out from.
    shape_digests: Array | None = None

    def class_names(self) -> list[str]:
        """The rows of the class table."""
        return ["object"] if self.protocol.class_agnostic else self.classes.labels()

    def shapes(self) -> Array | None:
        """The digest of each image's objects. Older pickles and saved state have none."""

        if self.inputs is None:
            return self.shape_digests
        return shape_digests(self.inputs.gt, self.table, self.protocol)


def count_digests(table: MatchTable, images: int) -> Array:
    """Digest the class of each object, and the lanes that it counts in."""
    rows = digests.of_rows(table.gt_label, *table.gt_ignored)
    return digests.of_groups(rows, table.gt_image, images)


def shape_digests(gt: Annotations, table: MatchTable, protocol: Protocol) -> Array:
    """Digest where each object lies, and what the protocol reads of its image."""
    rows = table.gt_rows
    labels, label = np.unique(gt.label[rows], return_inverse=True)
    columns = [digests.of_texts(gt.classes.ids[at] for at in labels.tolist())[label]]
    columns += protocol.geometry.digest(gt, rows) if len(rows) else []
    found = digests.of_groups(digests.of_rows(*columns), table.gt_image, len(gt.images))
    for key in protocol.selection.image_keys if gt.images.entries else ():
        values = (entry.get(key) for entry in gt.images.entries or ())
        found = digests.of_rows(found, digests.of_texts(values))
    return found
