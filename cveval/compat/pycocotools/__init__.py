"""A drop-in for pycocotools 2.0.11."""
