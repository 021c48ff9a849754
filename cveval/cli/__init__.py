"""The `cveval` command: a thin client of the library."""
