"""What the evaluators share: tensors, the identity of images, merging and saved state."""
