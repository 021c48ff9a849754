"""Pickles name this module, so it keeps the classes that they refer to."""

from cveval.annotations.columns import Annotations, Catalog

__all__ = ["Annotations", "Catalog"]
