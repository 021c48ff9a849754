"""Boundary IoU and surface distances."""
