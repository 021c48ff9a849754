"""The task of regression."""

from cveval.running.task import Task


class RegressionTask(Task):
    """The checked options of regression."""
