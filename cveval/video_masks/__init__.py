"""Video object segmentation: the J and F of DAVIS."""
