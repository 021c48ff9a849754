"""Detections that a caller holds in memory: tensors, data frames and other packages' objects."""
