"""The two ways to evaluate a statistic on resamples: compiled, or in Python."""
