"""What the samplers for regression share: their data and their prior."""

from typing import Any

import numpy as np
from sklearn.utils import check_X_y

from bootmix._runtime.arrays import Array, refuse_masked, require_memory, spread
from bootmix.linear_model._data import FLOATS
from bootmix.linear_model._prior import Prior
from bootmix.linear_model._scatter import reduce_rows
from bootmix.linear_model._solution import Solution


def check_data(X: Any, y: Any, y_numeric: bool) -> tuple[Array, Array]:
    refuse_masked(X, "X")
    refuse_masked(y, "y")
    return check_X_y(X, y, dtype=FLOATS, y_numeric=y_numeric, ensure_min_samples=2)


def coefficient_prior(X: Array, intercept: bool, mean: Any, cov: Any, effect: float) -> Prior:
    """By default, a column's spread times its coefficient has the standard deviation `effect`."""
    require_memory(48 * X.shape[1] ** 2, f"X with {X.shape[1]} columns")
    if cov is None:
        sizes = np.where(np.ptp(X, axis=0) == 0, spread(X[:1], False), spread(X))
        cov = (effect / sizes) ** 2
        if not intercept:
            # If columns add up to a constant they are an intercept, which must be free to follow.
            ones = Solution(reduce_rows(X, np.ones(len(X)), None, False))
            if ones.residual_squares[0] < 1e-10 * len(X) and ones.rank < len(X):
                cov = np.diag(cov) + 100 * (cov @ (X.mean(axis=0) ** 2)) * ones.coef @ ones.coef.T
    return Prior(1.0, mean, cov, X.shape[1])


def blocks_for(d: int, intercept: bool) -> dict[str, tuple[int, ...]]:
    return {"coef": (d,), "intercept": ()} if intercept else {"coef": (d,)}
