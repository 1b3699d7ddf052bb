"""The twins of the kernels in pyx/mixture/."""
