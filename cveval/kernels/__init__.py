"""Functions that Numba compiles: arrays in, arrays out. `cveval.jit.kernel` has their rules."""
