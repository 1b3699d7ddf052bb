"""`BayesianRidge`."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.storage import Stored
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, refuse_masked_or_nat
from bootmix._validation.limits import require_memory
from bootmix.inference._evidence import Evidence
from bootmix.linear_model._fitting.data import is_wide, new_rows, regression_data, weighted_rows
from bootmix.linear_model._fitting.evidence import (
    MarginalLikelihood,
    regression_evidence,
    require_precisions,
)
from bootmix.linear_model._fitting.scaling import storage_type
from bootmix.linear_model._fitting.scatter import Scatter, reduce_rows
from bootmix.linear_model._output.prediction import RegressorScore, linear_predictor, unit_rows

# Other settings go to scikit-learn, which runs them or says what is wrong with them.
SUPPORTED = {
    "max_iter": check.integer(1),
    "tol": check.POSITIVE,
    "verbose": check.VERBOSITY,
    **dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], check.NON_NEGATIVE),
    **dict.fromkeys(["alpha_init", "lambda_init"], check.optional(check.POSITIVE)),
    **dict.fromkeys(["compute_score", "fit_intercept", "copy_X"], check.BOOLEAN),
}
DEFAULT_RATE = 1e-6  # of `alpha_2` and `lambda_2`
# The defaults suit these squared slopes, and a variance of y above this one.
SMALL_SLOPES, LARGE_SLOPES, SMALL_VARIANCE = 1e-5, 1e3, 1e-3

Precisions = tuple[float, float]  # of the weights, then of the noise


@dataclass(frozen=True)
class RidgeIteration:
    """scikit-learn's iteration. The settings have the names that `BayesianRidge` gives them."""

    evidence: MarginalLikelihood
    start: Precisions
    tol: float
    max_iter: int
    alpha_1: float
    alpha_2: float
    lambda_1: float
    lambda_2: float
    # Floors on the sums of squares, for when no hyperprior keeps them from zero.
    residual_floor: float
    weight_floor: float = 1e-100

    def run(self) -> tuple[list[Precisions], bool]:
        """The precisions at the start and after each step, and whether they converged."""
        evidence, path, previous = self.evidence, [self.start], None
        for _ in range(self.max_iter):
            at = path[-1]
            weights, gamma, squares = evidence.posterior(*at)
            coef = weights @ evidence.axes
            weight_squares = max(coef @ coef + 2 * self.lambda_2, self.weight_floor)
            noise_squares = squares + 2 * self.alpha_2 or self.residual_floor
            prior = max(gamma + 2 * self.lambda_1, 1e-100) / weight_squares
            noise = (evidence.n - gamma + 2 * self.alpha_1) / noise_squares
            path.append((prior, noise))
            if previous is not None and np.abs(coef - previous).sum() < self.tol:
                return path, True
            previous = coef
        return path, False

    def score(self, prior: float, noise: float) -> float:
        """The log evidence, plus the unnormalised log hyperpriors."""
        hyperpriors = self.lambda_1 * np.log(prior) - self.lambda_2 * prior
        hyperpriors += self.alpha_1 * np.log(noise) - self.alpha_2 * noise
        return self.evidence.log_evidence(prior, noise) + hyperpriors

    def rescaled(
        self, end: Precisions, scatter: Scatter, noise_start: float | None
    ) -> "RidgeIteration | None":
        """The iteration with its defaults in the units of the data, if this one ends wrongly."""
        evidence, total = self.evidence, scatter.total_squares()[0]
        columns, variance = scatter.column_squares(), total / scatter.count
        columns = columns[np.sqrt(columns / scatter.count) > 1e-13 * np.abs(scatter.x_mean)]
        if not (columns.size and variance > self.residual_floor / scatter.count):
            return None
        # The squared slopes at which a typical column, or the smallest, would explain all of y.
        typical, steepest = total / (columns.sum() / columns.size), total / columns.min()
        small_noise, small_slopes = variance < SMALL_VARIANCE, typical < SMALL_SLOPES
        if not (small_noise or small_slopes or steepest > LARGE_SLOPES):
            return None
        require_precisions(1 / typical)
        noise_rate = small_noise and self.alpha_2 == DEFAULT_RATE
        prior_rate = self.lambda_2 == DEFAULT_RATE
        scaled = replace(
            self,
            start=(1 / typical, noise_start or 1 / variance),
            tol=self.tol * np.sqrt(typical),
            alpha_2=self.alpha_2 * (variance if noise_rate else 1),
            lambda_2=self.lambda_2 * (typical if prior_rate else 1),
            weight_floor=max(1e-100 * typical, 1e-307),
        )
        # The ends are compared by the evidence, and by the hyperpriors that both runs share.
        alpha_2, lambda_2 = self.alpha_2 * (not noise_rate), self.lambda_2 * (not prior_rate)
        shared = replace(self, alpha_2=alpha_2, lambda_2=lambda_2)
        best = scaled.run()[0][-1]
        if steepest > 1e3 * typical and evidence.n > len(evidence.singular) + 1:
            # Columns in very different units give the evidence several maxima.
            other = replace(scaled, start=(1 / steepest, scaled.start[1]))
            if shared.score(*(other_end := other.run()[0][-1])) > shared.score(*best) + 2:
                scaled, best = other, other_end
        gain = shared.score(*best) - shared.score(*end)
        fit, plain_fit = (evidence.singular * evidence.weights(*at) for at in (best, end))
        moved = np.linalg.norm(fit - plain_fit) > 0.02 * np.linalg.norm(fit)
        weights = np.square(evidence.weights(*best)).sum()
        wrong = (
            not np.isfinite(gain)
            or (moved and gain > 0.05)
            or (noise_rate and evidence.residual_squares(*best) < 20 * DEFAULT_RATE)
            or (prior_rate and small_slopes and weights < 2 * DEFAULT_RATE and gain > 2)
        )
        return scaled if wrong and not min(best) < 0 else None


class BayesianRidge(Stored, RegressorScore, linear_model.BayesianRidge):  # type: ignore[misc]
    """Ridge with estimated precisions. A drop-in for `sklearn.linear_model.BayesianRidge`.

    It makes scikit-learn's iterations, but reduces the data once, so that no iteration reads the
    rows. As in scikit-learn, "alpha" refers to the precision of the noise and "lambda" to that of
    the coefficients. Each precision has a gamma hyperprior.

    scikit-learn's start, `tol` and default hyperpriors suppose slopes and noise of about 1. Where
    the data's units are so far from that as to spoil the answer, the iterations are made again with
    those three measured in the units of the data.

    Parameters
    ----------
    max_iter : int, default 300
        The most iterations.
    tol : float, default 1e-3
        The fit stops when the absolute changes of the coefficients add up to less than this.
    alpha_1 : float, default 1e-6
        The shape of the hyperprior on the precision of the noise.
    alpha_2 : float, default 1e-6
        The rate of that hyperprior.
    lambda_1 : float, default 1e-6
        The shape of the hyperprior on the precision of the coefficients.
    lambda_2 : float, default 1e-6
        The rate of that hyperprior.
    alpha_init : float, optional
        The starting precision of the noise. The default is 1 over the variance of y.
    lambda_init : float, optional
        The starting precision of the coefficients. The default is 1.
    compute_score : bool, default False
        Whether to record `scores_`.
    fit_intercept : bool, default True
        Whether to fit an intercept, which is never penalised.
    copy_X : bool, default True
        Whether scikit-learn's solvers must leave X unchanged. A compiled fit never changes X.
    verbose : bool, default False
        Whether to print the number of iterations when the fit converges.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior mean of the coefficients.
    intercept_ : float
        The intercept, which is 0 without `fit_intercept`.
    sigma_ : ndarray of shape (n_features, n_features)
        The posterior covariance of the coefficients.
    alpha_ : float
        The precision of the noise.
    lambda_ : float
        The precision of the prior on the coefficients.
    scores_ : ndarray of shape (n_iter + 1,)
        The log evidence plus the log hyperpriors, at the start and after each iteration. Without
        `compute_score` it is an empty list.
    n_iter_ : int
        The number of iterations.
    X_offset_ : ndarray of shape (n_features,)
        The means that were subtracted from the columns, or zeros without `fit_intercept`.
    X_scale_ : ndarray of shape (n_features,)
        All ones, since the columns are not scaled.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : {"compiled", "python"}
        It is "python" if the fit was left to scikit-learn.
    engine_reason_ : str or None
        The setting or the data for which the fit was left to scikit-learn.

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If a given `lambda_init` leads to a poor fit, or the weights leave nothing for the noise.

    Examples
    --------
    >>> from bootmix.linear_model import BayesianRidge
    >>> BayesianRidge().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).coef_.round(2)
    array([2.15])
    """

    _stored = "intercept_share log_marginal count"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Estimate the two precisions, and find the posterior of the coefficients.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,)
            The targets.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianRidge
        >>> BayesianRidge().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).coef_.round(2)
        array([2.15])
        """
        refuse_masked_or_nat(X, "X")
        refuse_masked_or_nat(y, "y")
        if not check.choose_engine(self, SUPPORTED):
            super().fit(X, y, sample_weight)
            self._log_marginal = np.nan
            return self
        X, y = regression_data(self, X, y)
        weights = check_weights(sample_weight, len(X))
        require_memory(24 * X.shape[1] ** 2, f"`sigma_` for {X.shape[1]} columns")
        # BLAS starts no threads for a few columns, and limiting it would be a tenth of the fit.
        with serial_blas() if X.shape[1] > 32 else nullcontext(), np.errstate(all="ignore"):
            scatter = reduce_rows(
                X, y, weights, bool(self.fit_intercept), 0, not is_wide(X, weights)
            )
            scatter.require_squares("X", X, weights)
            scatter.require_squares("y", y, weights)
            variance = scatter.total_squares()[0] / scatter.count
            if not scatter.intercept:
                weights, y = weighted_rows(weights, y.astype(np.float64, copy=False))
                variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
            iteration, path = self._iterate(scatter, float(variance), weights is not None)
            scores = [iteration.score(*at) for at in path if self.compute_score]
            self._set_posterior(scatter, iteration.evidence, path[-1], X.dtype)
            self._log_marginal = float(iteration.evidence.log_evidence(*path[-1]))
        self._count = float(scatter.count)
        self.n_iter_ = len(path) - 1
        self.scores_: Any = np.array(scores) if self.compute_score else []
        return self

    def predict(self, X: Any, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """Predict y, with a standard deviation if you ask for one.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Whether to return a standard deviation for each row too.
        include_noise : bool, default True
            If True, the standard deviation includes the noise and takes the intercept as known, as
            in scikit-learn. If False, it is that of the curve, with the intercept's uncertainty.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            The standard deviations, only with `return_std`.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianRidge
        >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [1, 3, 4, 8])
        >>> mean, std = model.predict([[4]], return_std=True)
        >>> print(mean.round(1), std.round(1))
        [9.4] [1.2]
        """
        mean = linear_predictor(self, X, super().predict)
        if not return_std:
            return mean
        centred = new_rows(self, X) - self.X_offset_
        share = 1 if include_noise else self._intercept_share
        level = np.sqrt(share / float(self.alpha_))
        with np.errstate(all="ignore"):
            variance = np.vecdot(centred @ self.sigma_, centred)
        if np.isfinite(variance).all():
            std = np.hypot(np.sqrt(np.maximum(variance, 0)), level)
        else:
            rows, unit = unit_rows(centred)
            slopes = np.sqrt(np.maximum(np.vecdot(rows @ self.sigma_, rows), 0))
            std = np.hypot(np.ldexp(slopes, unit[:, 0]), level)
        return mean, std.astype(storage_type(variance.dtype, std))

    @property
    def _evidence(self) -> Evidence:
        """At the fitted precisions, and with a flat intercept, as `BayesianLinearRegression`'s.

        `_log_marginal` is scikit-learn's, which takes the intercept as known.
        """
        share, noise = self._intercept_share, float(self.alpha_)
        count = getattr(self, "_count", 1 / share if share else None)
        found = self._log_marginal if hasattr(self, "_log_marginal") else self._recovered(count)
        with np.errstate(all="ignore"):
            found += np.log(2 * np.pi * share / noise) / 2 if share else 0
        return regression_evidence(found, share > 0, count)

    def _recovered(self, count: float | None) -> float:
        """`_log_marginal` for a pickle of 0.1.0, from its scores or else its fixed point."""
        noise, prior = float(self.alpha_), float(self.lambda_)
        if len(self.scores_):
            hyperpriors = self.lambda_1 * np.log(prior) - self.lambda_2 * prior
            hyperpriors += self.alpha_1 * np.log(noise) - self.alpha_2 * noise
            return float(self.scores_[-1] - hyperpriors)
        if count is None or self.n_iter_ >= self.max_iter:
            raise ValueError(
                "This BayesianRidge was stored by a release that did not keep its evidence. Fit it "
                "again."
            )
        coef, shrinkage = self.coef_.astype(float), prior * self.sigma_.astype(float)
        gamma = len(coef) - np.trace(shrinkage)
        misfit = count - gamma + 2 * (self.alpha_1 - self.alpha_2 * noise) + prior * coef @ coef
        volume = np.linalg.slogdet(shrinkage)[1] + count * np.log(noise / (2 * np.pi))
        return float(volume - misfit) / 2

    def _hat_diagonal(self, X: Any, weights: Array) -> Array:
        """How much each training row's y moves its own fitted value, at these precisions."""
        curve = self.predict(X, return_std=True, include_noise=False)[1] ** 2
        return weights * self.alpha_ * curve

    def _iterate(
        self, scatter: Scatter, y_variance: float, weighted: bool
    ) -> tuple[RidgeIteration, list[Precisions]]:
        evidence = MarginalLikelihood(scatter.root, scatter.rotated[:, 0], scatter, scatter.count)
        start = self.lambda_init or 1.0, self.alpha_init or 1 / (y_variance + np.finfo(float).eps)
        hyperpriors = self.alpha_1, self.alpha_2, self.lambda_1, self.lambda_2
        floor = scatter.count * scatter.variance_floor()[0]
        iteration = RidgeIteration(evidence, start, self.tol, self.max_iter, *hyperpriors, floor)
        path, converged = iteration.run()
        cut_short = not converged and self.max_iter < 300  # by the user's own choice
        better = None if cut_short else iteration.rescaled(path[-1], scatter, self.alpha_init)
        if better and self.lambda_init is None:
            iteration, (path, converged) = better, better.run()
        elif better:
            message = (
                f"From `lambda_init={self.lambda_init:.3g}`, the fit stops far from the evidence's "
                "maximum, because that start, `tol` or the hyperpriors do not suit the scale of "
                "the data. Leave `lambda_init` as None, or standardise X and y."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if min(path[-1]) < 0 or (weighted and scatter.count < 1.01):
            message = (
                "The fit leaves no degrees of freedom for the noise, so it cannot be trusted. "
                "Weights count as rows: scale `sample_weight` to a mean of 1."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        require_precisions(*map(abs, path[-1]))
        if converged and self.verbose:
            print("Convergence after ", len(path) - 2, " iterations")
        return iteration, path

    def _set_posterior(
        self, scatter: Scatter, evidence: MarginalLikelihood, end: Precisions, dtype: np.dtype[Any]
    ) -> None:
        prior, noise = end
        coef, sigma = evidence.weights(*end) @ evidence.axes, evidence.covariance(*end)
        intercept = scatter.y_mean[0] - scatter.x_mean @ coef
        dtype = storage_type(dtype, coef, intercept, sigma.diagonal(), prior, noise)
        self.coef_, self.sigma_ = coef.astype(dtype), sigma.astype(dtype, copy=False)
        self.intercept_ = dtype.type(intercept) if self.fit_intercept else 0.0
        self.alpha_, self.lambda_ = dtype.type(noise), dtype.type(prior)
        self.X_offset_, self.X_scale_ = scatter.x_mean.astype(dtype), np.ones(len(coef), dtype)
        self._intercept_share = float(scatter.intercept / scatter.count)  # of the noise variance
