"""What the two mixture estimators share: checking the data, running EM, and predicting."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._core.storage import Stored
from bootmix._execution.mpi import UNSHARDED, Shards, shards_of
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, refuse_masked_or_nat
from bootmix._validation.estimators import validated
from bootmix._validation.limits import require_memory
from bootmix.mixture._em import EM, EMPath
from bootmix.mixture._observations import TOO_LARGE, TOO_SMALL, Observations, refuse_non_finite
from bootmix.mixture._parameters import (
    KINDS,
    Parameters,
    Posterior,
    covariance_shape,
    upper_factors,
)
from bootmix.mixture._predict import Output, impute, predict
from bootmix.mixture._starts.restarts import best_restart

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
NOT_CONVERGED = (
    "Best performing initialization did not converge. Try different init parameters, "
    "or increase max_iter, tol, or check for degenerate data."
)


class Mixture(Stored):
    """It comes before scikit-learn's class among the bases of an estimator."""

    _settings: ClassVar[dict[str, check.Rule]] = SETTINGS
    n_components: int
    covariance_type: str
    reg_covar: float
    max_iter: int
    n_init: int
    random_state: Any
    warm_start: bool
    missing: str

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, comm: Any = None) -> Self:
        """Fit the mixture from each of `n_init` starts, and keep the best.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. They may hold NaN if `missing` is "marginalize".
        y : None
            Ignored. It is accepted so that the mixture works in a pipeline.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.
        comm : mpi4py.MPI.Intracomm, optional
            Every rank calls this method on its own rows, and gets the fit to the rows of all ranks.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
        >>> model = GaussianMixture(2, random_state=0).fit(X)
        >>> model.weights_.round(2)
        array([0.5, 0.5])
        """
        with shards_of(comm) as shards:
            self._fit(X, sample_weight, shards)
        return self

    def fit_predict(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, comm: Any = None
    ) -> Array:
        """Fit the mixture, and give each row's likeliest component.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. They may hold NaN if `missing` is "marginalize".
        y : None
            Ignored. It is accepted so that the mixture works in a pipeline.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.
        comm : mpi4py.MPI.Intracomm, optional
            Every rank calls this method on its own rows, and gets the fit to the rows of all ranks.

        Returns
        -------
        ndarray of shape (n_samples,)
            The number of each row's component.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
        >>> GaussianMixture(2, random_state=0).fit_predict(X)
        array([1, 1, 1, 0, 0, 0])
        """
        with shards_of(comm) as shards:
            X = self._fit(X, sample_weight, shards)
        return self._predict_rows(X, "labels")

    def predict(self, X: Any) -> Array:
        """Find each row's likeliest component.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. They may hold NaN if `missing` is "marginalize".

        Returns
        -------
        ndarray of shape (n_samples,)
            The number of each row's component.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
        >>> GaussianMixture(2, random_state=0).fit(X).predict([[0.9], [6.0]])
        array([1, 0])
        """
        return self._predict(X, "labels")

    def predict_proba(self, X: Any) -> Array:
        """Compute the probability that each row came from each component.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. They may hold NaN if `missing` is "marginalize".

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The responsibilities. Each row of them adds up to 1.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
        >>> GaussianMixture(2, random_state=0).fit(X).predict_proba([[5.2]]).round(2)
        array([[1., 0.]])
        """
        return self._predict(X, "responsibilities")

    def score_samples(self, X: Any) -> Array:
        """Compute the log density of the mixture at each row.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. They may hold NaN if `missing` is "marginalize".

        Returns
        -------
        ndarray of shape (n_samples,)
            The log densities.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
        >>> GaussianMixture(2, random_state=0).fit(X).score_samples([[1.0], [5.0]]).round(1)
        array([ 0.2, -0.7])
        """
        return self._predict(X, "log_density")

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """Compute the mean log density of the rows. Higher is better.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. They may hold NaN if `missing` is "marginalize".
        y : None
            Ignored. It is accepted so that the mixture works in a pipeline.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        float
            The log-likelihood for each row.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
        >>> round(GaussianMixture(2, random_state=0).fit(X).score(X), 2)
        -0.76
        """
        log_density = self._predict(X, "log_density", np.float64)
        weights = check_weights(sample_weight, len(log_density))
        if weights is not None:  # a row of no weight may have a log density of -inf
            log_density, weights = log_density[weights > 0], weights[weights > 0] / weights.max()
        return float(np.average(log_density, weights=weights))

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows from the mixture, seeded by `random_state`.

        Parameters
        ----------
        n_samples : int, default 1
            The number of rows.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows, sorted by their components.
        y : ndarray of shape (n_samples,)
            The component of each row.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
        >>> rows, components = GaussianMixture(2, random_state=0).fit(X).sample(100)
        >>> rows.shape, components.shape
        ((100, 1), (100,))
        """
        self._require_fit()
        if not n_samples >= 1:
            remedy = "The sampling requires at least one sample."
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}. {remedy}")
        k, d = np.shape(self.means_)
        require_memory(16 * (d + 1) * int(n_samples), f"`n_samples={n_samples}`")
        if self.covariance_type in ("diag", "spherical"):
            return mixture.GaussianMixture.sample(self, n_samples)
        # NumPy factors a covariance by its SVD, which loses a column in far smaller units.
        covariances = np.broadcast_to(self.covariances_, (k, d, d)).astype(float)
        sds = np.sqrt(np.einsum("cii->ci", covariances))
        if (sds.max(axis=1) < 1e7 * sds.min(axis=1)).all() or not sds.all():
            return mixture.GaussianMixture.sample(self, n_samples)
        standard = mixture.GaussianMixture(k, random_state=self.random_state)
        standard.weights_, standard.means_ = self.weights_, np.zeros((k, d))
        standard.covariances_ = covariances / sds[:, None] / sds[..., None]
        rows, labels = standard.sample(n_samples)
        return np.asarray(self.means_)[labels] + rows * sds[labels], labels

    def impute(self, X: Any) -> Array:
        """Replace each NaN by its mean given the rest of its row.

        It takes NaN whatever `missing` is, so a mixture fitted to complete rows can fill in others.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows, with NaN in the missing cells.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            A completed copy.

        Examples
        --------
        >>> from bootmix.mixture import GaussianMixture
        >>> model = GaussianMixture().fit([[0, 1], [1, 3], [2, 4], [3, 8]])
        >>> model.impute([[4, float("nan")]]).round(1)
        array([[4. , 9.5]])
        """
        self._require_fit()
        X = self._check_rows(X, np.shape(self.means_)[1])
        refuse_non_finite(X, allow_missing=True)
        return impute(Observations(X, None, allow_missing=True), self._fitted())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        tags.input_tags.allow_nan = self.missing == "marginalize"
        return tags

    def _observations(self, X: Array, weights: Array | None, shards: Shards) -> Observations:
        raise NotImplementedError

    def _em(self, data: Observations) -> EM:
        raise NotImplementedError

    def _conclude(self, best: EMPath, data: Observations, em: EM, warm: bool) -> list[str]:
        """Set the fitted attributes, and return any warnings but that of convergence."""
        raise NotImplementedError

    def _posterior(self) -> Posterior | None:
        return None

    def _require_fit(self) -> None:
        if not hasattr(self, "means_"):
            check_is_fitted(self, "means_")

    def _check_rows(self, X: Any, width: int | None, shard: bool = False) -> Array:
        """All but that they are finite. `width` is the fitted mixture's, or None when fitting."""
        refuse_masked_or_nat(X, "X", 2)
        fewest = 0 if shard else 1 if width else 2
        options = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}
        rows: Array = validated(self, X, reset=not width, ensure_min_samples=fewest, **options)
        if width not in (None, rows.shape[1]):
            raise ValueError(
                f"X has {rows.shape[1]} features, but the mixture has {width}. "
                "Pass the columns of the fit, or fit again without `warm_start`."
            )
        return rows

    def _fitted(self, may_be_single: bool = False, fixed: bool = True) -> Parameters:
        """From the attributes, which users may have set by hand."""
        kind = self.covariance_type
        parts = self.weights_, self.means_, upper_factors(self.precisions_cholesky_, kind)
        return Parameters(kind, *parts, self._posterior(), may_be_single, fixed)

    def _predict(self, X: Any, wanted: Output, dtype: Any = None) -> Array:
        self._require_fit()
        return self._predict_rows(self._check_rows(X, np.shape(self.means_)[1]), wanted, dtype)

    def _predict_rows(self, X: Array, wanted: Output, dtype: Any = None) -> Array:
        single = X.dtype == np.asarray(self.means_).dtype == np.float32
        if allow_missing := self.missing == "marginalize":
            refuse_non_finite(X, allow_missing)
        data = Observations(X, None, allow_missing)
        dtype = dtype or (np.float32 if single else np.float64)
        return predict(data, self._fitted(single and not data.incomplete), wanted, dtype)

    def _training_data(
        self, X: Any, sample_weight: Any, width: int | None, shards: Shards = UNSHARDED
    ) -> Observations:
        X = self._check_rows(X, width, shards.sharded)
        refuse_non_finite(X, self.missing == "marginalize")
        shards.agree_on(self)
        return self._observations(X, check_weights(sample_weight, len(X), shards.sharded), shards)

    def _fit(self, X: Any, sample_weight: Any, shards: Shards) -> Array:
        check.check_settings(self, self._settings)
        warm = bool(self.warm_start) and hasattr(self, "converged_")
        last = [self.means_, self.precisions_cholesky_, self.lower_bound_] if warm else None
        shards.agree({"the warm start": last})
        width = np.shape(self.means_)[1] if warm else None
        data = self._training_data(X, sample_weight, width, shards)
        k, d = int(self.n_components), data.X.shape[1]
        size = 8 * math.prod(covariance_shape(self.covariance_type, k, d)) + 500
        cause = f"A mixture of {k} components in {d} dimensions, with n_init={self.n_init},"
        require_memory(2 * size * (int(self.n_init) + 2), cause)
        if self.reg_covar < np.finfo(float).tiny:
            data.check_spread(pooled=self.covariance_type == "spherical")
        if self.covariance_type in ("diag", "spherical"):
            data.shorten_blocks()
        em = self._em(data)
        start = EMPath(self._fitted(data.single, fixed=False), self.lower_bound_) if warm else None
        messages = self._conclude(best_restart(self, data, em, start), data, em, warm)
        self.engine_, self.engine_reason_ = "compiled", None
        for message in messages + [NOT_CONVERGED] * (not self.converged_) if self.max_iter else []:
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return data.X

    def _keep(self, path: EMPath, dtype: np.dtype[Any]) -> None:
        fit = path.parameters
        if not (sharpest := fit.precision_diagonals().max()) < np.inf:
            raise ValueError(TOO_SMALL)
        if np.isnan(fit.covariances.flat[0]):  # no M-step has run
            precisions = fit.precisions(np.float64)
            fit.covariances = np.linalg.inv(precisions) if fit.matrices else 1 / precisions
        if fit.variances().max() > np.finfo(dtype).max:
            raise ValueError(TOO_LARGE)
        if sharpest > 1 / float(np.finfo(dtype).tiny):  # float32 would round a variance to 0
            dtype = np.dtype(np.float64)
        self.weights_: Array = fit.weights.astype(dtype, copy=False)
        self.means_: Array = fit.means.astype(dtype, copy=False)
        self.covariances_: Array = fit.covariances.astype(dtype, copy=False)
        self.precisions_ = fit.precisions(dtype)
        self.precisions_cholesky_: Array = fit.factors.astype(dtype, copy=False)
        self.converged_: bool = path.converged
        self.n_iter_, self.lower_bounds_ = (
            len(path.lower_bounds),
            list(np.array(path.lower_bounds, dtype)),
        )
        self.lower_bound_: float = self.lower_bounds_[-1] if self.lower_bounds_ else -np.inf
