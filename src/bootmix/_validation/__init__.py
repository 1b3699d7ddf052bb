"""Checks of what users pass: arrays, labels, covariance matrices, settings and sizes."""
