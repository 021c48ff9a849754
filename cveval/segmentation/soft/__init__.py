"""Soft maps: probabilities against a binary ground truth."""
