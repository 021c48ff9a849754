"""The task of multi-object tracking."""

from cveval.running.task import Task


class TrackingTask(Task):
    """The checked options of multi-object tracking."""
