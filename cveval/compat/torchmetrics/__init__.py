"""Drop-ins for torchmetrics 1.9. This package imports torch."""

from cveval.compat.torchmetrics.mean_ap import MeanAveragePrecision

__all__ = ["MeanAveragePrecision"]
