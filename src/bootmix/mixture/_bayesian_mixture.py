"""The `BayesianGaussianMixture` estimator."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn import mixture
from sklearn.utils import check_array

from bootmix._core.arrays import Array
from bootmix._execution.mpi import Shards
from bootmix._validation import settings as check
from bootmix._validation.covariances import is_positive_definite
from bootmix.mixture._base import SETTINGS, Mixture
from bootmix.mixture._diagnosis import swamped_columns
from bootmix.mixture._em import EM, EMPath, Variational
from bootmix.mixture._observations import TOO_LARGE, Observations, for_fitting
from bootmix.mixture._parameters import Posterior
from bootmix.mixture._starts.kmeans import KMeans

PROCESS = "dirichlet_process"
ARRAY: check.Rule = "an array-like", lambda v: hasattr(v, "__len__") and not np.isscalar(v)
PRIOR_SETTINGS = {
    "weight_concentration_prior_type": check.one_of(PROCESS, "dirichlet_distribution"),
    "weight_concentration_prior": check.optional(check.POSITIVE),
    "mean_precision_prior": check.optional(check.POSITIVE),
    "mean_prior": check.optional(ARRAY),
    "degrees_of_freedom_prior": check.optional(check.POSITIVE),
    "covariance_prior": check.optional(
        (f"{ARRAY[0]} or {check.POSITIVE[0]}", lambda v: ARRAY[1](v) or check.POSITIVE[1](v))
    ),
}


class BayesianGaussianMixture(Mixture, mixture.BayesianGaussianMixture):  # type: ignore[misc]
    """A Gaussian mixture fitted by variational inference, which empties spare components.

    It is a drop-in for `sklearn.mixture.BayesianGaussianMixture`, and with the same `random_state`
    it returns the same fit. It adds the setting `missing`, the method `impute`, and the arguments
    `sample_weight` and `comm` of `fit`. The posterior's attributes are float64 for any X.

    Parameters
    ----------
    n_components : int, default 1
        The most components that the fit may use.
    covariance_type : {"full", "tied", "diag", "spherical"}, default "full"
        Each component has its own covariance matrix ("full"), shares one matrix ("tied"), has its
        own variance for each column ("diag"), or has one variance for all columns ("spherical").
    tol : float, default 1e-3
        The fit stops when the lower bound, which is a total over the rows, changes by less.
    reg_covar : float, default 1e-6
        An amount added to each variance of a component's rows. It is in the squared units of X.
    max_iter : int, default 100
        The most iterations from each start.
    n_init : int, default 1
        The number of starts. The fit with the highest `lower_bound_` is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default "kmeans"
        How a start is made: from the clusters of k-means, from the rows that k-means++ picks, from
        random responsibilities, or from rows picked at random.
    weight_concentration_prior_type : str, default "dirichlet_process"
        The prior on the weights: "dirichlet_process" or "dirichlet_distribution".
    weight_concentration_prior : float, optional
        The concentration of that prior. A lower one favours fewer components. The default is 1 /
        n_components.
    mean_precision_prior : float, optional
        How many rows the prior on each mean is worth. The default is 1.
    mean_prior : array_like of shape (n_features,), optional
        The centre of the prior on each mean. The default is the mean of X.
    degrees_of_freedom_prior : float, optional
        The degrees of freedom of the Wishart prior on the precisions. They must exceed n_features -
        1, and the default is n_features.
    covariance_prior : float or array_like, optional
        The inverse of that prior's scale, in the shape of one component's covariance. The default
        is the covariance of X.
    random_state : int or RandomState, optional
        The seed of the starts and of `sample`.
    warm_start : bool, default False
        Whether `fit` continues from the last fit, instead of making new starts.
    verbose : int, default 0
        With 1, print the progress of each start. With 2, print times and changes in the bound too.
    verbose_interval : int, default 10
        The number of iterations between printed lines.
    missing : {"raise", "marginalize"}, default "raise"
        What to do with NaN in X. "marginalize" takes those cells as missing at random, and infers
        them along with the components.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The expected share of each component. That of a spare component is near 0.
    means_ : ndarray of shape (n_components, n_features)
        The posterior mean of each component's mean.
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
        The variational lower bound on the log evidence, without its constant terms.
    lower_bounds_ : list of float
        Its value at each iteration.
    weight_concentration_ : ndarray of shape (n_components,), or a pair of them
        The parameters of the weights' posterior. For the Dirichlet process they are a pair, which
        gives a beta distribution for each component.
    mean_precision_ : ndarray of shape (n_components,)
        How many rows the posterior of each mean is worth.
    degrees_of_freedom_ : ndarray of shape (n_components,), or float if "tied"
        The degrees of freedom of the precisions' posterior.
    weight_concentration_prior_ : float
        The `weight_concentration_prior` that was used.
    mean_precision_prior_ : float
        The `mean_precision_prior` that was used.
    mean_prior_ : ndarray of shape (n_features,)
        The `mean_prior` that was used.
    degrees_of_freedom_prior_ : float
        The `degrees_of_freedom_prior` that was used.
    covariance_prior_ : float or ndarray
        The `covariance_prior` that was used.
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
        If the best start has not converged, or `reg_covar` swamps a column.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mixture import BayesianGaussianMixture
    >>> X = np.random.default_rng(0).normal(size=(400, 1)) + np.repeat([[0], [20]], 200, axis=0)
    >>> model = BayesianGaussianMixture(n_components=5, max_iter=500, random_state=0).fit(X)
    >>> int(np.sum(model.weights_ > 0.05))
    2
    """

    _settings: ClassVar[dict[str, check.Rule]] = SETTINGS | PRIOR_SETTINGS

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weight_concentration_prior_type: str = PROCESS,
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        missing: str = "raise",
    ) -> None:
        self.n_components, self.covariance_type = n_components, covariance_type
        self.tol, self.reg_covar, self.max_iter = tol, reg_covar, max_iter
        self.n_init, self.init_params, self.random_state = n_init, init_params, random_state
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior, self.mean_prior = mean_precision_prior, mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.warm_start, self.verbose, self.verbose_interval = warm_start, verbose, verbose_interval
        self.missing = missing

    def _observations(self, X: Array, weights: Array | None, shards: Shards) -> Observations:
        """Weights are counts beside the prior's. The bound is a total, so it needs float64."""
        allow_missing = self.missing == "marginalize"
        return for_fitting(X, weights, self.n_components, allow_missing, shards, rescale=False)

    def _em(self, data: Observations) -> EM:
        """This sets the priors' attributes."""
        d = data.X.shape[1]
        self.weight_concentration_prior_ = self.weight_concentration_prior or 1 / self.n_components
        self.mean_precision_prior_ = self.mean_precision_prior or 1.0
        self.degrees_of_freedom_prior_ = degrees = self.degrees_of_freedom_prior or d
        mean = None if self.mean_prior is None else _given(self.mean_prior, "means", (d,))
        if not degrees > d - 1:
            raise ValueError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, but got "
                f"{degrees:.3f}. "
                "Raise it, or leave it as None."
            )
        self.mean_prior_, self.covariance_prior_ = mean, self._given_covariance(d)
        covariance = self.covariance_prior_
        if mean is None or covariance is None:
            own_mean, own_covariance = _moments(data, self.covariance_type, covariance is None)
            double = data.shards.sum(len(data.X) > 0 and data.X.dtype == np.float64)
            shown = np.float64 if double else np.float32  # as scikit-learn's attributes are
            if mean is None:
                mean, self.mean_prior_ = own_mean, own_mean.astype(shown)
            if covariance is None:
                covariance = self.covariance_prior_ = own_covariance
                if covariance.ndim < 2 and covariance.max() < np.finfo(shown).max:
                    self.covariance_prior_ = covariance.astype(shown)
        m_step = Variational(
            self.reg_covar,
            self.weight_concentration_prior_type == PROCESS,
            float(self.weight_concentration_prior_),
            float(self.mean_precision_prior_),
            float(degrees),
            np.array(mean, np.float64),
            np.require(covariance, np.float64, ["C", "A"]).ravel(),
        )
        return EM(m_step, float(self.tol), int(self.max_iter))

    def _given_covariance(self, d: int) -> Any:
        kind, prior = self.covariance_type, self.covariance_prior
        name = f"{kind} covariance_prior"
        if prior is None or (kind == "spherical" and isinstance(prior, Real)):
            return prior
        if kind == "spherical":
            if np.size(prior) != 1 or not 0 < np.ravel(prior)[0] < np.inf:
                raise ValueError(f"The parameter {name!r} should be one positive number.")
            return prior
        prior = _given(prior, name, (d,) if kind == "diag" else (d, d))
        if not (prior.min() > 0 if kind == "diag" else is_positive_definite(prior)):
            needed = "positive" if kind == "diag" else "symmetric, positive-definite"
            raise ValueError(f"'{kind} precision' should be {needed}. Check covariance_prior.")
        return prior

    def _conclude(self, best: EMPath, data: Observations, em: EM, warm: bool) -> list[str]:
        self._keep(best, np.dtype(np.float64))
        assert best.parameters.posterior
        process, table = best.parameters.posterior
        concentrations, remainders, self.mean_precision_, degrees = map(np.array, table)
        self.degrees_of_freedom_ = degrees[0] if self.covariance_type == "tied" else degrees
        self.weight_concentration_ = (concentrations, remainders) if process else concentrations
        weights = concentrations
        if process:  # each takes its expected share of what is left of the stick
            wholes = concentrations + remainders
            weights = concentrations / wholes
            weights[1:] *= np.cumprod(remainders / wholes)[:-1]
        self.weights_ = weights / weights.sum()
        return swamped_columns(best.parameters, data, self.reg_covar)

    def _posterior(self) -> Posterior:
        process = self.weight_concentration_prior_type == PROCESS
        if np.ndim(self.weight_concentration_) != 1 + process:
            raise ValueError(
                "The fitted attributes do not describe a mixture with this "
                "weight_concentration_prior_type. Fit again, without warm_start."
            )
        table = np.empty((4, len(self.mean_precision_)))
        table[:2] = self.weight_concentration_
        table[2], table[3] = self.mean_precision_, self.degrees_of_freedom_
        return Posterior(process, table)


def _given(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    array: Array = check_array(values, dtype=[np.float64, np.float32], ensure_2d=False)
    if array.shape != shape:
        setting = "mean_prior" if name == "means" else "covariance_prior"
        raise ValueError(
            f"The parameter {name!r} should have the shape of {shape}, but got {array.shape}. "
            f"Match `{setting}` to the columns of X."
        )
    return array


@np.errstate(over="ignore", invalid="ignore")  # an overflow is raised as TOO_LARGE
def _moments(data: Observations, kind: str, with_matrix: bool) -> tuple[Array, Array]:
    """The weighted mean and unbiased covariance of the rows, with column means in missing cells."""
    rows, total = KMeans(data.filled(), 1), data.total_weight
    shift, squares = rows.moments
    mean, divisor = rows.mean + shift, max(total - 1, total / 2)
    if not np.isfinite(squares).all():
        raise ValueError(TOO_LARGE)
    if with_matrix and kind in ("full", "tied"):
        return mean, rows.scatter(mean) / divisor
    variances = np.maximum(squares - shift**2, 0) * (total / divisor)
    return mean, variances.mean() if kind == "spherical" else variances
