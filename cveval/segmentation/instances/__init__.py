"""Label images in which each value is an object."""

# Stored results name the class by this path.
from cveval.segmentation.instances.result import InstanceResult as InstanceResult
