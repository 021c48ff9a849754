"""COCO JSON: a scanner for speed, and the `json` module for whatever that declines."""
