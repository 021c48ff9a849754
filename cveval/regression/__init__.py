"""Errors of predicted quantities: depth maps, reconstructions, counts."""

from cveval.regression.evaluate import RegressionResult, evaluate_regression

__all__ = ["RegressionResult", "evaluate_regression"]
