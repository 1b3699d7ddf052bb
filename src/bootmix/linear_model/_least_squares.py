"""`LinearRegression` and `Ridge`."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import linear_model

from bootmix._core.arrays import Array
from bootmix._core.results import Summary
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, numeric_array, refuse_masked_or_nat
from bootmix.linear_model._fitting.data import new_rows, regression_data
from bootmix.linear_model._fitting.sandwich import Residuals
from bootmix.linear_model._fitting.scaling import divided, row_norms, storage_type
from bootmix.linear_model._fitting.solution import LeastSquaresFit, WideRidgeFit, least_squares
from bootmix.linear_model._output.prediction import RegressorScore, linear_predictor, row_deviations
from bootmix.linear_model._output.robust import RobustMixin, predictor_and_rounding
from bootmix.linear_model._output.summary import SummaryNotes

# Other settings go to scikit-learn, which runs them or says what is wrong with them.
SUPPORTED = {
    "fit_intercept": check.BOOLEAN,
    "copy_X": check.BOOLEAN,
    "positive": check.equal_to(False),
}


def _targets(y: Any, shape: tuple[int, ...]) -> Array:
    y = numeric_array(y, "y")
    if y.size != np.prod(shape) or y.shape[:1] != shape[:1] or not np.isfinite(y).all():
        raise ValueError(f"y must be finite and of shape {shape}; its shape is {y.shape}.")
    return y.reshape(shape)


class _LeastSquares(RobustMixin, RegressorScore):
    _solution: LeastSquaresFit | None

    def predict(self, X: Any, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """Predict y and, with `return_std`, give a standard deviation as well.

        That includes the noise, so it is the spread of a new observation. With
        ``include_noise=False`` it is the standard error of the fitted curve.
        """
        mean = linear_predictor(self, X, super().predict)  # type: ignore[misc]
        if not return_std:
            return mean
        std = self._std(np.hypot(self._curve_spread(new_rows(self, X)), float(include_noise)))
        std = np.ldexp(std, self._own_fit().units.y)
        return mean, std.reshape(mean.shape).astype(storage_type(mean.dtype, std))

    @property
    def coef_stderr_(self) -> Array:
        """Standard errors, for errors that are independent and of one variance."""
        solution = self._own_fit()
        errors = solution.units.of_coef(self._std(row_norms(solution.spread[0])))
        return errors.T.reshape(self.coef_.shape)

    @property
    def intercept_stderr_(self) -> Any:
        error = self._std(self._curve_spread(np.zeros((1, self.n_features_in_))))[0]
        error = np.ldexp(error, self._own_fit().units.y)
        return error if np.ndim(self.intercept_) else error[0]

    @property
    def log_likelihood_(self) -> float:
        """Gaussian, on the training data, at the likeliest noise variance."""
        solution = self._own_fit()
        return float(self._normal_log_likelihood(solution.residual_squares, solution.scatter.count))

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """A printable table of the coefficients, with t tests and intervals.

        Those are NaN under a penalty, and for a term that is not identified. The footer says why.
        """
        solution = self._own_fit()
        deviations = np.ldexp(np.sqrt(solution.noise_variance), solution.units.y)
        noise = ", ".join(f"{sd:.4g}" for sd in deviations)
        footer = (
            f"n = {solution.scatter.count:.10g}, residual sd {noise} on "
            f"{solution.residual_dof:.8g} degrees of freedom, "
            f"log-likelihood {self.log_likelihood_:.6g}"
        )
        return self._table(
            solution.residual_dof, self._outputs(), confidence_level, footer, self._notes()
        )

    def _notes(self) -> SummaryNotes:
        solution = self._own_fit()
        notes, rank, d = SummaryNotes(), solution.design_rank(), self.n_features_in_
        if solution.ridge:
            value = solution.ridge * np.square(solution.coef).sum(axis=0)
            size = np.max(value / solution.likeliest_variance)
            notes.penalty(d - solution.spread[1], size, "LinearRegression")
        notes.rank(rank, d, None if solution.ridge else solution.identified())
        return notes

    def _outputs(self) -> list[str]:
        return [f"y{j}" for j in range(self._own_fit().coef.shape[1])]

    def _penalty_remedy(self) -> str | None:
        return "LinearRegression" if np.any(getattr(self, "alpha", 0)) else None

    def _fitted_count(self) -> float:
        return self._own_fit().scatter.count

    def _at_optimum(self) -> bool:
        return True

    def _unclustered_dof(self, spare: float) -> float:
        return spare

    def _residuals(self, X: Any, y: Any, **extra: Any) -> Residuals:
        solution, X = self._own_fit(), new_rows(self, X)
        coef, level = (
            solution.units.of_coef(solution.coef),
            np.ldexp(solution.intercept, solution.units.y),
        )
        fitted, rounding = predictor_and_rounding(X, coef.T, level)
        return Residuals(X, _targets(y, fitted.shape) - fitted, np.ones(len(X)), rounding)

    def _curve_spread(self, X: Array) -> Array:
        """The standard error of the fit at each row, over the noise's standard deviation."""
        scatter = self._own_fit().scatter
        slopes = self._row_spreads(X, self._own_fit().spread[0])
        return np.hypot(slopes, scatter.intercept / np.sqrt(scatter.count))

    def _row_spreads(self, X: Array, root: Array) -> Array:
        unit, mean = self._own_fit().units.x, self._own_fit().scatter.x_mean
        return row_deviations(X, lambda rows: (divided(rows, unit) - mean) @ root)

    def _hat_diagonal(self, X: Any, weights: Array) -> Array | None:
        """How much each training row's y moves its own fitted value."""
        if (solution := self._solution) is None:
            return None
        level = weights * solution.scatter.intercept / solution.scatter.count
        if isinstance(solution, WideRidgeFit):
            # Rows of weight zero were left out, except by the release that made some pickles.
            axes, hat = solution.principal_axes()
            level[weights > 0 if len(axes) < len(weights) else slice(None)] += axes**2 @ hat
            return level
        spreads = self._row_spreads(new_rows(self, X), solution.inverse_root)
        return level + np.square(np.sqrt(weights) * spreads)

    def _std(self, spreads: Array) -> Array:
        """Standard deviations as (row, target), from multiples of the noise's."""
        noise = np.where(spreads[:, None] > 0, self._own_fit().noise_variance, 0)
        return spreads[:, None] * np.sqrt(noise)

    def _normal_log_likelihood(self, squares: Array, n: float) -> Array:
        variance, unit = self._own_fit().likeliest_variance, self._own_fit().units.y
        logs = np.log(2 * np.pi * variance) + unit * np.log(4)
        return -0.5 * np.sum(n * logs + squares / variance, axis=-1)

    def _log_likelihoods(self, X: Any, y: Any) -> Array:
        solution, X = self._own_fit(), new_rows(self, X)
        fitted = divided(X, solution.units.x) @ solution.coef + solution.intercept
        residuals = divided(_targets(y, fitted.shape), solution.units.y) - fitted
        return self._normal_log_likelihood(np.square(residuals), 1)

    def _n_parameters(self) -> float:
        solution = self._own_fit()
        return (solution.n_parameters + 1) * solution.coef.shape[1]  # with the noise variance

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, ridge: float, flatten_column: bool
    ) -> LeastSquaresFit:
        X, y = regression_data(self, X, y, multi_output=True)
        weights = check_weights(sample_weight, len(X))
        solution = least_squares(X, y, weights, bool(self.fit_intercept), ridge, single=True)
        coef = solution.units.of_coef(solution.coef).T
        intercept = np.ldexp(solution.intercept, solution.units.y)
        dtype = storage_type(X.dtype, coef, intercept)
        coef, intercept = coef.astype(dtype), intercept.astype(dtype)
        self.coef_ = coef[0] if y.ndim == 1 or (flatten_column and len(coef) == 1) else coef
        intercept = intercept[0] if y.ndim == 1 else intercept
        self.intercept_ = intercept if self.fit_intercept else 0.0
        self._solution = solution
        return solution


class LinearRegression(_LeastSquares, linear_model.LinearRegression):  # type: ignore[misc]
    """Least squares. A drop-in for `sklearn.linear_model.LinearRegression`.

    It adds `coef_stderr_`, `intercept_stderr_`, `log_likelihood_`, `bic`, `aic`, `summary`,
    `robust_summary` and ``predict(X, return_std=True)``, whose standard deviation includes the
    noise. A row of `sample_weight` 2 counts as two rows. Collinear columns get the coefficients of
    least norm.

    Attributes
    ----------
    engine_ : {"compiled", "python"}
        "python" if the fit was left to scikit-learn.
    engine_reason_ : str or None
        The setting or the data that caused that.

    Examples
    --------
    >>> from bootmix.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8])
    >>> print(model.coef_.round(2), model.coef_stderr_.round(2))
    [2.2] [0.42]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by least squares."""
        refuse_masked_or_nat(X, "X")
        refuse_masked_or_nat(y, "y")
        self.__dict__.pop("singular_", None)
        self._solution = None
        if not check.choose_engine(self, SUPPORTED | {"tol": check.equal_to(1e-6)}, issparse(X)):
            super().fit(X, y, sample_weight)
        else:
            self.rank_ = self._fit(X, y, sample_weight, 0, flatten_column=False).rank
        return self

    @cached_property
    def singular_(self) -> Array:
        """The singular values of the centred, weighted X."""
        solution = self._own_fit()
        values = np.linalg.svdvals(np.ldexp(solution.scatter.root, solution.units.x))
        return values.astype(storage_type(self.coef_.dtype, values[0]))


class Ridge(_LeastSquares, linear_model.Ridge):  # type: ignore[misc]
    """Least squares with an L2 penalty. A drop-in for `sklearn.linear_model.Ridge`.

    It has the additions of `LinearRegression`; the standard deviation from `predict` includes the
    noise. Standard errors give the sampling spread of the shrunken coefficients, not their bias,
    so `summary` gives no tests or intervals. The number of parameters is the trace of the hat
    matrix.

    Attributes
    ----------
    engine_ : {"compiled", "python"}
        "python" if the fit was left to scikit-learn.
    engine_reason_ : str or None
        The setting or the data that caused that.

    Examples
    --------
    >>> from bootmix.linear_model import Ridge
    >>> Ridge(alpha=5).fit([[0], [1], [2], [3]], [1, 3, 4, 8]).coef_.round(2)
    array([1.1])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by penalised least squares."""
        refuse_masked_or_nat(X, "X")
        refuse_masked_or_nat(y, "y")
        self._solution = None
        compiled = SUPPORTED | {
            "alpha": check.NON_NEGATIVE,
            "solver": check.one_of("auto", "cholesky", "svd"),
            "tol": check.NON_NEGATIVE,
            "max_iter": check.optional(check.integer(1)),
            "random_state": check.SEED,
        }
        if not check.choose_engine(self, compiled, issparse(X)):
            super().fit(X, y, sample_weight)
        else:
            self._fit(X, y, sample_weight, float(self.alpha), flatten_column=True)
            self.n_iter_, self.solver_ = None, self.solver.replace("auto", "cholesky")
        return self
