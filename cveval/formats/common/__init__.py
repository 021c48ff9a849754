"""What the readers of annotation formats share."""
