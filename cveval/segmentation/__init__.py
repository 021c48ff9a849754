"""Scores for label images."""
