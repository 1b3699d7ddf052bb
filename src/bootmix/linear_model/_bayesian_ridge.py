"""`BayesianRidge`."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from bootmix._runtime import validation as check
from bootmix._runtime.arrays import Array, require_memory
from bootmix._runtime.blas import serial_blas
from bootmix.linear_model._data import new_rows, regression_data
from bootmix.linear_model._evidence import Spectrum
from bootmix.linear_model._scatter import Scatter, reduce_rows

# Other settings go to scikit-learn, which runs them or says what is wrong with them.
COMPILED = {
    "max_iter": check.integer(1),
    "tol": check.POSITIVE,
    "verbose": check.VERBOSITY,
    **dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], check.NON_NEGATIVE),
    **dict.fromkeys(["alpha_init", "lambda_init"], check.optional(check.POSITIVE)),
    **dict.fromkeys(["compute_score", "fit_intercept", "copy_X"], check.BOOLEAN),
}


class BayesianRidge(linear_model.BayesianRidge):  # type: ignore[misc]
    """Ridge with estimated precisions. A drop-in for `sklearn.linear_model.BayesianRidge`.

    It makes the same iterations, but none of them touches the data. The standard deviation from
    ``predict(X, return_std=True)`` includes the noise. As in scikit-learn, `alpha_` is the
    precision of the noise and `lambda_` that of the weights.

    Examples
    --------
    >>> from bootmix.linear_model import BayesianRidge
    >>> BayesianRidge().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).coef_.round(2)
    array([2.15])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the precisions and the posterior."""
        if not check.all_hold(self, COMPILED):
            super().fit(X, y, sample_weight)
            return self
        X, y = regression_data(self, X, y)
        weights = check.check_weights(sample_weight, len(X))
        require_memory(24 * X.shape[1] ** 2, f"`sigma_` for {X.shape[1]} columns")
        with serial_blas():
            scatter = reduce_rows(X, y, weights, bool(self.fit_intercept))
            variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
            self._iterate(scatter, float(variance), X.dtype)
        return self

    def predict(self, X: Any, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """Predict y and, with `return_std`, a standard deviation.

        As in scikit-learn, that includes the noise and takes the intercept as known. With
        ``include_noise=False`` it is that of the curve, with the intercept's uncertainty.
        """
        mean = super().predict(X)
        if not return_std:
            return mean
        centred = new_rows(self, X) - self.X_offset_
        share = 1 if include_noise else self._intercept_share
        variance = np.vecdot(centred @ self.sigma_, centred) + share / self.alpha_
        return mean, np.sqrt(np.maximum(variance, 0))

    def _hat_diagonal(self, X: Any, weights: Array) -> Array:
        """How much each training row's y moves its own fitted value, at these precisions."""
        curve = self.predict(X, return_std=True, include_noise=False)[1] ** 2
        return weights * self.alpha_ * curve

    def _iterate(self, scatter: Scatter, y_variance: float, dtype: np.dtype[Any]) -> None:
        spectrum = Spectrum(scatter.root, scatter.rotated[:, 0], scatter.leftover[0], scatter.count)
        noise = self.alpha_init or 1 / (y_variance + np.finfo(float).eps)
        prior = self.lambda_init or 1.0
        floor, tiny = scatter.count * scatter.variance_floor()[0], 1e-100  # for no hyperprior
        path, previous = [(prior, noise)], None
        for iteration in range(self.max_iter):
            coef = spectrum.weights(prior, noise) @ spectrum.axes
            gamma, squares = spectrum.gamma(prior, noise), spectrum.residual_squares(prior, noise)
            prior = max(gamma + 2 * self.lambda_1, tiny) / max(
                coef @ coef + 2 * self.lambda_2, tiny
            )
            noise = (scatter.count - gamma + 2 * self.alpha_1) / (
                squares + 2 * self.alpha_2 or floor
            )
            path.append((prior, noise))
            if previous is not None and np.abs(coef - previous).sum() < self.tol:
                if self.verbose:
                    print("Convergence after ", iteration, " iterations")
                break
            previous = coef

        coef = spectrum.weights(prior, noise) @ spectrum.axes
        axes = spectrum.axes
        sigma = axes.T / (prior + noise * spectrum.eigenvalues) @ axes
        if len(axes) < len(coef):
            sigma += (np.eye(len(coef)) - axes.T @ axes) / prior
        self.coef_, self.sigma_ = coef.astype(dtype), sigma.astype(dtype)
        intercept = dtype.type(scatter.y_mean[0] - scatter.x_mean @ coef)
        self.intercept_ = intercept if self.fit_intercept else 0.0
        self.alpha_, self.lambda_, self.n_iter_ = (
            dtype.type(noise),
            dtype.type(prior),
            iteration + 1,
        )
        self.X_offset_, self.X_scale_ = scatter.x_mean.astype(dtype), np.ones(len(coef), dtype)
        self._intercept_share = float(scatter.intercept / scatter.count)  # of the noise variance
        self.scores_: Any = (
            np.array([self._score(spectrum, *at) for at in path]) if self.compute_score else []
        )

    def _score(self, spectrum: Spectrum, prior: float, noise: float) -> float:
        """The log evidence, plus the unnormalised log hyperpriors."""
        hyperpriors = self.lambda_1 * np.log(prior) - self.lambda_2 * prior
        hyperpriors += self.alpha_1 * np.log(noise) - self.alpha_2 * noise
        return spectrum.log_evidence(prior, noise) + hyperpriors
