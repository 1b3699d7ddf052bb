"""The Gaussian prior on the coefficients that the Bayesian regressions share."""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix._validation.arrays import finite_array
from bootmix._validation.covariances import covariance_array


class Prior(StoredPart, kind="normal prior"):
    """N(mean, C C' / precision). `precision` is None where the evidence is to set it."""

    _stored = "precision mean root"

    def __init__(self, precision: float | None, mean: Any, covariance: Any, d: int) -> None:
        self.precision = 1.0 if precision is None and covariance is not None else precision
        self.mean = finite_array(0 if mean is None else mean, "`prior_mean`", (), (d,)) * np.ones(d)
        given = covariance_array(1 if covariance is None else covariance, "`prior_cov`", d)
        self.root = np.linalg.cholesky(given) if given.ndim == 2 else np.sqrt(given)

    def whiten(self, X: Array) -> Array:
        """X C: the features whose coefficients have the prior N(0, I / precision)."""
        return X @ self.root if self.root.ndim == 2 else X * self.root

    def coefficients(self, whitened: Array) -> Array:
        return self.mean + (self.root @ whitened if self.root.ndim == 2 else self.root * whitened)
