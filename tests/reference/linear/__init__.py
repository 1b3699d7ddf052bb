"""Least squares, logistic regression and the regression bootstrap, by their definitions."""

import numpy as np


def with_ones(X):
    return np.c_[X, np.ones(len(X))]
