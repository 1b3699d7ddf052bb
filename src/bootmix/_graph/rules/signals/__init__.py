"""Convolutions, filters and Fourier transforms, in NumPy and SciPy."""

from bootmix._graph.rules.signals import convolution, fourier, images  # noqa: F401
