"""What a reader knows besides its files: which side it reads, and the caller's options."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cveval.annotations.align import image_positions
from cveval.annotations.columns import Annotations, Catalog, Id
from cveval.annotations.names import IMAGE_EXTENSIONS, base_name
from cveval.base.aliases import Array
from cveval.base.options import BoxFormat, ValRules
from cveval.errors import InputError
from cveval.io.paths import absolute, common_folder, is_folder

# Paths by the name of their image: the path below their folder, less the extension.
Files = dict[str, str]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReadContext:
    """A reader that finds `images` or `names` beside its files goes on with a changed copy."""

    source: str
    # The column of `Annotations` that is scored, and that the reader must supply.
    column: str
    threads: int
    # None where the caller left it to be recognised.
    format: str | None
    box_format: BoxFormat | None
    names: dict[int, str] | None
    images: str | None
    image_set: list[str] | None
    # Reads the images of other annotations, which `images` may name in place of a folder.
    listed_images: Callable[[str], Catalog]
    split: str | None = None
    # What the angle of a box of five numbers means, where the caller says.
    angles: str | None = None
    # Whether the protocol has no use for the sizes of images.
    scale_free: bool = False
    # Set if YOLO files are to be read as Ultralytics' `val` reads them.
    val_rules: ValRules | None = None
    pools_classes: bool = False
    # The ground truth, when this side is the predictions.
    gt: Annotations | None = None
    # The rest is what a data set's description may give. The images of its split, as files or,
    # where those are elsewhere, as names:
    image_files: Files | None = None
    listed: list[str] | None = None
    # The images with their sizes, where a reader has opened them already.
    measured: Catalog | None = None
    class_count: int = 0
    # Keypoints an object and numbers a keypoint, and the tolerance of each keypoint.
    keypoint_shape: tuple[int, int] | None = None
    sigmas: tuple[float, ...] | None = None

    @property
    def is_gt(self) -> bool:
        return self.gt is None

    @property
    def has_images(self) -> bool:
        return self.images is not None or self.image_files is not None

    @property
    def image_folder(self) -> str | None:
        """The folder below which the images are, if that is known."""
        if self.image_files:
            return common_folder(self.image_files.values()) or None
        return absolute(self.images) if self.images and is_folder(self.images) else None

    @property
    def format_option(self) -> str:
        return "gt_format (--gt-format)" if self.is_gt else "pred_format (--pred-format)"

    @property
    def names_option(self) -> str:
        return "class_names (--class-names)" if self.is_gt else "pred_names (--pred-names)"

    def select(self, files: Files) -> Files:
        """Spare reading the files outside the image set, if its names are plainly theirs."""
        if self.image_set is None or not self.is_gt:
            return files
        wanted = set(map(base_name, self.image_set))
        kept = {name: path for name, path in files.items() if base_name(name) in wanted}
        return kept if wanted <= set(map(base_name, kept)) else files

    @cached_property
    def sized_images(self) -> Catalog:
        """The images with their sizes, if `has_images`."""
        from cveval.images.sizes import list_images, read_sizes

        if self.measured is not None:
            return self.measured
        if files := self.image_files or list_images(self.images or ""):
            files = self.select(files)
            return Catalog(list(files), None, read_sizes(list(files.values())))
        try:
            return self.listed_images(self.images or "")
        except InputError as error:
            raise InputError(
                f"images (--images) must be a folder of {', '.join(IMAGE_EXTENSIONS)} files, or "
                f"annotations that state their sizes. Read as annotations, it gives: {error}"
            ) from None

    def sizes_of(self, images: list[Id], stated: Array | None = None) -> Array:
        """(n, 2) widths and heights: as stated, else from `gt`, else from the images, else 0."""
        sizes = np.zeros((len(images), 2)) if stated is None else stated.copy()

        def fill(known: Catalog) -> None:
            if known.sizes is not None and len(known):
                positions = image_positions(known, image_catalog(images))[0]
                wanted = (positions >= 0) & (sizes[:, 0] == 0)
                sizes[wanted] = known.sizes[positions[wanted]]

        if self.gt is not None and not sizes.all():
            fill(self.gt.images)
        if self.has_images and not sizes.all():
            fill(self.sized_images)
        return sizes


def image_catalog(images: list[Id]) -> Catalog:
    """Text is the name of an image, and a number is its id."""
    named = all(isinstance(image, str) for image in images)
    return Catalog(images, list(map(str, images)) if named else None)
