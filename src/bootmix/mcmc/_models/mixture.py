"""`sample_mixture`."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.utils import check_array

from bootmix._core import kernels
from bootmix._core.arrays import Array, spread
from bootmix._core.muting import muted
from bootmix._core.seeds import scipy_seeding
from bootmix._execution.checkpoint_format import stored_settings
from bootmix._execution.executors import use_executor
from bootmix._execution.rows import Rows
from bootmix._validation import settings as check
from bootmix._validation.arrays import finite_array, refuse_masked_or_nat
from bootmix._validation.covariances import covariance_array
from bootmix._validation.settings import whole_number
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._driver.chains import ChainRunner
from bootmix.mcmc._driver.state import Kept, Sampler, Schedule, new_state, numeric_fields
from bootmix.mcmc._models.relabel import relabel
from bootmix.mcmc._trace import Trace
from bootmix.mixture import GaussianMixture
from bootmix.mixture._parameters import Parameters, factors_of

BLOCKS = ("weights", "means", "covariances")


@scipy_seeding
@with_shared_text
def sample_mixture(
    X: Any,
    n_components: int,
    n_draws: int,
    *,
    weights: Any = None,
    means: Any = None,
    covariances: Any = None,
    weight_concentration: float = 1.0,
    prior_mean: Any = None,
    prior_cov: Any = None,
    covariance_dof: float | None = None,
    covariance_scale: Any = None,
    n_chains: int = 4,
    n_warmup: int = 500,
    thin: int = 1,
    rng: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
) -> Trace:
    """Draw from the posterior of a Gaussian mixture with full covariances, by Gibbs sampling.

    The chains start from an EM fit. Label switching is undone: each draw's components are matched
    to the posterior's typical ones, which come in order of their first coordinate. Components with
    different fixed values keep their places.

    Parameters
    ----------
    X : array_like of shape (n_samples, d) or (n_samples,)
        The observations.
    n_components : int
        The number of components, called k below.
    {n_draws}
    weights : array_like of shape (k,), optional
        Hold the weights fixed at these values, which must be positive and sum to 1.
    means : array_like of shape (k, d), optional
        Hold the means fixed at these values. In one dimension, shape (k,) will do.
    covariances : array_like of shape (k, d, d), optional
        Hold the covariances fixed at these values. In one dimension, shape (k,) will do.
    weight_concentration : float, default 1
        The concentration of the symmetric Dirichlet prior of the weights. With 1, it is uniform.
    prior_mean : float or array_like of shape (d,), optional
        The mean of the Gaussian prior of each component's mean, by default the mean of `X`.
    prior_cov : float, or array_like of shape (d,) or (d, d), optional
        The variance, variances or covariance matrix of that prior. The default is ten times the
        variances of `X`.
    covariance_dof : float, optional
        The degrees of freedom of the inverse-Wishart prior of each covariance. It must be at least
        d, and the default is d + 2.
    covariance_scale : float, or array_like of shape (d,) or (d, d), optional
        The scale matrix of that prior, or its diagonal. The default makes the prior's mean each
        column's least variance among the sizeable components of the EM fit.
    {model_chains}
    {running}

    Returns
    -------
    Trace
        The draws, with the blocks "weights", "means" and "covariances".

    {convergence_warning}

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mcmc import sample_mixture
    >>> x = np.random.default_rng(0).normal([0, 5], size=(300, 2)).ravel()
    >>> sample_mixture(x, 2, 500, rng=0)["means"].mean(axis=(0, 1)).round().ravel() + 1
    array([1., 6.])
    """
    runner = ChainRunner(n_draws, n_chains, n_warmup, thin, progress)
    k = whole_number(n_components, 1, "`n_components` must be a positive integer.")
    refuse_masked_or_nat(X, "X")
    floats = [np.float64, np.float32]
    X = check_array(X, dtype=floats, ensure_2d=False, ensure_min_samples=max(2, k))
    X = X.reshape(len(X), -1)
    d = X.shape[1]
    blocks: dict[str, tuple[int, ...]] = dict(zip(BLOCKS, [(k,), (k, d), (k, d, d)], strict=True))
    runner.allocate(blocks, scratch=136 * (2 * d + k + 4) + 1000)
    _check_scale(X)
    given = {"weights": weights, "means": means, "covariances": covariances}
    names = [name for name in BLOCKS if given[name] is not None]
    fixed = {name: _checked_block(given[name], name, blocks[name]) for name in names}
    if len(fixed) == 3:
        raise ValueError(
            "With `weights`, `means` and `covariances` all fixed, nothing is left to draw. Leave "
            "out at least one of them."
        )

    prior = {"weight_concentration": weight_concentration, "prior_mean": prior_mean}
    prior |= {"prior_cov": prior_cov, "covariance_dof": covariance_dof}
    prior |= {"covariance_scale": covariance_scale}
    # Release 0.1.0 always kept the fit from k-means, and a resume must find the same default prior.
    stored = stored_settings(checkpoint)
    if not stored or "may_start_again" in stored:
        runner.settings["may_start_again"] = True
    with runner.begin("sample_mixture", rng, checkpoint, X=X, n_components=k, **given, **prior):
        sampler = MixtureSampler(X, k, fixed, runner)
        sampler.set_prior(*prior.values())
        runner.run(sampler)
    if not np.isfinite(runner.draws).all():
        raise ValueError(
            "The draws overflowed, because the prior is too wide for a component with no rows. "
            "Raise `covariance_dof`, or rescale X."
        )
    mixed = Trace(runner.draws, np.ones(runner.n_chains), blocks)
    relabel(mixed["weights"], mixed["means"], mixed["covariances"], list(fixed.values()))
    return runner.trace(sampler)


def _check_scale(X: Array) -> None:
    low, high = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
    widths = high / 2 - low / 2
    sizes = np.where(widths > 0, widths, np.maximum(np.abs(high), 1))
    for column in np.flatnonzero((sizes < 1e-140) | (sizes > 1e140)):
        raise ValueError(
            f"Column {column} of X is on a scale of {sizes[column]:.0e}, so its variances are too "
            "near the limits of floats. Rescale X."
        )


def _checked_block(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    flat = shape[:1] if np.prod(shape) == shape[0] else shape
    array = finite_array(values, f"`{name}`", shape, flat)
    if name == "weights" and (array.min() <= 0 or abs(array.sum() - 1) > 1e-6):
        raise ValueError("`weights` must be positive and sum to 1.")
    for matrix in array.reshape(shape) if name == "covariances" else []:
        _covariance(matrix, name, shape[-1])
    return array.reshape(shape)


def _covariance(values: Any, name: str, d: int) -> Array:
    """A covariance, from a number, its diagonal or itself."""
    array = covariance_array(values, f"`{name}`", d)
    return array if array.ndim == 2 else np.diag(array)


def _match_to_fixed(fitted: dict[str, Array], fixed: dict[str, Array], pooled: Array) -> Array:
    """The fitted component whose rows suit each place's fixed values best."""
    k, d = fitted["means"].shape
    costs = np.zeros((k, k)) - 2 * np.log(fixed.get("weights", np.ones(k)))[:, None]
    covariances = fixed.get("covariances", np.broadcast_to(pooled, (k, d, d)))
    precisions = np.linalg.inv(covariances)
    costs += np.linalg.slogdet(covariances)[1][:, None]
    costs += np.einsum("pij,cij->pc", precisions, fitted["covariances"])
    if "means" in fixed:
        gaps = fixed["means"][:, None] - fitted["means"]
        costs += np.einsum("pci,pij,pcj->pc", gaps, precisions, gaps)
    return linear_sum_assignment(costs * fitted["weights"])[1] if fixed else np.arange(k)


class MixtureSampler(Sampler):
    def __init__(self, X: Array, k: int, fixed: dict[str, Array], runner: ChainRunner) -> None:
        self.rows = Rows(X)
        self.model: dict[str, Any] = {f"draw_{name}": name not in fixed for name in BLOCKS}
        self.mean, self.spread = X.mean(axis=0, dtype=float), spread(X)
        fit = GaussianMixture(k, n_init=4, reg_covar=1e-10, random_state=runner.seed["low"] % 2**32)
        fit._may_start_again = "may_start_again" in runner.settings
        with use_executor(None), muted():
            fit.fit((X - self.mean) / self.spread)
        covariances = fit.covariances_ * np.outer(self.spread, self.spread)
        # A prior scale that suited a wide component would swamp the rows of a narrow one.
        variances = np.einsum("kii->ki", covariances)
        pooled = fit.weights_ @ variances
        sound = (fit.weights_ * len(X) >= 10)[:, None] & (variances > 2e-10 * self.spread**2)
        self.within = np.minimum(pooled, variances.min(axis=0, where=sound, initial=np.inf))
        fitted = {
            "weights": np.maximum(fit.weights_, 1 / len(X)),
            "means": self.mean + fit.means_ * self.spread,
            # A component of a few rows could have collapsed, so each gets some more variance.
            "covariances": covariances + np.diag(self.within) / 10,
        }
        order = _match_to_fixed(fitted, fixed, np.diag(pooled))
        start = {name: values[order] for name, values in fitted.items()} | fixed
        factors = factors_of(np.linalg.inv(start["covariances"]), "full")
        model = Parameters("full", start["weights"], start["means"], factors)
        model.covariances[:] = start["covariances"]
        names = (*BLOCKS, "factors", "centres", "derived")
        fields = {name: getattr(model, name).reshape(1, -1) for name in names}
        self.state = new_state(runner.n_chains, **fields)
        self.seconds = model.seconds_per_row * len(X) + 1e-6

    def set_prior(self, concentration: Any, mean: Any, cov: Any, dof: Any, scale: Any) -> None:
        d = self.rows.d
        dof = d + 2 if dof is None else dof
        if not check.POSITIVE[1](concentration):
            raise ValueError(f"`weight_concentration` must be positive, not {concentration!r}.")
        if not (check.POSITIVE[1](dof) and dof >= d):
            raise ValueError(f"`covariance_dof` must be at least {d}, not {dof!r}.")
        if mean is not None:
            self.mean = _checked_block(mean if np.ndim(mean) else [mean] * d, "prior_mean", (d,))
        cov = _covariance(10 * self.spread**2 if cov is None else cov, "prior_cov", d)
        scale = self.within * max(dof - d - 1, 1) if scale is None else scale
        self.model |= {
            "concentration": concentration,
            "prior_mean": self.mean,
            "prior_precision": np.ascontiguousarray(np.linalg.inv(cov)),
            "dof": dof,
            "scale": _covariance(scale, "covariance_scale", d),
        }

    def advance(self, schedule: Schedule, kept: Kept, threads: int) -> None:
        named = self.model | numeric_fields(self.state)
        if not kernels.allocations.mixture_sweeps(
            schedule, kept.draws, threads, self.rows, **named
        ):
            raise ValueError(
                "A covariance became singular. Drop duplicate columns, or raise `covariance_scale`."
            )
