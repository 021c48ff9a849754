"""The grid check, under the name by which the counting imports it."""

from cveval.io.images.grid import check_same_grid

__all__ = ["check_same_grid"]
