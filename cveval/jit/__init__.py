"""Turns the functions in `cveval.kernels` into machine code, and keeps that code on disk."""
