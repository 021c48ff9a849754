"""Compiles the kernels of the analyses ahead of use."""

import numpy as np

from cveval.analysis.explanation import explain
from cveval.analysis.replicates import replicator


def warm_up() -> None:
    """Explain and resample one object."""
    found = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 8, 8], "score": 1}
    dataset = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [found]}
    replicate, images = replicator(explain(dataset, [found], threads=1))
    replicate(np.ones(images, np.int32))
