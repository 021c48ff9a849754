"""The result of a mask evaluation."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cveval.base.aliases import Array
from cveval.result import Result, Table
from cveval.segmentation.semantic.tally import ImageInfo
from cveval.segmentation.settings import MaskSettings


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MaskResult(Result):
    """The scores of label images. `summary` is pooled over all scored pixels.

    Attributes
    ----------
    labels
        Shape (classes,): the label of each class, in the order of `per_class`.
    confusion
        Shape (cells, 3): (true label, predicted label, pixels) for each pair that occurs on
        scored pixels. The predicted label may be void.
    image_mean
        `image_mIoU` and `image_mDice`: the means over images of each image's own figure.
    images
        The `name`, `gt_path` and `pred_path` of each image.
    image_scores
        For `mIoU`, `mDice`, `pixel_accuracy` and `pixels`, an array of shape (images,).
    image_counts
        Shape (rows, 5): (place in `images`, place in `labels`, hits, true pixels, predicted
        pixels) for each class that an image has on either side, sorted.
    contour_scores
        For each boundary and surface metric that was asked for, an array of shape (rows,) that
        goes with `image_counts`. It is NaN where a class is not measured.
    """

    task = "masks"

    labels: Array
    confusion: Array
    image_mean: dict[str, float]
    images: tuple[ImageInfo, ...]
    image_scores: dict[str, Array]
    image_counts: Array
    contour_scores: dict[str, Array] = field(default_factory=dict)
    _settings: MaskSettings

    @cached_property
    def confusion_matrix(self) -> Array:
        """Shape (classes, classes): [g, p] counts the pixels of `labels[g]` called `labels[p]`."""
        cells = self.confusion[np.isin(self.confusion[:, 1], self.labels)]
        matrix = np.zeros((len(self.labels),) * 2, np.int64)
        rows, columns = np.searchsorted(self.labels, cells[:, :2].T)
        matrix[rows, columns] = cells[:, 2]
        return matrix

    @cached_property
    def per_image(self) -> dict[str, dict[str, float]]:
        """For each image name, its `mIoU`, `mDice`, `pixel_accuracy` and scored `pixels`."""
        rows = zip(*(scores.tolist() for scores in self.image_scores.values()), strict=True)
        return {
            image.name: dict(zip(self.image_scores, row, strict=True))
            for image, row in zip(self.images, rows, strict=True)
        }

    @cached_property
    def per_image_class(self) -> dict[str, dict[str, dict[str, float]]]:
        """For each image name and each class that it has, `IoU`, `Dice` and `contour_scores`."""
        image, place, hits, gt, pred = self.image_counts.T
        columns = {"IoU": hits / (gt + pred - hits), "Dice": 2 * hits / (gt + pred)}
        columns |= self.contour_scores
        names = list(self.per_class)
        found: dict[str, dict[str, dict[str, float]]] = {info.name: {} for info in self.images}
        lists = (column.tolist() for column in (image, place, *columns.values()))
        for number, label, *row in zip(*lists, strict=True):
            found[self.images[number].name][names[label]] = dict(zip(columns, row, strict=True))
        return found

    def worst_images(self, count: int = 5) -> list[tuple[str, float]]:
        """The name and mIoU of the lowest-scoring images. Ties keep their order."""
        scores = self.image_scores["mIoU"]
        order = np.argsort(scores, kind="stable")[: max(count, 0)]
        return [(self.images[i].name, float(scores[i])) for i in order if not np.isnan(scores[i])]

    def _title(self) -> str:
        images, void = len(self.images), self.settings["ignore_index"]
        parts = [f"{images:,} image{'s' * (images != 1)}", f"{len(self.labels):,} classes"]
        if self.settings["threshold"] is not None:
            parts.append(f"foreground above {self.settings['threshold']:g}")
        elif void is not None and not (
            void == 255 and self.settings["gt_numbering"] == "0 and 255"
        ):
            parts.append(f"void {void}")
        for key, side in (("gt_numbering", "ground truth"), ("pred_numbering", "predictions")):
            if self.settings[key] != "as stored":
                parts.append(f"{side} numbered {self.settings[key]}".replace("numbered 0", "0"))
        return "Masks: " + ", ".join(parts)

    def _details(self) -> dict[str, object]:
        return {
            "image_mean": self.image_mean,
            "labels": self.labels,
            "confusion": self.confusion,
            "per_image": self.per_image,
        } | ({"per_image_class": self.per_image_class} if self.contour_scores else {})

    def _tables(self) -> list[Table]:
        tables = [Table("", self._contour_rules())] if self.contour_scores else []
        if len(self.images) > 1:
            tables.append(Table("", [("over images", "mean"), *self.image_mean.items()]))
            tables.append(Table("", [("worst images", "mIoU"), *self.worst_images()]))
        return tables

    def _contour_rules(self) -> list[tuple[str, object]]:
        """What a reader needs in order to compare the boundary and surface metrics."""
        options, one_sided = self.settings, "0"
        rows: list[tuple[str, object]] = [
            ("contours", "per image and class"),
            ("class 0", "included" if options["include_background"] else "left out"),
        ]
        if options["surface"]:
            spacing = options["spacing"] or "1 (pixels)"
            if not isinstance(spacing, str):
                spacing = " x ".join(f"{step:g}" for step in spacing)
            rows += [
                ("HD95 convention", options["surface_convention"]),
                ("spacing", spacing),
                ("tolerance", f"{options['tolerance']:g}"),
            ]
            is_skipped = options["one_sided"] == "skip"
            one_sided += ", and no distance" if is_skipped else ", and the image diagonal"
        for key, text in (
            ("gt", "class only in the ground truth"),
            ("pred", "class only predicted"),
        ):
            images = sum(row[f"{key}_only_images"] for row in self.per_class.values())
            rows.append((f"cases of a {text}", images))
        return [*rows, ("such a case scores", one_sided)]

    def _text(self, per_class: bool) -> str:
        # A class that neither side has would be a row of dashes.
        present = {name: row for name, row in self.per_class.items() if not np.isnan(row["IoU"])}
        return Result._text(replace(self, per_class=present), per_class)
