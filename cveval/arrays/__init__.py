"""The Python side of the kernels that several tasks share."""
