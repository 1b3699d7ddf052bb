"""`LinearRegression` and `Ridge`."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import linear_model

from bootmix._core.arrays import Array
from bootmix._core.results import Summary
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, refuse_masked_or_nat
from bootmix.linear_model._fitting.data import check_signs, check_targets, new_rows, regression_data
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


class _LeastSquares(RobustMixin, RegressorScore):
    _solution: LeastSquaresFit | None

    def predict(self, X: Any, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """Predict y, with a standard deviation if you ask for one.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Whether to return a standard deviation for each row too.
        include_noise : bool, default True
            If True, the standard deviation is that of a new observation. If False, it is that of
            the fitted curve alone.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions.
        std : ndarray
            The standard deviations, in the same shape, only with `return_std`.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> mean, std = LinearRegression().fit(X, y).predict([[4]], return_std=True)
        >>> print(mean.round(2), std.round(2))
        [9.5] [1.5]
        """
        mean = linear_predictor(self, X, super().predict)  # type: ignore[misc]
        if not return_std:
            return mean
        std = self._std(np.hypot(self._curve_spread(new_rows(self, X)), float(include_noise)))
        std = np.ldexp(std, self._own_fit().units.y)
        return mean, std.reshape(mean.shape).astype(storage_type(mean.dtype, std))

    @property
    def coef_stderr_(self) -> Array:
        """The standard errors of `coef_`, if the noise is independent and has one variance.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> LinearRegression().fit(X, y).coef_stderr_.round(2)
        array([0.42])
        """
        solution = self._own_fit()
        errors = solution.units.of_coef(self._std(row_norms(solution.spread[0])))
        return errors.T.reshape(self.coef_.shape)

    @property
    def intercept_stderr_(self) -> Any:
        """The standard error of `intercept_`, if the noise is independent and has one variance.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> print(LinearRegression().fit(X, y).intercept_stderr_.round(2))
        0.79
        """
        error = self._std(self._curve_spread(np.zeros((1, self.n_features_in_))))[0]
        error = np.ldexp(error, self._own_fit().units.y)
        return error if np.ndim(self.intercept_) else error[0]

    @property
    def log_likelihood_(self) -> float:
        """The Gaussian log-likelihood of the training data, at the likeliest noise variance.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> round(LinearRegression().fit(X, y).log_likelihood_, 2)
        -4.08
        """
        solution = self._own_fit()
        return float(self._normal_log_likelihood(solution.residual_squares, solution.scatter.count))

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """Tabulate the coefficients, with t tests and intervals.

        Tests and intervals are NaN under a penalty, and for a term that is not identified. The
        footer says why.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The confidence level of the intervals.

        Returns
        -------
        bootmix.Summary
            A table that prints, and has `terms`, `columns` and `to_frame`.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> LinearRegression().fit(X, y).summary().columns["p"].round(2)
        array([0.47, 0.04])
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
        return Residuals(X, check_targets(y, fitted.shape) - fitted, np.ones(len(X)), rounding)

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
        residuals = divided(check_targets(y, fitted.shape), solution.units.y) - fitted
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
    """Least squares with standard errors. A drop-in for `sklearn.linear_model.LinearRegression`.

    It adds standard errors, `log_likelihood_`, `bic`, `aic`, `summary`, `robust_summary` and
    ``predict(X, return_std=True)``. A fit that is left to scikit-learn, as one to a sparse X is,
    has none of these. Collinear columns get the coefficients of least norm.

    Parameters
    ----------
    fit_intercept : bool, default True
        Whether to fit an intercept.
    copy_X : bool, default True
        Whether scikit-learn's solvers must leave X unchanged. A compiled fit never changes X.
    tol : float, default 1e-6
        The tolerance of scikit-learn's solvers. Any other value leaves the fit to scikit-learn.
    n_jobs : int, optional
        The number of jobs for scikit-learn's solvers. A compiled fit ignores it.
    positive : bool, default False
        Whether to keep the coefficients non-negative. True leaves the fit to scikit-learn.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept, which is 0 without `fit_intercept`.
    coef_stderr_ : ndarray
        The standard errors of `coef_`, in its shape.
    intercept_stderr_ : float or ndarray
        The standard error of `intercept_`, in its shape.
    log_likelihood_ : float
        The log-likelihood of the training data.
    rank_ : int
        The rank of the centred, weighted X.
    singular_ : ndarray
        Its singular values.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : {"compiled", "python"}
        It is "python" if the fit was left to scikit-learn.
    engine_reason_ : str or None
        The setting or the data for which the fit was left to scikit-learn.

    Examples
    --------
    >>> from bootmix.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8])
    >>> print(model.coef_.round(2), model.coef_stderr_.round(2))
    [2.2] [0.42]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by least squares.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> LinearRegression().fit(X, y).coef_.round(2)
        array([2.2])
        """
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
        """The singular values of the centred, weighted X.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> LinearRegression().fit(X, y).singular_.round(2)
        array([2.24])
        """
        solution = self._own_fit()
        values = np.linalg.svdvals(np.ldexp(solution.scatter.root, solution.units.x))
        return values.astype(storage_type(self.coef_.dtype, values[0]))


class Ridge(_LeastSquares, linear_model.Ridge):  # type: ignore[misc]
    """Least squares with an L2 penalty. A drop-in for `sklearn.linear_model.Ridge`.

    It has the additions of `LinearRegression`. Standard errors give the sampling spread of the
    shrunken coefficients and leave out their bias, so `summary` gives no tests or intervals. `aic`
    and `bic` count the coefficients by the trace of the hat matrix.

    Parameters
    ----------
    alpha : float or array_like of shape (n_targets,), default 1.0
        The penalty adds ``alpha * sum(coef ** 2)`` to the sum of squared errors. An array, with a
        value for each target, leaves the fit to scikit-learn.
    fit_intercept : bool, default True
        Whether to fit an intercept, which is never penalised.
    copy_X : bool, default True
        Whether scikit-learn's solvers must leave X unchanged. A compiled fit never changes X.
    max_iter : int, optional
        The most iterations of scikit-learn's iterative solvers. A compiled fit ignores it.
    tol : float, default 1e-4
        The tolerance of those solvers. A compiled fit ignores it.
    solver : str, default "auto"
        The solvers "auto", "cholesky" and "svd" all give the compiled fit. "lsqr", "sparse_cg",
        "sag", "saga" and "lbfgs" are left to scikit-learn, as is a sparse X.
    positive : bool, default False
        Whether to keep the coefficients non-negative. True leaves the fit to scikit-learn.
    random_state : int or RandomState, optional
        The seed of the solvers "sag" and "saga".

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept, which is 0 without `fit_intercept`.
    coef_stderr_ : ndarray
        The standard errors of `coef_`, in its shape.
    intercept_stderr_ : float or ndarray
        The standard error of `intercept_`, in its shape.
    log_likelihood_ : float
        The log-likelihood of the training data.
    n_iter_ : ndarray of shape (n_targets,) or None
        The iterations of a solver that counts them. It is None for a compiled fit.
    solver_ : str
        The name of the solver. A compiled fit reports "auto" as "cholesky".
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : {"compiled", "python"}
        It is "python" if the fit was left to scikit-learn.
    engine_reason_ : str or None
        The setting or the data for which the fit was left to scikit-learn.

    Examples
    --------
    >>> from bootmix.linear_model import Ridge
    >>> Ridge(alpha=5).fit([[0], [1], [2], [3]], [1, 3, 4, 8]).coef_.round(2)
    array([1.1])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by penalised least squares.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.linear_model import Ridge
        >>> Ridge().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).coef_.round(2)
        array([1.83])
        """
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
            by_rows = self.solver in ("sag", "saga") and not (issparse(X) and self.fit_intercept)
            check_signs(sample_weight, takes_negative=by_rows)  # other solvers take square roots
            super().fit(X, y, sample_weight)
        else:
            self._fit(X, y, sample_weight, float(self.alpha), flatten_column=True)
            self.n_iter_, self.solver_ = None, self.solver.replace("auto", "cholesky")
        return self
