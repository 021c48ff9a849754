"""Region metrics, which all come from the counts of each image."""
