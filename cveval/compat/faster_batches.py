"""`_evalImgs_cpp`: what a loop collects batch by batch, and hands back joined over its ranks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cveval.base.threads import thread_count
from cveval.compat.coco import python_ids
from cveval.compat.run import Run
from cveval.detection.matching import MatchTable
from cveval.detection.merging import join_tables
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, some


@dataclass(eq=False)
class MatchedBatch:
    """What one call of `evaluate` left."""

    table: MatchTable
    protocol: Protocol
    categories: list[Any]
    images: int


@dataclass(eq=False)
class MatchedImage:
    """Stands in every cell of one image. It knows its image, so its place means nothing."""

    image_id: Any
    batch: MatchedBatch
    position: int


def cells_of(run: Run) -> list[MatchedImage]:
    """A flat list, by category, then area range, then image."""
    table, ids = replace(run.table, matched_gt=None), run.gt.images.ids
    batch = MatchedBatch(table, run.protocol, python_ids(run.categories), len(ids))
    images = [MatchedImage(image_id, batch, at) for at, image_id in enumerate(ids)]
    return images * (len(run.categories) * len(run.protocol.area_ranges))


def joined(cells: Any, params: Any, protocol: Protocol) -> MatchTable:
    """The matches of the images that `params` lists, each once."""
    copies: list[MatchedImage] = list(dict.fromkeys(cells))
    first = {image.image_id: image for image in reversed(copies)}
    wanted = dict.fromkeys(python_ids(params.imgIds))
    if absent := [image_id for image_id in wanted if image_id not in first]:
        raise InputError(
            f"_evalImgs_cpp lacks the images {some(absent)} of params.imgIds. Join the cells of "
            "all batches and ranks."
        )
    # The original breaks ties by the order of the cells. Once a sampler has repeated an image,
    # its value is wrong anyway, and the order of the ids gives that of one process.
    order = [one.image_id for one in copies] if len(first) == len(copies) else wanted
    images = [first[image_id] for image_id in order if image_id in wanted]
    places = {one.batch: np.full(one.batch.images, -1) for one in copies}
    for place, image in enumerate(images):
        places[image.batch][image.position] = place
    classes = python_ids(params.catIds) if params.useCats else [-1]
    if any((batch.protocol, batch.categories) != (protocol, classes) for batch in places):
        raise InputError(
            "_evalImgs_cpp holds cells that were evaluated under other params. Keep the same "
            "categories, thresholds, ranges and caps for all batches and for accumulate."
        )
    tables, words = [batch.table for batch in places], -(-protocol.lane_count // 64)
    return join_tables(tables, list(places.values()), words, thread_count(None))
