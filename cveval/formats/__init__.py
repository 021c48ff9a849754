"""Annotation formats. `registry` has the table of them, and `read` is the way in."""
