"""The version of cveval, below every layer that shows it."""

__version__ = "0.2.0"
