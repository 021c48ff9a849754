"""The types of the options of a mask evaluation. The command line takes its choices from here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias, TypedDict

from cveval.base.options import Extent, Missing

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from cveval.base.aliases import PathLike

Preset: TypeAlias = Literal["voc", "cityscapes", "ade20k"]
SurfaceConvention: TypeAlias = Literal["monai", "medpy"]
OneSided: TypeAlias = Literal["diagonal", "skip", "infinity"]
ProtocolName: TypeAlias = Literal["nnunet", "monai"]
Tolerance: TypeAlias = float | Iterable[float] | Mapping[str, float] | Mapping[int, float]


class _PillowImage(Protocol):
    def getbands(self) -> tuple[str, ...]: ...


LabelImage: TypeAlias = "PathLike | ArrayLike | _PillowImage"
LabelImages: TypeAlias = "LabelImage | Iterable[LabelImage]"


class ScoringOptions(TypedDict, total=False):
    """What `evaluate_masks` and `MaskEvaluator` share, but for what decides the result's type."""

    num_classes: int | None
    class_names: "PathLike | Iterable[str] | Mapping[int, str] | None"
    ignore_index: int | Iterable[int] | None
    reduce_zero_label: bool
    label_map: "PathLike | Mapping[int, int] | None"
    pred_label_map: "PathLike | Mapping[int, int] | None"
    palette: "PathLike | Iterable[Sequence[int]] | None"
    preset: Preset | None
    protocol: ProtocolName | None
    threshold: float | None
    resize: bool
    extent: Extent | None
    empty_score: float | None
    boundary: bool
    surface: bool
    include_background: bool
    dilation_ratio: float | None
    spacing: float | Iterable[float] | None
    tolerance: Tolerance | None
    surface_convention: SurfaceConvention | None
    one_sided: OneSided | None
    iou_thresholds: float | Iterable[float] | None
    exclude_background: bool
    regions: "PathLike | Mapping[str, int | Iterable[int]] | None"
    multilabel: bool | None
    instance_weighted: bool
    components: bool
    connectivity: int | None
    threads: int | None


class FolderOptions(ScoringOptions, total=False):
    """With those that `evaluate_masks` alone has."""

    image_set: "PathLike | Iterable[str] | None"
    missing: Missing
    gt_suffix: str | None
    pred_suffix: str | None
    executor: object
    progress: Callable[[int, int], object] | None
