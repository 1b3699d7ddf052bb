"""What the samplers for regression share: their data and their prior."""

from typing import Any

import numpy as np
from sklearn.utils import check_X_y

from bootmix._core.arrays import Array, spread
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.limits import require_memory
from bootmix.linear_model._fitting.data import FLOATS
from bootmix.linear_model._fitting.prior import Prior
from bootmix.linear_model._fitting.scatter import reduce_rows
from bootmix.linear_model._fitting.solution import LeastSquaresFit


def check_data(X: Any, y: Any, y_numeric: bool) -> tuple[Array, Array]:
    refuse_masked_or_nat(X, "X")
    refuse_masked_or_nat(y, "y")
    return check_X_y(X, y, dtype=FLOATS, y_numeric=y_numeric, ensure_min_samples=2)


def coef_labels(X: Any) -> dict[str, list[str]] | None:
    """The columns of a pandas or Polars DataFrame, unless they are merely numbered from 0."""
    labels = [str(column) for column in getattr(X, "columns", ())]
    return None if labels == [str(j) for j in range(len(labels))] else {"coef": labels}


def unit_for(size: Any) -> Any:
    """1 for an ordinary size; for an extreme one, a power of 2 near it, which divides exactly."""
    exponent = np.frexp(size)[1]
    return np.ldexp(1.0, np.where(np.abs(exponent) > 200, exponent - 1, 0))


def scaled_problem(
    X: Array, intercept: bool, mean: Any, cov: Any, effect: float, y_unit: float = 1
) -> tuple[Array, Prior, Array]:
    """X and the prior in units that keep their squares in range, and each coefficient's unit.

    By default, a column's spread times its coefficient has the standard deviation `effect`.
    """
    require_memory(48 * X.shape[1] ** 2, f"X with {X.shape[1]} columns")
    low, high = X.min(axis=0), X.max(axis=0)
    sizes = np.maximum(high, -low).astype(np.float64)
    given = Prior(1.0, mean, cov, X.shape[1])
    with np.errstate(all="ignore"):
        if cov is not None:  # where the prior says more than the column does, it sets the unit
            widths = np.abs(given.root).reshape(len(sizes), -1).max(axis=1)
            sizes = np.maximum(sizes, y_unit / widths)
        x_units = unit_for(sizes)
        units = y_unit / x_units
        mean, root = given.mean / units, (given.root.T / units).T
    if not (np.isfinite([units, mean]).all() and units.min() > 1e-300):
        raise ValueError(
            "The scales of X and y give coefficients beyond the range of floats. Rescale X or y."
        )
    X = X if (x_units == 1).all() else X / x_units
    if cov is None:
        cov = _default_cov(X, low == high, intercept, effect)
        return X, Prior(1.0, mean, cov, len(mean)), units
    given.mean, given.root = mean, root
    return X, given, units


def _default_cov(X: Array, constant: Array, intercept: bool, effect: float) -> Array:
    cov = (effect / np.where(constant, spread(X[:1], False), spread(X))) ** 2
    if not intercept:
        # If columns add up to a constant they are an intercept, which must be free to follow.
        ones = LeastSquaresFit(reduce_rows(X, np.ones(len(X)), None, False))
        if ones.residual_squares[0] < 1e-10 * len(X) and ones.rank < len(X):
            cov = np.diag(cov) + 100 * (cov @ (X.mean(axis=0) ** 2)) * ones.coef @ ones.coef.T
    return cov
