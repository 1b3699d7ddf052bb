"""The predictions of a linear model."""

import numpy as np


def linear_predictor(X, coef, intercept, limit):
    with np.errstate(invalid="ignore"):
        result = X.astype(float) @ coef.T + intercept
    return result, bool((np.abs(result) < limit).all())
