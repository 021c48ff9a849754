"""The task of classification."""

from cveval.running.task import Task


class ClassificationTask(Task):
    """The checked options of classification."""
