"""The rules by which medical toolkits average the scores of each case and class."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import mean_of_defined, ratio


class MaskProtocol(NamedTuple):
    """One toolkit's rules. Each leaves out the background, and a class that neither side has."""

    title: str
    # Whether the classes of each case are averaged first, and not the cases of each class.
    classes_first: bool
    # Whether a class that a case has only in its prediction has a Dice of 0, and not none.
    scores_false_classes: bool
    # Whether the toolkit can be told to score the background.
    offers_background: bool
    # The default of the option `one_sided`.
    one_sided: str = "diagonal"
    # Whether surface Dice counts the voxels of the borders, and not the area of the surfaces.
    counts_voxels: bool = False
    # The metrics of one direction that the summary shows.
    directed: tuple[str, ...] = ()

    def dice(self, rows: Array) -> Array:
        """Score rows of `MaskResult.image_counts`, with NaN for those that are left out."""
        _, _, hits, gt, pred = rows.T
        return np.where(self.scores_false_classes | (gt > 0), 2 * hits / (gt + pred), np.nan)

    def mean(self, table: Array) -> float:
        """Average scores of shape (classes, cases) in this toolkit's order, leaving out NaN."""
        table = table.T if self.classes_first else table
        sizes = np.count_nonzero(~np.isnan(table), axis=1)
        return mean_of_defined(ratio(np.nansum(table, axis=1), sizes))


PROTOCOLS = {
    "nnunet": MaskProtocol(
        "nnU-Net", classes_first=False, scores_false_classes=True, offers_background=False
    ),
    "monai": MaskProtocol(
        "MONAI",
        classes_first=True,
        scores_false_classes=False,
        offers_background=True,
        one_sided="infinity",
        counts_voxels=True,
        directed=("ASD_pred_to_gt",),
    ),
}
