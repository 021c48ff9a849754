"""Label images, volumes and the sizes of other images."""
