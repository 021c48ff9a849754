"""Soft maps: scores against a binary ground truth."""
