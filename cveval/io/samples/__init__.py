"""The input of classification and regression: one row for each sample."""
