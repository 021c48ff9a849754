"""What is compared, and how: boxes, masks and keypoints, each as a similarity."""
