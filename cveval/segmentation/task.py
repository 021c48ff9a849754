"""The entry of `cveval masks` in the table of tasks: its options choose one of three."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import islice
from typing import Any

from cveval.errors import InputError, check_choice
from cveval.images.open import EXTENSIONS
from cveval.io.folders import ZARR_EXTENSIONS, zarr_metadata
from cveval.io.paths import is_folder, walk
from cveval.labels.settings import USUAL_VOID, MaskSettings, mask_settings, refuse_options
from cveval.running.task import Task
from cveval.segmentation.base import LabelTask
from cveval.segmentation.protocols import PROTOCOLS
from cveval.segmentation.surface.settings import ContourSettings, contour_settings

_FILES_SEEN = 200
# The samples of a detached header, nnU-Net's probabilities, and GDAL's notes.
_SIDECARS = (".raw", ".raw.gz", ".zraw", ".npz", ".pkl", ".aux.xml")
_CONTOUR_OPTIONS = [field.name for field in fields(ContourSettings)]


class MaskTask(Task):
    """Stands for the tasks of classes, of instances and of soft maps."""

    evaluator = "cveval.segmentation.evaluator:MaskEvaluator"

    @classmethod
    def from_options(
        cls,
        *,
        instances: bool = False,
        iou_thresholds: object = None,
        components: bool = False,
        connectivity: int | None = None,
        soft: bool = False,
        protocol: str | None = None,
        **options: Any,
    ) -> LabelTask:
        """Check those options of `evaluate_masks`, and read the files that they name."""
        of_contours = {name: options.pop(name) for name in _CONTOUR_OPTIONS if name in options}
        settings = mask_settings(**options)
        if protocol is not None:
            clashes = {"instances": instances, "soft": soft}
            refuse_options("protocol scores classes", clashes)
            settings = _under(protocol, settings, bool(of_contours.get("include_background")))
        contours = contour_settings(settings, **of_contours)
        for option, is_given, needed, is_on in (
            ("iou_thresholds", iou_thresholds is not None, "instances", instances),
            ("components", components, "instances", instances),
            ("connectivity", connectivity is not None, "components", components),
        ):
            if is_given and not is_on:
                raise InputError(f"{option} has no effect without {needed} (--{needed}).")
        if not (instances or soft):
            from cveval.segmentation.semantic.task import SemanticTask

            return SemanticTask(settings, contours)
        if contours is not None:
            raise InputError(
                "boundary and surface score classes, so they cannot go with "
                f"{'instances' if instances else 'soft'}."
            )
        voids = () if options.get("ignore_index", USUAL_VOID) is USUAL_VOID else settings.voids
        if soft:
            from cveval.segmentation.soft.task import SoftTask

            refuse_options("soft scores pixels", {"instances": instances})
            return SoftTask.of(settings, voids)
        from cveval.segmentation.instances.task import InstanceTask

        return InstanceTask.of(settings, voids, iou_thresholds, components, connectivity)

    @staticmethod
    def recognise(paths: Sequence[str]) -> bool:
        """Most predicted files are label images. A set of detections has a text file for each."""

        def holds_masks(path: str) -> bool:
            if zarr_metadata(path):
                return True
            inside = (name.lower() for _, names in walk(path, ZARR_EXTENSIONS) for name in names)
            own = (name for name in inside if name[0] != "." and not name.endswith(_SIDECARS))
            names = list(islice(own, _FILES_SEEN)) if is_folder(path) else [path.lower()]
            return 2 * sum(name.endswith(EXTENSIONS) for name in names) > len(names)

        return all(map(holds_masks, paths[1:]))


def _under(protocol: str, settings: MaskSettings, has_background: bool) -> MaskSettings:
    check_choice("protocol", protocol, PROTOCOLS)
    clashes = {
        "empty_score": settings.empty_score is not None,
        "include_background": has_background and not PROTOCOLS[protocol].offers_background,
    }
    refuse_options(f"the protocol {protocol} has its own rule for what a mean leaves out", clashes)
    return replace(settings, protocol=protocol, protocol_has_background=has_background)
