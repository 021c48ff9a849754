"""Pickles name this module, so it keeps the classes that they refer to."""

from cveval.segmentation.panoptic.quality import PanopticResult

__all__ = ["PanopticResult"]
