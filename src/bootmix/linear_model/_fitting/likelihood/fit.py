"""What a logistic or Poisson model keeps for its standard errors and its summary."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.storage import StoredPart
from bootmix.linear_model._fitting import scaling


@dataclass(frozen=True)
class LogisticFit(StoredPart, kind="logistic fit"):
    """What the standard errors and the summary need. The defaults serve 0.1.0's pickles."""

    _stored = "errors log_likelihood n_parameters count rank identified divergent converged root"

    errors: Array  # (row of coef_, feature then intercept)
    log_likelihood: float
    n_parameters: float
    count: float
    rank: int
    identified: Array | None = None  # each feature, then the intercept
    divergent: Array | None = None  # under separation, which of `errors` mean nothing
    converged: bool = True
    root: Array | None = None  # for counts, R with covariance R R'; a row for each of `errors`


class PendingFit:
    """A `LogisticFit` whose Hessian is inverted only if it is asked for, or stored."""

    def __init__(self, make: Callable[[], LogisticFit]) -> None:
        self._fit: LogisticFit | Callable[[], LogisticFit] = make

    def result(self) -> LogisticFit:
        if callable(fit := self._fit):
            with serial_blas():
                self._fit = fit = fit()
        return fit

    def __reduce__(self) -> tuple[Any, ...]:
        return self.result().__reduce__()


@dataclass(frozen=True)
class Coordinates:
    """Takes a solver's free coefficients to the user's, as (row of coef_, feature then intercept).

    The solver saw (X - mean) @ axes, measured from `origin`, and logits against the first class.
    """

    origin: Array
    free: Array
    axes: Array | None = None
    mean: Array | None = None

    def tables(self, vectors: Array) -> Array:
        tables: Array = np.zeros((len(vectors), len(self.free)))
        tables[:, self.free] = vectors
        p = len(self.origin) + 1
        tables = tables.reshape(len(vectors), len(self.free) // p, p)
        tables[..., -1] -= tables[..., :-1] @ self.origin
        if self.axes is not None and self.mean is not None:
            coef = tables[..., :-1] @ self.axes.T
            tables = np.dstack([coef, tables[..., -1] - coef @ self.mean])
        return contrasts(tables.shape[1]) @ tables if tables.shape[1] > 1 else tables

    def errors(self, root: Array) -> Array:
        """The standard errors for the covariance root root'."""
        tables = self.tables(root.T)
        rows, columns = tables.shape[1:]
        return scaling.row_norms(tables.reshape(-1, rows * columns).T).reshape(rows, columns)


def contrasts(m: int) -> Array:
    """The matrix that takes m logits against the first class to the rows of coef_."""
    return np.ones((1, 1)) if m == 1 else np.eye(m + 1, m, -1) - 1 / (m + 1)


def penalty_matrix(on_columns: Array, free: Array) -> Array:
    """The penalty on all the free coefficients, from that on one row of coef_."""
    to_rows = contrasts(len(free) // (len(on_columns) + 1))
    return np.kron(to_rows.T @ to_rows, np.pad(on_columns, (0, 1)))[np.ix_(free, free)]
