"""What a detection result was read from."""

from dataclasses import dataclass, replace

from cveval.annotations.columns import Catalog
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
        from cveval.detection.digests import shape_digests

        if self.inputs is None:
            return self.shape_digests
        return shape_digests(self.inputs.gt, self.table, self.protocol)

    def __getstate__(self) -> dict[str, object]:
        # A result that goes into a checkpoint should not take the whole data set along.
        images = self.images and Catalog(self.images.ids, self.images.names)
        return vars(replace(self, inputs=None, images=images, shape_digests=self.shapes()))
