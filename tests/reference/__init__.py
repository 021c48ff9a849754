"""Slow, plain NumPy twins of the kernels, for tests. They share no computation with them."""
