"""Scoring of detected objects: boxes, masks, boundaries and keypoints."""
