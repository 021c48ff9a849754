"""The task of detection."""

from cveval.running.task import Task


class DetectionTask(Task):
    """The checked options of detection."""

    evaluator = "cveval.detection.evaluator:DetectionEvaluator"
