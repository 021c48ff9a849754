"""What is compared, and how: boxes, oriented boxes, masks and keypoints, each as a similarity."""
