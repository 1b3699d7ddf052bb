"""The `GaussianMixture` estimator."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted, validate_data

from bootmix._core.arrays import Array
from bootmix._core.storage import Stored
from bootmix._execution.mpi import UNSHARDED, Shards, shards_of
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, refuse_masked_or_nat
from bootmix._validation.limits import require_memory
from bootmix.mixture._diagnosis import diagnose
from bootmix.mixture._em import EM, EMPath, MaximumLikelihood
from bootmix.mixture._observations import TOO_LARGE, TOO_SMALL, Observations, for_fitting
from bootmix.mixture._parameters import KINDS, Parameters, covariance_shape, factors_of
from bootmix.mixture._predict import Output, impute, predict
from bootmix.mixture._starts.restarts import best_restart, given_parts
from bootmix.mixture._starts.second_start import better_path

SETTINGS = {
    "n_components": check.integer(1),
    "covariance_type": check.one_of(*KINDS),
    "tol": check.NON_NEGATIVE,
    "reg_covar": check.NON_NEGATIVE,
    "max_iter": check.integer(0),
    "n_init": check.integer(1),
    "init_params": check.one_of("kmeans", "k-means++", "random", "random_from_data"),
    "random_state": check.SEED,
    "warm_start": check.BOOLEAN,
    "verbose": check.VERBOSITY,
    "verbose_interval": check.integer(1),
    "missing": check.one_of("raise", "marginalize"),
}


class GaussianMixture(Stored, mixture.GaussianMixture):  # type: ignore[misc]
    """A Gaussian mixture fitted by EM. A drop-in for `sklearn.mixture.GaussianMixture`.

    It has the same parameters, methods and fitted attributes, and with the same `random_state`
    returns the same fit, unless the k-means start has cut across the clusters and another start
    is decisively better. It adds `sample_weight` and `comm` to `fit`, `impute`, and `missing`.

    Parameters
    ----------
    missing : {"raise", "marginalize"}, default "raise"
        "marginalize" takes NaN cells as missing at random: EM maximises the exact likelihood of
        the cells that were seen, and predictions and scores use only those.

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
        super().__init__(n_components, covariance_type=covariance_type, reg_covar=reg_covar)
        self.tol, self.max_iter, self.n_init, self.init_params = tol, max_iter, n_init, init_params
        self.weights_init, self.means_init = weights_init, means_init
        self.precisions_init, self.random_state = precisions_init, random_state
        self.warm_start, self.verbose, self.verbose_interval = warm_start, verbose, verbose_interval
        self.missing = missing

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, comm: Any = None) -> Self:
        """Fit by EM. A row of `sample_weight` 2 counts as two rows; `y` is ignored.

        With an mpi4py `comm`, every rank calls this on its own rows, and gets the fit to them all.
        """
        with shards_of(comm) as shards:
            self._fit(X, sample_weight, shards)
        return self

    def fit_predict(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, comm: Any = None
    ) -> Array:
        """Fit, and give each row's likeliest component."""
        with shards_of(comm) as shards:
            X = self._fit(X, sample_weight, shards)
            data = Observations(X, None, self.missing == "marginalize")
        return predict(data, self._fitted(), "labels", np.float64)

    def predict(self, X: Any) -> Array:
        """Each row's likeliest component."""
        return self._predict(X, "labels")

    def predict_proba(self, X: Any) -> Array:
        """The responsibility of each component for each row."""
        return self._predict(X, "responsibilities")

    def score_samples(self, X: Any) -> Array:
        """Each row's log density."""
        return self._predict(X, "log_density")

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """The mean log density of the rows."""
        log_density = self._predict(X, "log_density", np.float64)
        weights = check_weights(sample_weight, len(log_density))
        if weights is not None:  # a row of no weight may have a log density of -inf
            log_density, weights = log_density[weights > 0], weights[weights > 0] / weights.max()
        return float(np.average(log_density, weights=weights))

    def bic(self, X: Any, *, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        deviance, n = self._deviance(X, sample_weight)
        return float(deviance + self._n_parameters() * np.log(n))

    def aic(self, X: Any, *, sample_weight: Any = None) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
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

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Rows drawn from the mixture, in order of their components, and those components."""
        check_is_fitted(self, "means_")
        if not n_samples >= 1:
            remedy = "The sampling requires at least one sample."
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}. {remedy}")
        k, d = np.shape(self.means_)
        require_memory(16 * (d + 1) * int(n_samples), f"`n_samples={n_samples}`")
        if self.covariance_type in ("diag", "spherical"):
            return super().sample(n_samples)
        # NumPy factors a covariance by its SVD, which loses a column in far smaller units.
        covariances = np.broadcast_to(self.covariances_, (k, d, d)).astype(float)
        sds = np.sqrt(np.einsum("cii->ci", covariances))
        if (sds.max(axis=1) < 1e7 * sds.min(axis=1)).all() or not sds.all():
            return super().sample(n_samples)
        standard = mixture.GaussianMixture(k, random_state=self.random_state)
        standard.weights_, standard.means_ = self.weights_, np.zeros((k, d))
        standard.covariances_ = covariances / sds[:, None] / sds[..., None]
        rows, labels = standard.sample(n_samples)
        return np.asarray(self.means_)[labels] + rows * sds[labels], labels

    def impute(self, X: Any) -> Array:
        """A copy of `X` as an array, with each NaN replaced by its mean given the rest of its row.

        It takes NaN whatever `missing` is, so a mixture fitted to complete rows can fill in others.
        """
        parameters = self._fitted()
        X = self._check_rows(X, allow_missing=True, width=parameters.d)
        return impute(Observations(X, None, allow_missing=True), parameters)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        tags.input_tags.allow_nan = self.missing == "marginalize"
        return tags

    def _check_rows(
        self, X: Any, allow_missing: bool, width: int | None, shard: bool = False
    ) -> Array:
        """`width` is that of the fitted mixture, or None when fitting."""
        refuse_masked_or_nat(X, "X", 2)
        fewest = 0 if shard else 1 if width else 2
        options = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}
        rows: Array = validate_data(self, X, reset=not width, ensure_min_samples=fewest, **options)
        try:
            assert_all_finite(rows, allow_nan=allow_missing, input_name="X")
        except ValueError as error:
            remedy = "Input X contains NaN. To accept it, set missing='marginalize'."
            raise ValueError(remedy if "NaN" in str(error) else str(error)) from None
        if width not in (None, rows.shape[1]):
            raise ValueError(f"X has {rows.shape[1]} features, but the mixture has {width}.")
        return rows

    def _fitted(self) -> Parameters:
        """From the attributes, which users may have set by hand, with any triangular factor."""
        check_is_fitted(self, "means_")
        factors = np.asarray(self.precisions_cholesky_, np.float64)
        if self.covariance_type in ("full", "tied") and np.tril(factors, -1).any():
            factors = factors_of(factors @ factors.mT, self.covariance_type)
        return Parameters(self.covariance_type, self.weights_, self.means_, factors)

    def _predict(self, X: Any, wanted: Output, dtype: Any = None) -> Array:
        parameters, allow_missing = self._fitted(), self.missing == "marginalize"
        X = self._check_rows(X, allow_missing, parameters.d)
        single = X.dtype == np.asarray(self.means_).dtype == np.float32
        dtype = dtype or (np.float32 if single else np.float64)
        return predict(Observations(X, None, allow_missing), parameters, wanted, dtype)

    def _training_data(
        self, X: Any, sample_weight: Any, width: int | None, shards: Shards = UNSHARDED
    ) -> Observations:
        X = self._check_rows(X, self.missing == "marginalize", width, shards.sharded)
        shards.agree_on(self)
        weights = check_weights(sample_weight, len(X), shards.sharded)
        return for_fitting(X, weights, self.n_components, self.missing == "marginalize", shards)

    def _fit(self, X: Any, sample_weight: Any, shards: Shards) -> Array:
        check.check_settings(self, SETTINGS)
        last = self._fitted() if self.warm_start and hasattr(self, "converged_") else None
        shards.agree({"the warm start": last and [last.means, last.factors, self.lower_bound_]})
        data = self._training_data(X, sample_weight, last.d if last else None, shards)
        k, d = int(self.n_components), data.X.shape[1]
        size = 8 * math.prod(covariance_shape(self.covariance_type, k, d)) + 500
        cause = f"A mixture of {k} components in {d} dimensions, with n_init={self.n_init},"
        require_memory(2 * size * (int(self.n_init) + 2), cause)
        if self.reg_covar < np.finfo(float).tiny:
            data.check_spread(pooled=self.covariance_type == "spherical")
        warm = EMPath(last, self.lower_bound_) if last else None
        best = best_restart(self, data, self._em(), warm)
        if self.max_iter and not warm and (better := self._second_start(best, data)):
            best = better
            if self.verbose:
                print("k-means cut across the clusters, so a better start was used.")
        double = shards.sum(len(data.X) > 0 and data.X.dtype == np.float64)
        self._keep(best, np.dtype(np.float64 if double else np.float32))
        for message in diagnose(best, data, self.reg_covar) if self.max_iter else []:
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return data.X

    def _em(self) -> EM:
        return EM(MaximumLikelihood(self.reg_covar), float(self.tol), int(self.max_iter))

    def _second_start(self, best: EMPath, data: Observations) -> EMPath | None:
        """A far better fit, if `best` began from k-means and that cut across the clusters."""
        from_kmeans = self.init_params == "kmeans" and not any(given_parts(self))
        allowed = from_kmeans and self._may_start_again
        return better_path(best, data, self._em()) if allowed else None

    def _keep(self, path: EMPath, dtype: np.dtype[Any]) -> None:
        parameters = path.parameters
        factors, covariances = parameters.factors, parameters.covariances
        with np.errstate(over="ignore", invalid="ignore"):
            precisions: Array = factors @ factors.mT if parameters.matrices else factors**2
        if not (sharpest := np.abs(precisions).max()) < np.inf:
            raise ValueError(TOO_SMALL)
        if np.isnan(covariances.flat[0]):  # no M-step has run
            covariances = np.linalg.inv(precisions) if parameters.matrices else 1 / precisions
        if np.abs(covariances).max() > np.finfo(dtype).max:
            raise ValueError(TOO_LARGE)
        if sharpest > 1 / float(np.finfo(dtype).tiny):  # float32 would round a variance to 0
            dtype = np.dtype(np.float64)
        self.weights_ = parameters.weights.astype(dtype)
        self.means_ = parameters.means.astype(dtype)
        self.covariances_ = covariances.astype(dtype)
        self.precisions_ = precisions.astype(dtype)
        self.precisions_cholesky_ = factors.astype(dtype)
        self.converged_, self.n_iter_ = path.converged, len(path.lower_bounds)
        self.lower_bounds_ = list(np.array(path.lower_bounds, dtype))
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -np.inf
