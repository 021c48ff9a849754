"""From pairs of label images to counts of pixels."""
