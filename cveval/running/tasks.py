"""The table of tasks. It imports none of them, and no NumPy, so that `--help` is instant."""

from typing import TYPE_CHECKING

from cveval.base.lazy import LazyTable

if TYPE_CHECKING:
    from cveval.running.task import Task

# By the name of each one's command. `compare` takes the first where it recognises none.
TASKS: "LazyTable[type[Task]]" = LazyTable(
    {
        "detect": "cveval.detection.task:DetectionTask",
        # It is asked before "masks", which would take any folders of label images.
        "vos": "cveval.video_masks.task:VideoMaskTask",
        "masks": "cveval.segmentation.task:MaskTask",
        "panoptic": "cveval.panoptic.task:PanopticTask",
        "track": "cveval.tracking.task:TrackingTask",
        "detect3d": "cveval.detection3d.task:Detection3DTask",
        "classify": "cveval.classification.task:ClassificationTask",
        "regress": "cveval.regression.task:RegressionTask",
        "restore": "cveval.restoration.task:RestorationTask",
        "generation": "cveval.generation.task:GenerationTask",
    }
)
