"""Check a covariance or precision matrix that a user gives."""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._validation.arrays import finite_array


def covariance_array(values: Any, name: str, d: int) -> Array:
    """A d x d covariance, or its diagonal if it was given as that or as one number."""
    array = finite_array(values, name, (), (d,), (d, d))
    if not (is_positive_definite(array) if array.ndim == 2 else array.min() > 0):
        raise ValueError(f"{name} must be symmetric and positive-definite, in {d} dimensions.")
    return array if array.ndim == 2 else array * np.ones(d)


def is_positive_definite(matrices: Array) -> bool:
    """Whether each is, and is symmetric to five digits, whatever the scales of its variables."""
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    scales = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))[..., None]
    return bool((np.abs(matrices - matrices.mT) <= 1e-5 * scales * scales.mT).all())
