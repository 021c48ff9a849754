"""Pickles name this module, so it keeps the classes that they refer to."""

from cveval.io.images.palette import Palette

__all__ = ["Palette"]
