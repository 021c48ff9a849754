"""Scoring of classifiers, from scores or from hard labels."""

from cveval.classification.evaluate import evaluate_classification

__all__ = ["evaluate_classification"]
