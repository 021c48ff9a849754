"""What Open Images has beside its boxes: verified image labels, and the hierarchy of classes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cveval.annotations.columns import (
    ABSENT_BRANCHES,
    ANCESTORS,
    VERIFIED,
    Annotations,
    Catalog,
    Id,
    id_order,
)
from cveval.annotations.names import find_classes, find_images, without_extension
from cveval.annotations.slicing import offsets_of, stretches, take_rows
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.formats.common.raw import distinct
from cveval.io.csv_table import CsvTable, read_table
from cveval.io.json_text import parse_documents
from cveval.io.text import read_bytes


def with_labels(gt: Annotations, image_labels: str | None, hierarchy: str | None) -> Annotations:
    """The ground truth as the challenge scores it, with each image's verified classes.

    Boxes and positive labels are copied to every ancestor of their class. A negative label holds
    for every descendant, which may be thousands, so each class lists its ancestors instead. An
    image that has only labels is an image too.
    """
    ancestors = {} if hierarchy is None else read_hierarchy(hierarchy)
    if hierarchy is not None and len(gt.classes) and (_find(gt.classes, [*ancestors]) < 0).all():
        raise InputError(
            f"{hierarchy} has the classes {some(ancestors, 3)}, and none of {gt.source}'s, such as "
            f"{some(gt.classes.labels(), 3)}. Both must name classes alike."
        )
    gt, members = _with_classes(gt, list(ancestors))
    if image_labels is not None:
        (images, image), (names, name), positive = _read_labels(image_labels)
        if len(gt.classes) and names and (_find(gt.classes, names) < 0).all():
            raise InputError(
                f"{image_labels} has the classes {some(names, 3)}, and none of {gt.source}'s, such "
                f"as {some(gt.classes.labels(), 3)}. Both must name classes alike."
            )
        gt, image_places = _with_images(gt, images, image_labels)
        gt, name_places = _with_classes(gt, names)
        members = _find(gt.classes, list(ancestors))
    place = dict(zip(ancestors, members.tolist(), strict=True))
    upward: list[list[int]] = [[at] for at in range(len(gt.classes))]
    for child, parents in ancestors.items():
        for parent in sorted(parents):
            upward[place[child]].append(place[parent])
    if image_labels is not None:
        gt = _verified(gt, image_places[image], name_places[name], positive, upward)
    if hierarchy is None:
        return gt
    rows, label = _spread(gt.label, upward)
    return replace(take_rows(gt, rows), label=label, ids=None)


def read_hierarchy(path: str) -> dict[str, set[str]]:
    """The ancestors of each class. Only "Subcategory" links count, and the root is no class."""
    root = parse_documents(read_bytes(path), path)[0]

    def children(node: object) -> list[object]:
        below = node.get("Subcategory", []) if isinstance(node, dict) else None
        if not isinstance(below, list) or (node is root and not below):
            raise InputError(
                f'{path}: {brief(node)} is not of the form {{"LabelName": ..., "Subcategory": '
                "[...]}. Give Open Images' hierarchy, such as bbox_labels_600_hierarchy.json."
            )
        return below

    ancestors: dict[str, set[str]] = {}
    waiting: list[tuple[object, tuple[str, ...]]] = [(node, ()) for node in children(root)]
    while waiting:
        node, above = waiting.pop()
        below, name = children(node), node.get("LabelName")  # type: ignore[attr-defined]
        if not isinstance(name, str):
            raise InputError(f'{path}: {brief(node)} has no "LabelName". Name its class.')
        # A class that stands in several places has the ancestors of all of them.
        ancestors.setdefault(name, set()).update(set(above) - {name})
        waiting += [(child, (*above, name)) for child in below]
    return ancestors


def _read_labels(path: str) -> tuple[tuple[list[str], Array], tuple[list[str], Array], Array]:
    """The images, the classes, and which labels are positive."""
    table = read_table(path, header=True, known=("imageid", "labelname"))
    columns = [table.find(name) for name in ("ImageID", "LabelName", "Confidence")]
    image, name, confidence = columns
    if image is None or name is None or confidence is None:
        raise InputError(
            f"{path}: its header has {some(table.header or (), 8)}, but image labels need ImageID, "
            "LabelName and Confidence. Give Open Images' file of human-verified image labels."
        )
    values = table.numbers([confidence])[:, 0]
    if (unsure := (values != 0) & (values != 1)).any():
        raise InputError(
            f"{table.place(int(unsure.argmax()), confidence)}: it is {values[unsure][0]:g}, but "
            "must be 1 (present) or 0 (absent). Give the human-verified labels, not the machine's."
        )
    return _distinct_cells(table, image), _distinct_cells(table, name), values == 1


def _distinct_cells(table: CsvTable, column: int) -> tuple[list[str], Array]:
    cells = table.texts(column)
    if "" in cells:
        raise InputError(f"{table.place(cells.index(''), column)}: it is empty. Fill it in.")
    return distinct(cells)


def _find(classes: Catalog, names: Sequence[str]) -> Array:
    """By id, or else by name, as the classes of predictions are found."""
    by_name = find_classes(replace(classes, names=list(classes.labels())), list(names))
    return np.where((by_id := classes.find(list(names))) >= 0, by_id, by_name)


def _with_classes(gt: Annotations, names: list[str]) -> tuple[Annotations, Array]:
    """The ground truth with these classes too, and their positions."""
    added = [name for name, at in zip(names, _find(gt.classes, names), strict=True) if at < 0]
    gt = _extended(gt.classes, added, gt.with_classes)
    return gt, _find(gt.classes, names)


def _with_images(gt: Annotations, names: list[str], path: str) -> tuple[Annotations, Array]:
    """Likewise for images."""

    def find(images: Catalog) -> Array:
        by_id = images.find(list(names))
        return (
            by_id if (by_id >= 0).all() else np.where(by_id < 0, find_images(images, names), by_id)
        )

    found = find(gt.images)
    if len(gt.images) and (found < 0).all():
        raise InputError(
            f"{path} has labels for none of the images of {gt.source}, such as "
            f"{some(gt.images.ids, 3)}. Check that both are of the same split."
        )
    added = dict.fromkeys(without_extension(names[at]) for at in np.flatnonzero(found < 0))
    gt = _extended(gt.images, list(added), gt.with_images)
    return gt, find(gt.images)


def _extended(
    catalog: Catalog, added: list[str], move: Callable[[Catalog, Array], Annotations]
) -> Annotations:
    """Move a side to a catalog that has some entries more, and is still sorted."""
    ids: list[Id] = [*catalog.ids, *added]
    names = [*(catalog.names or [None] * len(catalog)), *added]
    sizes = catalog.sizes
    sizes = None if sizes is None else np.vstack([sizes, np.zeros((len(added), 2))])
    entries = None if catalog.entries is None else catalog.entries + [{}] * len(added)
    order = np.array(sorted(range(len(ids)), key=lambda at: id_order(ids[at])), np.intp)
    return move(Catalog(ids, names, sizes, entries).take(order), np.argsort(order)[: len(catalog)])


def _spread(label: Array, relatives: list[list[int]]) -> tuple[Array, Array]:
    """Each row once for each relative of its class: the rows, and those classes."""
    # The last list serves the label -1.
    lists = [*relatives, [-1]]
    counts = np.array(list(map(len, lists)))
    flat = np.array([at for members in lists for at in members], np.int32)
    places = stretches(offsets_of(counts)[:-1][label], counts[label])
    return np.arange(len(label)).repeat(counts[label]), flat[places]


def _verified(
    gt: Annotations, image: Array, label: Array, positive: Array, upward: list[list[int]]
) -> Annotations:
    """Write the classes that were verified, present or absent, into each image's entry."""
    classes = gt.classes
    rows, spread = _spread(label[positive], upward)
    owners = np.concatenate([image[positive][rows], image[~positive]])
    lists = {VERIFIED: _by_image(gt, owners, np.concatenate([spread, label[~positive]]))}
    branch = ~positive & np.isin(label, [at for line in upward for at in line[1:]])
    if branch.any():
        lists[ABSENT_BRANCHES] = _by_image(gt, image[branch], label[branch])
        above = [[classes.ids[at] for at in line[1:]] for line in upward]
        classes = _with_entries(classes, {ANCESTORS: above})
    return replace(gt, images=_with_entries(gt.images, lists), classes=classes)


def _by_image(gt: Annotations, image: Array, label: Array) -> list[list[Id]]:
    """The ids of each image's classes, in order."""
    classes = max(len(gt.classes), 1)
    owner, member = np.divmod(np.unique(image.astype(np.int64) * classes + label), classes)
    ids = [gt.classes.ids[at] for at in member.tolist()]
    starts = np.searchsorted(owner, np.arange(len(gt.images) + 1)).tolist()
    return [ids[start:stop] for start, stop in pairwise(starts)]


def _with_entries(catalog: Catalog, lists: dict[str, list[list[Id]]]) -> Catalog:
    entries = [
        entry | {key: values[at] for key, values in lists.items()}
        for at, entry in enumerate(catalog.entries or [{}] * len(catalog))
    ]
    return replace(catalog, entries=entries)
