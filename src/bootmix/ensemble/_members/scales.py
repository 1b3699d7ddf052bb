"""Data far from zero: units in which squares are safe, and warnings where digits are lost."""

import math
import warnings
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_regressor
from sklearn.metrics import r2_score
from sklearn.utils import check_array

from bootmix._core.arrays import Array, scattered
from bootmix._core.estimators import final_step
from bootmix.ensemble._members.fitting import take_rows

SAMPLED_ROWS = 256
SAMPLED_COLUMNS = 2048  # of a sparse matrix


def safe_unit(values: Any) -> float:
    """A power of two to divide by before squaring. That is exact, and 1 for ordinary values."""
    exponent = math.frexp(max(np.max(values), -float(np.min(values))))[1]
    return math.ldexp(1, exponent - 1) if abs(exponent) > 100 else 1.0


def r_squared(y: Any, predictions: Array, sample_weight: Any = None) -> float:
    """`r2_score`, in any units."""
    y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    unit = safe_unit(y)
    return r2_score(y / unit, predictions / unit, sample_weight=sample_weight)


def warn_of_lost_squares(y: Any, consequence: str, stacklevel: int) -> None:
    size = np.ptp(_sampled(y), axis=0).max()
    if 0 < size < 1e-150 or size > 1e150:
        warnings.warn(
            f"y varies on a scale of {size:.0e}, whose squares float64 cannot hold, so "
            f"{consequence}. Rescale y.",
            RuntimeWarning,
            stacklevel=stacklevel + 1,
        )


def is_made_of_trees(estimator: Any) -> bool:
    """Whether it is one of scikit-learn's trees, or a forest or boosted sum of them."""
    return hasattr(estimator, "min_impurity_decrease")


def warn_of_lost_splits(estimator: Any, X: Any, y: Any, compiled: bool, stacklevel: int) -> None:
    """Warn if the trees in `estimator` cannot see differences that X or y holds."""
    causes = [_why_float32_misses_splits(X)] if is_made_of_trees(estimator) else []
    if not compiled:
        causes.append(why_sklearn_misses_splits(estimator, X, y))
    for cause in filter(None, causes):
        warnings.warn(cause, RuntimeWarning, stacklevel=stacklevel + 1)


def why_sklearn_misses_splits(estimator: Any, X: Any, y: Any) -> str:
    """Why scikit-learn's trees would miss splits that the kernel finds, if they would."""
    if is_made_of_trees(estimator):
        spans = np.ptp(sample := _sampled(X), axis=0)
        # A column of small values must still vary by more than rounding.
        tiny = (spans > 1e-11 * np.abs(sample).max(axis=0)) & (spans < 1e-5)
        if tiny.any():
            return (
                f"Column {tiny.argmax()} of X varies on a scale of {spans[tiny][0]:.0e}, and "
                "scikit-learn's trees take values within 1e-7 for equal. Rescale X."
            )
    last = final_step(estimator, None)[0]
    if is_made_of_trees(last) and is_regressor(last) and y is not None:
        span, size = np.ptp(sample := _sampled(y), axis=0).max(), np.abs(sample).max()
        centred = size < 1e6 * span or hasattr(last, "init")  # boosting subtracts the mean
        if span > 1e-14 * size and not (1e-6 < span < 1e150 and centred):
            return (
                f"y varies by {span:.0e} at a size of {size:.0e}, where scikit-learn's trees lose "
                "its squares to rounding and miss splits. Centre and rescale y."
            )
    return ""


def _why_float32_misses_splits(X: Any) -> str:
    values = np.sort(_sampled(X), axis=0)
    with np.errstate(over="ignore", under="ignore"):
        narrow = values.astype(np.float32)
    differ = values[1:] != values[:-1]
    merged = differ & (narrow[1:] == narrow[:-1])
    lost = 4 * merged.sum(axis=0) > differ.sum(axis=0)
    if not lost.any():
        return ""
    # A few values that differ only by float64's own rounding are meant to be equal.
    apart = ~np.isclose(values[1:], values[:-1], rtol=1e-11, atol=0)
    lost &= (merged.sum(axis=0) > 16) | (merged & apart).any(axis=0)
    if not lost.any():
        return ""
    low, high = values[[0, -1], lost.argmax()].tolist()
    return (
        f"Trees read X as float32, which cannot tell apart many values of column {lost.argmax()} "
        f"(from about {low} to {high}). Subtract its offset or rescale it."
    )


def _sampled(data: Any) -> Array:
    """Some rows as a float64 matrix, with a column's largest value in place of a missing one."""
    data = data.tocsr() if issparse(data) else data if hasattr(data, "shape") else np.asarray(data)
    if issparse(data) and data.ndim == 2:
        data = data[:, :SAMPLED_COLUMNS]
    count = max(2, min(SAMPLED_ROWS, 2**19 // math.prod(data.shape[1:])))
    rows = scattered(data.shape[0], count)
    sample: Any = data[rows] if isinstance(data, np.ndarray) else take_rows(data, rows)
    sample = sample.toarray() if issparse(sample) else sample
    if not isinstance(sample, np.ndarray) or sample.dtype.kind not in "biuf":
        try:
            sample = check_array(sample, dtype=np.float64, ensure_2d=False, ensure_all_finite=False)
        except (TypeError, ValueError):  # whether these are usable is for the estimator to say
            return np.zeros((1, 1))
    sample = np.asarray(sample, np.float64).reshape(len(rows), -1)
    if (missing := np.isnan(sample)).any():
        return np.where(missing, np.nan_to_num(np.fmax.reduce(sample)), sample)
    return sample
