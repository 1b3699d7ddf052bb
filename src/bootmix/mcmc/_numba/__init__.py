"""Calling users' Numba functions from the kernels."""
