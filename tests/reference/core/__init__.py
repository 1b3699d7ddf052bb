"""The twins of the kernels in pyx/core/."""
