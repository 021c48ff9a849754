"""Annotation formats other than COCO JSON. `dispatch` has the table of them."""
