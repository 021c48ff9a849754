"""The questions that follow any score: slices, intervals, comparisons and gates."""
