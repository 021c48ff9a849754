"""Multi-object tracking: HOTA, CLEAR and the identity metrics."""
