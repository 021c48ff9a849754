"""Helpers that know nothing of computer vision."""
