"""The `GaussianMixture` estimator."""

from typing import Any

import numpy as np
from sklearn import mixture

from bootmix._core.arrays import Array
from bootmix._execution.mpi import Shards
from bootmix._validation.arrays import check_weights, refuse_masked_or_nat
from bootmix.mixture._base import Mixture
from bootmix.mixture._diagnosis import diagnose
from bootmix.mixture._em import EM, EMPath, MaximumLikelihood
from bootmix.mixture._observations import Observations, for_fitting
from bootmix.mixture._starts.restarts import given_parts
from bootmix.mixture._starts.second_start import better_path

FINEST_SINGLE_TOL = 1e-4  # rounding in float32 could keep EM from meeting a finer one


class GaussianMixture(Mixture, mixture.GaussianMixture):  # type: ignore[misc]
    """A Gaussian mixture fitted by EM. A drop-in for `sklearn.mixture.GaussianMixture`.

    With the same `random_state` it returns scikit-learn's fit, unless the k-means start has cut
    across the clusters and another start is decisively better. It adds the setting `missing`, the
    method `impute`, and the arguments `sample_weight` and `comm` of `fit`.

    Parameters
    ----------
    n_components : int, default 1
        The number of Gaussian components.
    covariance_type : {"full", "tied", "diag", "spherical"}, default "full"
        Each component has its own covariance matrix ("full"), shares one matrix ("tied"), has its
        own variance for each column ("diag"), or has one variance for all columns ("spherical").
    tol : float, default 1e-3
        EM stops when the mean log-likelihood of the rows changes by less than this.
    reg_covar : float, default 1e-6
        An amount added to every variance, which keeps the covariances positive definite. It is in
        the squared units of X.
    max_iter : int, default 100
        The most iterations from each start.
    n_init : int, default 1
        The number of starts. The fit with the highest `lower_bound_` is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default "kmeans"
        How a start is made: from the clusters of k-means, from the rows that k-means++ picks, from
        random responsibilities, or from rows picked at random.
    weights_init : array_like of shape (n_components,), optional
        The starting weights, which must add up to 1. By default `init_params` sets them.
    means_init : array_like of shape (n_components, n_features), optional
        The starting means. By default `init_params` sets them.
    precisions_init : array_like, optional
        The starting inverse covariances, in the shape of `covariances_`. By default `init_params`
        sets them.
    random_state : int or RandomState, optional
        The seed of the starts and of `sample`.
    warm_start : bool, default False
        Whether `fit` continues from the last fit, instead of making new starts.
    verbose : int, default 0
        With 1, print the progress of each start. With 2, print times and changes in the bound too.
    verbose_interval : int, default 10
        The number of iterations between printed lines.
    missing : {"raise", "marginalize"}, default "raise"
        What to do with NaN in X. "marginalize" takes those cells as missing at random: EM maximises
        the exact likelihood of the cells that were seen, and predictions and scores use only those.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The share of each component.
    means_ : ndarray of shape (n_components, n_features)
        The mean of each component.
    covariances_ : ndarray
        The covariances. For k components and d columns, the shape is (k, d, d) if "full", (d, d) if
        "tied", (k, d) if "diag" and (k,) if "spherical".
    precisions_ : ndarray
        The inverses of the covariances, in the same shape.
    precisions_cholesky_ : ndarray
        The Cholesky factors of the precisions, in the same shape.
    converged_ : bool
        Whether the best start converged.
    n_iter_ : int
        The number of iterations from the best start.
    lower_bound_ : float
        The mean log-likelihood of the rows at the last E-step.
    lower_bounds_ : list of float
        Its value at each iteration.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : str
        Always "compiled".
    engine_reason_ : None
        Always None, since every setting is compiled.

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If EM has not converged, or a component has emptied or collapsed, or `reg_covar` swamps a
        column.

    Examples
    --------
    >>> from bootmix.mixture import GaussianMixture
    >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
    >>> GaussianMixture(2, random_state=0).fit(X).means_.ravel().round(3)
    array([5., 1.])
    """

    _may_start_again = True  # False keeps the fit from k-means, for results that must not change

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        missing: str = "raise",
    ) -> None:
        self.n_components, self.covariance_type = n_components, covariance_type
        self.reg_covar = reg_covar
        self.tol, self.max_iter, self.n_init, self.init_params = tol, max_iter, n_init, init_params
        self.weights_init, self.means_init = weights_init, means_init
        self.precisions_init, self.random_state = precisions_init, random_state
        self.warm_start, self.verbose, self.verbose_interval = warm_start, verbose, verbose_interval
        self.missing = missing

    def bic(self, X: Any, *, sample_weight: Any = None) -> float:
        """Compute the Bayesian information criterion on these rows. Lower is better.

        It is -2 times the log-likelihood of the fitted model, plus log(n) for each parameter.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. They may hold NaN if `missing` is "marginalize".
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        float
            The criterion.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
        >>> [round(GaussianMixture(k, random_state=0).fit(X).bic(X)) for k in (1, 2)]
        [29, 18]
        """
        deviance, n = self._deviance(X, sample_weight)
        return float(deviance + self._n_parameters() * np.log(n))

    def aic(self, X: Any, *, sample_weight: Any = None) -> float:
        """Compute Akaike's information criterion on these rows. Lower is better.

        It is -2 times the log-likelihood of the fitted model, plus 2 for each parameter.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. They may hold NaN if `missing` is "marginalize".
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        float
            The criterion.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
        >>> [round(GaussianMixture(k, random_state=0).fit(X).aic(X)) for k in (1, 2)]
        [29, 19]
        """
        return float(self._deviance(X, sample_weight)[0] + 2 * self._n_parameters())

    def _n_parameters(self) -> int:
        k, d = np.shape(self.means_)
        triangle = d * (d + 1) // 2
        spreads = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
        return int(spreads[self.covariance_type] + k * d + k - 1)

    def _deviance(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """-2 log-likelihood, and the number of rows, where a row counts as often as its weight."""
        refuse_masked_or_nat(X, "X", 2)
        X = X if hasattr(X, "shape") else np.asarray(X)
        if sample_weight is None:  # a subclass's `score` need not take weights
            return -2 * self.score(X) * X.shape[0], X.shape[0]
        mean, n = self.score(X, sample_weight=sample_weight), X.shape[0]
        weights = check_weights(sample_weight, n)
        n = n if weights is None else weights.sum()
        return -2 * mean * n, n

    def _observations(self, X: Array, weights: Array | None, shards: Shards) -> Observations:
        single = not 0 < self.tol < FINEST_SINGLE_TOL
        allow_missing = self.missing == "marginalize"
        return for_fitting(X, weights, self.n_components, allow_missing, shards, single)

    def _em(self, data: Observations) -> EM:
        return EM(MaximumLikelihood(self.reg_covar), float(self.tol), int(self.max_iter))

    def _conclude(self, best: EMPath, data: Observations, em: EM, warm: bool) -> list[str]:
        if self.max_iter and not warm and (better := self._second_start(best, data, em)):
            best = better
            if self.verbose:
                print("k-means cut across the clusters, so a better start was used.")
        double = data.shards.sum(len(data.X) > 0 and data.X.dtype == np.float64)
        self._keep(best, np.dtype(np.float64 if double else np.float32))
        return diagnose(best.parameters, data, self.reg_covar) if self.max_iter else []

    def _second_start(self, best: EMPath, data: Observations, em: EM) -> EMPath | None:
        """A far better fit, if `best` began from k-means and that cut across the clusters."""
        from_kmeans = self.init_params == "kmeans" and not any(given_parts(self))
        allowed = from_kmeans and self._may_start_again
        return better_path(best, data, em) if allowed else None
