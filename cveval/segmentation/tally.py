"""Pickles name this module, so it keeps the classes that they refer to."""

from cveval.segmentation.semantic.tally import ImageInfo

__all__ = ["ImageInfo"]
