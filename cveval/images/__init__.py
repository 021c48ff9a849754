"""Label images, volumes and the sizes of photographs."""
