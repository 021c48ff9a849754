"""`explain` and `operating_points`: the questions that follow a detection result."""
