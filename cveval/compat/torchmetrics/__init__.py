"""A drop-in for torchmetrics 1.9, and our evaluators as its metrics. It imports torch."""

from cveval.compat.torchmetrics.evaluator_metric import EvaluatorMetric
from cveval.compat.torchmetrics.mean_ap import MeanAveragePrecision

__all__ = ["EvaluatorMetric", "MeanAveragePrecision"]
