"""`LinearBMA`."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from bootmix._core.blas import serial_blas
from bootmix._core.estimators import feature_names
from bootmix._core.results import Summary
from bootmix._core.seeds import draw_seed
from bootmix._core.storage import Stored
from bootmix._validation import settings as check
from bootmix._validation.limits import require_memory
from bootmix.ensemble._members.engines import ReportsEngine
from bootmix.ensemble._subsets import search
from bootmix.ensemble._subsets.standardised import StandardisedData
from bootmix.linear_model._fitting.data import new_rows, regression_data
from bootmix.linear_model._output.prediction import unit_rows

SETTINGS = {
    "criterion": check.one_of("bic", "g-prior"),
    "model_prior": check.one_of("uniform", "beta-binomial"),
    "g": check.optional(check.POSITIVE),
    "method": check.one_of("auto", "enumerate", "gibbs"),
    "n_draws": check.integer(10),
    "n_chains": check.integer(2),
    "n_top": check.integer(1),
    "random_state": check.SEED,
}
ENUMERATED, MOST_ENUMERATED = 25, 36


class LinearBMA(Stored, ReportsEngine, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Bayesian model averaging of linear regressions on every subset of the columns.

    Every model has an intercept. Those with collinear columns, or with no degree of freedom left
    for the noise, have probability zero. Columns are collinear only if that holds to within their
    rounding error, whatever their order.

    Parameters
    ----------
    criterion : {"bic", "g-prior"}, default "bic"
        Whether to weigh least-squares fits by exp(-BIC / 2), or to use the exact posterior under
        Zellner's g-prior.
    model_prior : {"uniform", "beta-binomial"}, default "uniform"
        Whether every subset is equally likely beforehand, or every size of subset is.
    g : float, optional
        The scale of the g-prior. The default is the number of rows. BIC ignores it.
    method : {"auto", "enumerate", "gibbs"}, default "auto"
        Whether to enumerate the subsets or to sample them. "auto" enumerates up to 25 columns, and
        samples beyond that. "enumerate" takes up to 36.
    n_draws : int, default 10000
        The sweeps that each chain of the sampler keeps, after a tenth as many for warm-up.
    n_chains : int, default 4
        The number of the sampler's chains.
    n_top : int, default 10
        How many of the likeliest models to report.
    random_state : int or RandomState, optional
        The seed of the sampler.

    Attributes
    ----------
    inclusion_probabilities_ : ndarray of shape (n_features,)
        The posterior probability that each column is in the model.
    coef_ : ndarray of shape (n_features,)
        The posterior mean of the coefficients over all models. An absent column's coefficient is 0.
    coef_sd_ : ndarray of shape (n_features,)
        Their posterior standard deviations.
    coef_cov_ : ndarray of shape (n_features, n_features)
        Their posterior covariance.
    intercept_ : float
        The posterior mean of the intercept.
    top_models_ : ndarray of bool, of shape (n_top, n_features)
        The columns of the likeliest models, with the likeliest first.
    top_probabilities_ : ndarray of shape (n_top,)
        The posterior probabilities of those models.
    noise_variance_ : float
        The variance of the noise, averaged over the models.
    method_ : {"enumerate", "gibbs"}
        The method that was used.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : str
        Always "compiled".
    engine_reason_ : None
        Always None, since every setting is compiled.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.ensemble import LinearBMA
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> model = LinearBMA().fit(X[:, :3], X[:, 0] + X[:, 3])
    >>> print(model.inclusion_probabilities_.round(), model.top_models_[0])
    [1. 0. 0.] [ True False False]
    """

    _stored = "standardised x_mean n_rows"

    def __init__(
        self,
        criterion: str = "bic",
        model_prior: str = "uniform",
        *,
        g: float | None = None,
        method: str = "auto",
        n_draws: int = 10_000,
        n_chains: int = 4,
        n_top: int = 10,
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.model_prior = model_prior
        self.g = g
        self.method = method
        self.n_draws = n_draws
        self.n_chains = n_chains
        self.n_top = n_top
        self.random_state = random_state

    @serial_blas()
    def fit(self, X: Any, y: Any) -> Self:
        """Find the posterior over the subsets of the columns, and average their fits.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training rows, of which there must be at least 4.
        y : array_like of shape (n_samples,)
            The targets.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.ensemble import LinearBMA
        >>> X = np.random.default_rng(0).normal(size=(200, 4))
        >>> model = LinearBMA().fit(X[:, :3], X[:, 0] + X[:, 3])
        >>> model.method_
        'enumerate'
        """
        check.check_settings(self, SETTINGS)
        X, y = regression_data(self, X, y, ensure_min_samples=4)
        n, p = X.shape
        if self.method == "enumerate" and p > MOST_ENUMERATED:
            raise ValueError(f"2**{p} subsets are too many to enumerate. Use method='gibbs'.")
        require_memory(72 * p * p, f"X with {p} columns")
        data = StandardisedData(X, y)
        if self.criterion == "bic":
            self._check_for_bic(data, n)
        if data.rounding_decides:
            warnings.warn(
                "Some columns of X are collinear almost to within their rounding error, which "
                "therefore affects the odds between models. Centre a variable before taking its "
                "powers or products, keep it in float64, or remove the redundant columns.",
                RuntimeWarning,
                stacklevel=3,
            )
        g = None if self.criterion == "bic" else self.g or n
        space = search.ModelSpace(data, g, self.model_prior == "beta-binomial")
        posterior = self._search(space)

        self._set_moments(data, space.shrink, posterior)
        self.intercept_ = float(data.y_mean - data.x_mean @ self.coef_)
        self.inclusion_probabilities_ = np.minimum(posterior.inclusion, 1)
        self.top_models_ = posterior.top_subsets
        self.top_probabilities_ = posterior.top_probabilities
        self._x_mean, self._n_rows = data.x_mean, n
        return self

    @property
    def engine_reason_(self) -> None:
        """Always None, since every setting is compiled.

        Examples
        --------
        >>> from bootmix.ensemble import LinearBMA
        >>> print(LinearBMA().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).engine_reason_)
        None
        """
        check_is_fitted(self)

    def _set_moments(
        self, data: StandardisedData, shrink: float, posterior: search.SubsetPosterior
    ) -> None:
        mean, second = -posterior.moments[1:, 0], posterior.moments[1:, 1:]
        cov = second + np.tril(second, -1).T - np.outer(mean, mean)
        basis = data.factor.to_coefficients[1:, 1:] if data.factor else None
        # `predict` needs the covariance in these units, where it keeps its digits and its range.
        noise = posterior.variance * shrink * (data.y_length > 0)
        self._standardised = shrink * data.scales, basis, cov, noise, data.y_length
        if basis is not None:
            mean, cov = basis @ mean, basis @ cov @ basis.T
        with np.errstate(all="ignore"):
            units = shrink * data.y_length * data.scales
            self.coef_, self.coef_cov_ = units * mean, np.outer(units, units) * cov
            self.coef_sd_ = units * np.sqrt(np.maximum(cov.diagonal(), 0))
            self.noise_variance_ = float(noise * data.y_length * data.y_length)
        sizes = np.r_[units[data.scales > 0], data.y_length] if data.y_length else np.ones(1)
        if not 1e-300 < sizes.min() <= sizes.max() < 1e300:
            raise ValueError(
                "X and y differ so much in scale that the coefficients underflow or overflow. "
                "Rescale them."
            )
        if not 1e-150 < sizes.min() <= sizes.max() < 1e150:
            warnings.warn(
                "At this scale of X and y, `coef_cov_` or `noise_variance_` can underflow or "
                "overflow. The other results hold. Rescale the data if you need those two.",
                RuntimeWarning,
                stacklevel=4,
            )

    def predict(self, X: Any, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """Predict y by the average over all the models.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Whether to return a standard deviation too. It includes the spread between the models.
        include_noise : bool, default True
            If True, the standard deviation is that of a new observation. If False, it is that of
            the fitted curve alone.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            The standard deviations, only with `return_std`.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.ensemble import LinearBMA
        >>> X = np.random.default_rng(0).normal(size=(200, 4))
        >>> model = LinearBMA().fit(X[:, :3], X[:, 0] + X[:, 3])
        >>> mean, std = model.predict([[2, 0, 0]], return_std=True)
        >>> print(mean.round(), std.round())
        [2.] [1.]
        """
        X = new_rows(self, X)
        mean = X @ self.coef_ + self.intercept_
        if not return_std:
            return mean
        in_own_units = 1.0, None, self.coef_cov_, self.noise_variance_, 1.0  # as 0.1.0 pickled it
        scales, basis, cov, noise, y_length = getattr(self, "_standardised", in_own_units)
        rows, unit = unit_rows((X - self._x_mean) * scales)  # so that their squares stay in range
        rows = rows if basis is None else rows @ basis
        variance = np.maximum(np.vecdot(rows @ cov, rows), 0)
        of_slopes = np.ldexp(y_length * np.sqrt(variance), unit[:, 0])
        of_rest = y_length * np.sqrt(noise * (include_noise + 1 / self._n_rows))
        return mean, np.hypot(of_slopes, of_rest)

    def summary(self) -> Summary:
        """Tabulate each column's inclusion probability and coefficient.

        The table also shows which columns are in each of the three likeliest models.

        Returns
        -------
        bootmix.Summary
            A table that prints, and has `terms`, `columns` and `to_frame`.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.ensemble import LinearBMA
        >>> X = np.random.default_rng(0).normal(size=(200, 4))
        >>> model = LinearBMA().fit(X[:, :3], X[:, 0] + X[:, 3])
        >>> list(model.summary().columns)
        ['inclusion', 'mean', 'sd', 'model 1', 'model 2', 'model 3']
        """
        check_is_fitted(self)
        columns = {"inclusion": self.inclusion_probabilities_}
        columns |= {"mean": self.coef_, "sd": self.coef_sd_}
        columns |= {f"model {i + 1}": 1 * model for i, model in enumerate(self.top_models_[:3])}
        chances = ", ".join(f"{chance:.3g}" for chance in self.top_probabilities_[:3])
        footer = f"n = {self._n_rows}, intercept {self.intercept_:.4g}, "
        footer += f"model probabilities {chances}"
        return Summary("LinearBMA", feature_names(self, len(self.coef_)), columns, footer)

    def _check_for_bic(self, data: StandardisedData, n: int) -> None:
        if data.rank >= n - 1:
            raise ValueError(
                f"With {n} rows, {len(data.scales)} columns can fit y exactly, and BIC "
                "then favours the largest models. Use criterion='g-prior'."
            )
        if data.y_length and data.unexplained < 1e-13 * n:
            warnings.warn(
                "The columns fit y almost exactly, so rounding error affects the odds between "
                "models that do. Use criterion='g-prior'.",
                RuntimeWarning,
                stacklevel=4,
            )

    def _search(self, space: search.ModelSpace) -> search.SubsetPosterior:
        sampled = self.method == "gibbs" or (self.method == "auto" and space.p > ENUMERATED)
        self.method_ = "gibbs" if sampled else "enumerate"
        if not sampled:
            return search.enumerate_subsets(space, self.n_top)
        seed = draw_seed(None, self.random_state)
        posterior = search.sample_subsets(space, self.n_top, self.n_draws, self.n_chains, seed)
        if posterior.disagreement > 0.03:
            warnings.warn(
                "The chains disagree: an inclusion probability has a Monte Carlo error of "
                f"{posterior.disagreement:.2f}. Raise `n_draws`.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return posterior
