"""Turns the functions in `cveval.kernels` into machine code. `kernel` has the rules and routes."""
