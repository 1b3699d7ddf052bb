"""The twins of the kernels in pyx/resample."""

from reference.resample.gather import resamples as resamples
