"""How a statistic is evaluated on resamples: as a formula on the kernels, or in Python."""
