"""Synthetic samples and their generators. As a package, it wins over others of its name."""
