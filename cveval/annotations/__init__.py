"""The data model of detection: ground truth and predictions as columns."""
