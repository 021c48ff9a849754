"""The KITTI object benchmark."""
