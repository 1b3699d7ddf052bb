# The Gaussian mixture kernels.
