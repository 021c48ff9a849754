"""The result of a mask evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.annotations.columns import distinct_names
from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.metrics import COUNT, ERROR, MISTAKES, SCORE, Metric, declare
from cveval.base.text import counted
from cveval.drawing.charts import BarChart, Chart, ConfusionChart, SpreadChart
from cveval.errors import InputError
from cveval.labels.settings import MaskSettings, refuse_options
from cveval.results.result import Rescorer, Result
from cveval.results.tables import Columns, Table, class_rows, rows_by_name
from cveval.running.task import UnitInfo
from cveval.segmentation.base import SPREAD_NOTE, LabelResult
from cveval.segmentation.protocols import PROTOCOLS
from cveval.segmentation.semantic.pooling import Pool
from cveval.segmentation.surface.settings import DISTANCES

if TYPE_CHECKING:
    from cveval.drawing.explorer import Explorer

_VOLUME_ENDINGS = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
_MOST_CLASSES = 20
_ONE_SIDED = {"diagonal": "the image diagonal", "skip": "no distance", "infinity": "infinity"}
_ONE_SIDED_CASES = {"gt": "class only in the ground truth", "pred": "class only predicted"}
_MEDICAL_ORDER = ("Dice", "mDice", "surface_Dice", "HD95", "ASSD", "HD")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MaskResult(LabelResult):
    """The scores of label images. `summary` is pooled over all scored pixels.

    Attributes
    ----------
    labels
        Shape (classes,): the label of each class, in the order of `per_class`. With `regions`,
        `per_class` has those instead, and only the confusion is by label.
    confusion
        Shape (cells, 3): (true label, predicted label, pixels) for each pair that occurs on
        scored pixels. The predicted label may be void. Multi-label masks have none.
    image_mean
        `image_mIoU` and `image_mDice`: the means over images of each image's own metric.
        `image_class_IoU`: the mean IoU of all pairs of an image and a class that it has.
    images
        The `name`, `gt_path` and `pred_path` of each image.
    image_scores
        For `mIoU`, `mDice`, `pixel_accuracy` and `pixels`, an array of shape (images,). Under a
        protocol, for `Dice` too.
    image_counts
        Shape (rows, 5): (index in `images`, index in `per_class`, hits, true pixels, predicted
        pixels) for each class that an image has on either side, sorted.
    contour_scores
        For each boundary and surface metric that was asked for, an array of shape (rows,) that
        goes with `image_counts`. It is NaN where a class is not measured.
    """

    task = "masks"
    _METRICS = (
        declare(SCORE, "mIoU mDice pixel_accuracy mean_class_accuracy frequency_weighted_IoU")
        | declare(SCORE, "IoU Dice precision recall specificity boundary_IoU surface_Dice")
        | declare(SCORE, "image_IoU image_Dice image_mIoU image_mDice image_class_IoU")
        | declare(SCORE, "iIoU category_mIoU category_iIoU")
        | declare(COUNT, "gt_pixels pred_pixels")
        | declare(MISTAKES, "gt_only_images pred_only_images")
        | {"kappa": Metric("higher", (-1.0, 1.0))}
    )

    labels: Array
    confusion: Array
    image_mean: dict[str, float]
    images: tuple[UnitInfo, ...]
    image_scores: dict[str, Array]
    image_counts: Array
    contour_scores: dict[str, Array] = field(default_factory=dict)
    _settings: MaskSettings
    # Like `image_counts`, for the labels where that is for regions, and for a preset's categories.
    _label_counts: Array | None = None
    _category_counts: Array | None = None
    # Shape (images, groups, 3), for iIoU.
    _weighted_counts: Array | None = None

    @cached_property
    def per_category(self) -> dict[str, dict[str, float]]:
        """Under the Cityscapes preset, each category's `IoU`, and `iIoU` if it was asked for."""
        scores = self._pool.category_scores(np.arange(len(self.images)))
        return rows_by_name([name for name, _ in self._settings.categories if scores], scores)

    @cached_property
    def confusion_matrix(self) -> Array:
        """Shape (classes, classes): [g, p] counts the pixels of `labels[g]` called `labels[p]`."""
        if self._settings.multilabel:
            raise InputError("Multi-label masks have no confusion matrix. Read per_class instead.")
        cells = self.confusion[np.isin(self.confusion[:, 1], self.labels)]
        matrix = np.zeros((len(self.labels),) * 2, np.int64)
        rows, columns = np.searchsorted(self.labels, cells[:, :2].T)
        matrix[rows, columns] = cells[:, 2]
        return matrix

    @cached_property
    def per_image_class(self) -> dict[str, dict[str, dict[str, float]]]:
        """For each image name and each class that it has, `IoU`, `Dice` and `contour_scores`."""
        (image, index), columns = self.image_counts.T[:2], self._image_class_scores()
        names = list(self.per_class)
        found: dict[str, dict[str, dict[str, float]]] = {info.name: {} for info in self.images}
        lists = (column.tolist() for column in (image, index, *columns.values()))
        for number, label, *row in zip(*lists, strict=True):
            found[self.images[number].name][names[label]] = dict(zip(columns, row, strict=True))
        return found

    def to_nnunet(self) -> dict[str, Any]:
        """The content of nnU-Net's summary.json, with NaN where it has NaN.

        Raises
        ------
        InputError
            For multi-label masks, which nnU-Net does not score.
        """
        from cveval.segmentation.semantic.nnunet import nnunet_summary

        settings = self._settings
        refuse_options("nnU-Net's summary lists labels", {"multilabel": settings.multilabel})
        if settings.regions:
            keys = [own if len(own) > 1 else own[0] for _, own in settings.regions]
            classes = dict(enumerate(map(str, keys)))
        else:
            listed = (
                range(len(self.labels)) if settings.labels else np.unique(self.image_counts[:, 1])
            )
            classes = {int(at): str(self.labels[at]) for at in listed if self.labels[at]}
        return nnunet_summary(self.images, self.image_scores["pixels"], self.image_counts, classes)

    def _flat(self, per_class: bool) -> dict[str, float]:
        flat = super()._flat(per_class) | self.image_mean | self._one_sided_cases()
        for name, row in self.per_category.items() if per_class else ():
            flat |= {f"category_{metric}/{name}": value for metric, value in row.items()}
        return flat

    def _metric(self, key: str) -> Metric:
        if key not in DISTANCES:
            return self._METRICS[key]
        usual = "unit of the spacing" if self.settings.get("spacing") else "pixels"
        return ERROR._replace(unit=self.settings.get("unit") or usual)

    def _gt_digests(self) -> Array:
        return self._both_digests

    @cached_property
    def _both_digests(self) -> Array:
        image, index, _, pixels, _ = self.image_counts[self.image_counts[:, 3] > 0].T
        rows = digests.of_rows(self._class_keys()[index], pixels)
        counts = digests.of_groups(rows, image, len(self.images))
        return np.column_stack([counts, super()._gt_digests()[:, 1]])

    def _infos(self) -> Sequence[UnitInfo]:
        return self.images

    @cached_property
    def _pool(self) -> Pool:
        settings = self._settings
        has_class_0 = self.settings.get("include_background") or (
            settings.multilabel and not settings.exclude_background
        )
        return Pool(
            settings,
            self.labels,
            self.image_counts,
            self._label_counts,
            self._category_counts,
            self._weighted_counts,
            self.image_scores["pixels"],
            self.contour_scores,
            (self._class_keys() != 0) | bool(has_class_0 or settings.regions),
        )

    def _rescorer(self) -> Rescorer:
        return self._pool.scores

    def _unit_scores(self) -> dict[str, Array]:
        return self.image_scores

    def _worst_first_by(self) -> str:
        if self._settings.protocol:
            return "Dice"
        return "mDice" if self._leads_with_dice() else "mIoU"

    def _explorer(self) -> "Explorer":
        from cveval.drawing.explorer import Link
        from cveval.segmentation.semantic import explorer
        from cveval.segmentation.semantic.painter import ClassPainter

        names, settings, key = list(self.per_class), self._settings, self._worst_first_by()
        labels = explorer.Labels(settings, self.settings, self.labels, self._pair_names())
        scores = self._image_class_scores()
        first = ("Dice", "HD95") if self._leads_with_dice() else ()
        scores = {name: scores[name] for name in (*first, *scores) if name in scores}
        nouns = ("structure", "voxel") if self._has_volumes() else ("mask", "pixel")
        is_judged = self._pool.has_contours | (not self.contour_scores)
        tables = [explorer.class_items(nouns[0], self.image_counts, names, scores, is_judged)]
        note = f"A {nouns[0]} is one {'region' if settings.regions else 'class'} in one image."
        pairs = np.empty((0, 4), np.int64)
        if (cells := self._cells) is not None:
            pairs = explorer.pair_counts(cells, labels)
            tables.append(explorer.pair_items(nouns[1], pairs, labels))
        elif not settings.multilabel:
            note += " Each image's confusions were not kept, so one leads to its true class."
        painter = ClassPainter(
            labels,
            self.images,
            self.image_counts,
            pairs,
            tables,
            names,
            key,
            self.image_scores,
        )
        sides = {"gt_only_images": "missed", "pred_only_images": "false"}
        counts = {name: Link({"outcome": outcome}) for name, outcome in sides.items()}
        if not settings.regions:
            counts |= {
                "gt_pixels": Link(named_in="true"),
                "pred_pixels": Link(named_in="predicted"),
            }
        # A distance is of a structure, and not of an image.
        counts |= {
            name: Link(sort=("-" if name in DISTANCES else "") + name)
            for name in self.contour_scores
        }
        links = {
            ("contours", f"cases of a {text}"): counts[f"{side}_only_images"]
            for side, text in _ONE_SIDED_CASES.items()
        }
        whole = super()._explorer()._replace(items=tables, note=note, links=links, counts=counts)
        return whole._replace(draw=painter.draw, drawn=painter.count)

    def _table_makers(self) -> dict[str, Callable[[], Columns]]:
        return super()._table_makers() | {"image_classes": self._image_class_table}

    def _image_class_table(self) -> Columns:
        (image, index, _, gt, pred), names = self.image_counts.T, list(self.per_class)
        return {
            "image": [self.images[at].name for at in image.tolist()],
            "class": [names[at] for at in index.tolist()],
            **self._image_class_scores(),
            "gt_pixels": gt,
            "pred_pixels": pred,
        }

    def _charts(self) -> dict[str, Chart]:
        """The confusion, each class's spread over images, and Dice in place of IoU for medicine."""
        cells, labels = self.confusion.copy(), self.labels
        is_void = ~np.isin(cells[:, 1], labels)
        cells[:, :2] = np.searchsorted(labels, cells[:, :2])
        cells[is_void, 1] = len(labels)
        charts = super()._charts()
        if not self._settings.multilabel:
            charts["confusion"] = ConfusionChart("Pixels.", self._pair_names(), cells)
        overlap = "Dice" if self._leads_with_dice() else "IoU"
        is_shown = self._class_keys() != 0
        is_shown |= bool(self._settings.regions) or not self._settings.exclude_background
        names = list(self.per_class)
        dice = {names[at]: self.per_class[names[at]]["Dice"] for at in np.flatnonzero(is_shown)}
        dice = {name: value for name, value in dice.items() if not np.isnan(value)}
        if overlap == "Dice" and self.intervals is None:
            note = "Pooled over images."
            if len(dice) > _MOST_CLASSES:
                note += f" The {_MOST_CLASSES} worst of {len(dice):,} classes."
                dice = dict(sorted(dice.items(), key=lambda row: -row[1])[-_MOST_CLASSES:])
            charts["classes"] = BarChart("Dice by class", note, "Dice", dice, of="class")
        columns, index = self._image_class_scores(), self.image_counts[:, 1]
        for metric in (overlap, "HD95") if len(self.images) > 1 else ():
            if metric not in columns:
                continue
            kept, note = is_shown[index] & np.isfinite(columns[metric]), SPREAD_NOTE
            images = np.bincount(index[kept])
            commonest = np.argsort(-images, kind="stable")[: np.count_nonzero(images)]
            if len(commonest) > _MOST_CLASSES:
                note += (
                    f" Of {len(commonest):,} classes, the {_MOST_CLASSES} that most images have."
                )
            shown = sorted(commonest[:_MOST_CLASSES])
            rows = {names[at]: kept & (index == at) for at in shown}
            cases = {name: columns[metric][own] for name, own in rows.items()}
            units = {name: self.image_counts[own, 0] for name, own in rows.items()}
            title, axis = f"{metric} over images", self._caption(metric)
            charts[f"spread_{metric}"] = SpreadChart(title, note, axis, cases, units)
        return charts

    def _cards(self) -> dict[str, tuple[str, str]]:
        cards, first = super()._cards(), _MEDICAL_ORDER if self._leads_with_dice() else ()
        return {key: cards[key] for key in (*first, *cards) if key in cards}

    def _leads_with_dice(self) -> bool:
        """Whether this is a medical evaluation, by its options or its files."""
        options = self._settings.regions, self._settings.protocol, self.settings.get("surface")
        return self._has_volumes() or any(options)

    def _has_volumes(self) -> bool:
        paths = (image.gt_path or "" for image in self.images[:1])
        return any(path.lower().endswith(_VOLUME_ENDINGS) for path in paths)

    def _class_keys(self) -> Array:
        """A number for each row of `per_class`: its label, or a region's index."""
        return np.arange(len(self._settings.regions)) if self._settings.regions else self.labels

    def _label_names(self) -> list[str]:
        """The name of each of `labels`."""
        return label_names(self.labels, self._settings)

    def _pair_names(self) -> list[str]:
        """The names on the axes of the confusion matrix."""
        return [*self._label_names(), "(void)"]

    def _image_class_scores(self) -> dict[str, Array]:
        """Columns that go with `image_counts`."""
        _, _, hits, gt, pred = self.image_counts.T
        overlap = {"IoU": hits / (gt + pred - hits), "Dice": 2 * hits / (gt + pred)}
        return overlap | self.contour_scores

    def _one_sided_cases(self) -> dict[str, float]:
        keys = ("gt_only_images", "pred_only_images") if self.contour_scores else ()
        return {key: sum(row[key] for row in self.per_class.values()) for key in keys}

    def _title(self) -> str:
        images, void = len(self.images), self.settings["ignore_index"]
        parts = [counted(images, "image"), f"{len(self.labels):,} classes"]
        if regions := len(self._settings.regions):
            parts[1] = counted(regions, "region")
        elif self._settings.exclude_background:
            parts.append("means without class 0")
        if self._settings.protocol:
            parts.append(f"Dice as in {PROTOCOLS[self._settings.protocol].title}")
        if self._settings.multilabel:
            parts.insert(2, "multi-label")
        if self.settings["threshold"] is not None:
            parts.append(f"foreground above {self.settings['threshold']:g}")
        if void is not None and not (void == 255 and self.settings["gt_numbering"] == "0 and 255"):
            parts.append("void " + " and ".join(map(str, self._settings.voids)))
        for key, side in (("gt_numbering", "ground truth"), ("pred_numbering", "predictions")):
            if self.settings[key] != "as stored":
                parts.append(f"{side} numbered {self.settings[key]}".replace("numbered 0", "0"))
        return "Masks: " + ", ".join(parts)

    def _details(self) -> dict[str, object]:
        details: dict[str, object] = {
            "image_mean": self.image_mean,
            "labels": self.labels,
            "confusion": self.confusion,
            "per_image": self.per_image,
        }
        if self.contour_scores or self._settings.regions:
            details["per_image_class"] = self.per_image_class
        return details | ({"per_category": self.per_category} if self.per_category else {})

    def _tables(self) -> list[Table]:
        tables = [Table("", self._contour_rules())] if self.contour_scores else []
        if self.per_category:
            header, *rows = class_rows(self.per_category)
            tables.append(Table("", [["category", *header[1:]], *rows]))
        if len(self.images) > 1:
            tables.append(Table("", [("over images", "mean"), *self.image_mean.items()]))
        return tables + self._worst_tables()

    def _contour_rules(self) -> list[tuple[str, object]]:
        """What a reader needs in order to compare the boundary and surface metrics."""
        options, one_sided = self.settings, "0"
        rows: list[tuple[str, object]] = [
            ("contours", "per image and class"),
        ]
        if not (self._settings.regions or self._settings.multilabel):
            rows.append(("class 0", "included" if options["include_background"] else "left out"))
        if options["surface"]:
            spacing = options["spacing"] or "1 (pixels)"
            if not isinstance(spacing, str):
                spacing = " x ".join(f"{step:g}" for step in spacing)
            unit, tolerance = options.get("unit"), options["tolerance"]
            if isinstance(tolerance, dict):
                tolerance = ", ".join(f"{name}: {value:g}" for name, value in tolerance.items())
            rows += [
                ("HD95 convention", options["surface_convention"]),
                ("spacing", f"{spacing} ({unit})" if unit else spacing),
                ("tolerance", tolerance if isinstance(tolerance, str) else f"{tolerance:g}"),
            ]
            one_sided += f", and {_ONE_SIDED[options['one_sided']]}"
        for key, text in _ONE_SIDED_CASES.items():
            rows.append((f"cases of a {text}", self._one_sided_cases()[f"{key}_only_images"]))
        return [*rows, ("such a case scores", one_sided)]

    def _class_rows(self) -> list[list[object]]:
        # A class that neither side has would be a row of dashes.
        header, *rows = Result._class_rows(self)
        return [header, *(row for row in rows if row[1] == row[1])]


def label_names(labels: Array, settings: MaskSettings) -> list[str]:
    """A different name for each label."""
    given, numbers = dict(settings.class_names), labels.tolist()
    return distinct_names([given.get(label, str(label)) for label in numbers], numbers)
