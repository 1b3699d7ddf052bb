"""`sample_linear_regression` and `sample_logistic_regression`."""

from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array, spread
from bootmix._core.blas import serial_blas
from bootmix._core.seeds import scipy_seeding
from bootmix._execution.checkpoint_format import stored_settings
from bootmix._execution.rows import Rows, pack_tiles
from bootmix._validation.arrays import numeric_array
from bootmix.linear_model._bayesian_logistic import Laplace
from bootmix.linear_model._fitting.data import encode_classes
from bootmix.linear_model._fitting.likelihood.families import LogisticLikelihood
from bootmix.linear_model._fitting.prior import Prior
from bootmix.linear_model._fitting.scatter import Scatter, reduce_rows
from bootmix.linear_model._fitting.solution import LeastSquaresFit
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._driver.chains import ChainRunner, chain_generators
from bootmix.mcmc._driver.state import Kept, Sampler, Schedule, new_state, numeric_fields
from bootmix.mcmc._models.regression_data import check_data, coef_labels, scaled_problem, unit_for
from bootmix.mcmc._trace import Trace

POLYA_GAMMA_DRAWS = 2  # their version. In 1, rows draw one at a time, with no over-relaxation.


@scipy_seeding
@with_shared_text
def sample_linear_regression(
    X: Any,
    y: Any,
    n_draws: int,
    *,
    fit_intercept: bool = True,
    prior_mean: Any = None,
    prior_cov: Any = None,
    noise_prior: Any = None,
    n_chains: int = 4,
    n_warmup: int = 500,
    thin: int = 1,
    rng: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
) -> Trace:
    """Draw from the posterior of a linear regression, by Gibbs sampling.

    The data are read once at the start, so the cost of a step does not depend on the number of
    rows.

    Parameters
    ----------
    X : array_like of shape (n_samples, n_features)
        The predictors. If it is a DataFrame, its columns become the `labels` of the coefficients.
    y : array_like of shape (n_samples,)
        The response.
    {n_draws}
    fit_intercept : bool, default True
        Whether the model has an intercept, whose prior is flat. For another prior, turn this off,
        add a column of ones to `X`, and set `prior_cov`.
    prior_mean : float or array_like of shape (n_features,), optional
        The mean of the Gaussian prior of the coefficients, by default 0.
    prior_cov : float, or array_like of shape (n_features,) or (n_features, n_features), optional
        The variance, variances or covariance matrix of that prior. By default the coefficients are
        independent, with standard deviation ``100 * sd(y) / sd(column)``.
    noise_prior : pair of floats, optional
        The shape and scale of the inverse-gamma prior of the noise variance. The default is
        ``(0.01, 0.01 * s2)``, where s2 is the least-squares estimate of that variance. If the
        estimate has no degrees of freedom, the default is ``(1, var(y) / 2)``.
    {model_chains}
    {running}

    Returns
    -------
    Trace
        The draws, with the blocks "coef", "intercept" (if there is one) and "noise_variance".

    {convergence_warning}

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mcmc import sample_linear_regression
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    >>> trace = sample_linear_regression(x[:, None], 2 * x + noise, 1000, rng=0)
    >>> print(trace["coef"].mean().round(1), trace["noise_variance"].mean().round(1))
    2.0 1.0
    """
    runner = ChainRunner(n_draws, n_chains, n_warmup, thin, progress)
    runner.labels = coef_labels(X)
    X, y = check_data(X, y, y_numeric=True)
    y, d, intercept = y.astype(np.float64), X.shape[1], bool(fit_intercept)
    runner.allocate(_blocks(d, intercept) | {"noise_variance": ()})
    data = {"X": X, "y": y, "fit_intercept": intercept, "noise_prior": noise_prior}
    data |= {"prior_mean": prior_mean, "prior_cov": prior_cov}
    with serial_blas(), runner.begin("sample_linear_regression", rng, checkpoint, **data):
        y_unit = float(unit_for(np.abs(y).max()))
        y = y / y_unit
        y_spread = float(spread(y, intercept))
        if not 1e-153 < y_spread * y_unit < 1e153:
            raise ValueError(
                f"y is on a scale of {y_spread * y_unit:.0e}, so its noise variance is beyond the "
                "range of floats. Rescale y."
            )
        effect = 100 * y_spread
        X, prior, units = scaled_problem(X, intercept, prior_mean, prior_cov, effect, y_unit)
        scatter = reduce_rows(X, y, None, intercept)
        noise = max(LeastSquaresFit(scatter).noise_variance[0], scatter.variance_floor()[0])
        if noise_prior is None:
            noise_prior = (0.01, 0.01 * noise) if noise < np.inf else (1, y_spread**2 / 2)
        else:
            noise_prior = _checked_noise_prior(noise_prior) / [1, y_unit] / [1, y_unit]
        sampler = LinearSampler(scatter, prior, noise_prior, units, y_unit)
        start, whitened = 1 / min(noise, y_spread**2), np.zeros((1, d + intercept))
        sampler.state = new_state(runner.n_chains, noise_precision=start, whitened=whitened)
        runner.run(sampler)
    _require_in_range(runner.draws)
    return runner.trace(sampler)


def _blocks(d: int, intercept: bool) -> dict[str, tuple[int, ...]]:
    return {"coef": (d,), "intercept": ()} if intercept else {"coef": (d,)}


def _require_in_range(draws: Array) -> None:
    if not np.isfinite(draws).all():
        raise ValueError(
            "The draws overflowed, because the data or the prior is on an extreme scale. Rescale "
            "X and y, or bring the prior nearer to them."
        )


def _checked_noise_prior(values: Any) -> Array:
    prior = numeric_array(values, "`noise_prior`")
    if prior.shape != (2,) or not (prior.min() > 0 and prior.max() < np.inf):
        raise ValueError(
            "`noise_prior` must be a positive shape and scale, such as (1, 0.5), not "
            f"{values!r:.60}."
        )
    return prior


class LinearSampler(Sampler):
    """Along the principal axes of the whitened X, the coefficients are independent given the noise.

    The last axis, if there is an intercept, is the fit at the mean of X.
    """

    def __init__(
        self, scatter: Scatter, prior: Prior, noise_prior: Any, coef_units: Array, y_unit: float
    ) -> None:
        d, p = len(prior.mean), len(prior.mean) + scatter.intercept
        left, values, axes = np.linalg.svd(prior.whiten(scatter.root))
        singular, targets = np.zeros((2, p))
        singular[: len(values)], singular[d:] = values, np.sqrt(scatter.count)
        targets[: len(values)] = left.T @ (scatter.rotated[:, 0] - scatter.root @ prior.mean)

        moves = axes @ prior.whiten(np.eye(d)).T
        basis = np.block([[moves, -moves @ scatter.x_mean[:, None]], [np.zeros(d), 1]])
        origin = np.append(prior.mean, scatter.y_mean - scatter.x_mean @ prior.mean)
        # Along an axis where the prior is vastly wider than the likelihood, squares would overflow.
        stretch, units = np.maximum(unit_for(singular), 1), np.append(coef_units, y_unit)[:p]
        self.model = {
            "origin": origin[:p] * units,
            "basis": np.ascontiguousarray(basis[:p, :p] / stretch[:, None] * units),
            "singular": singular / stretch,
            "targets": targets,
            "prior": (np.arange(p) < d) / stretch / stretch,
            "leftover": scatter.leftover[0],
            "shape": noise_prior[0] + scatter.count / 2,
            "scale": noise_prior[1],
            "y_unit": y_unit,
        }
        self.seconds = 1e-9 * (50 + 8 * d + d * d / 4)

    def advance(self, schedule: Schedule, kept: Kept, threads: int) -> None:
        fields = numeric_fields(self.state)
        kernels.regressions.linear_steps(schedule, kept.draws, threads, **self.model, **fields)


@scipy_seeding
@with_shared_text
def sample_logistic_regression(
    X: Any,
    y: Any,
    n_draws: int,
    *,
    method: str = "metropolis",
    fit_intercept: bool = True,
    prior_mean: Any = None,
    prior_cov: Any = None,
    n_chains: int = 4,
    n_warmup: int = 500,
    thin: int = 1,
    rng: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
) -> Trace:
    """Draw from the posterior of a two-class logistic regression.

    Parameters
    ----------
    X : array_like of shape (n_samples, n_features)
        The predictors. If it is a DataFrame, its columns become the `labels` of the coefficients.
    y : array_like of shape (n_samples,)
        The labels, of two classes. The model gives the probability of the later class in sort
        order.
    {n_draws}
    method : {"metropolis", "gibbs"}, default "metropolis"
        "metropolis" proposes independent points from Laplace's approximation, with Student's tails
        of ``5 + n_features`` degrees of freedom, and warns if under 20% are accepted. "gibbs" is
        exact Polya-Gamma Gibbs sampling with over-relaxation, which suits many predictors and
        posteriors that are far from Gaussian.
    fit_intercept : bool, default True
        Whether the model has an intercept, whose prior is flat. For another prior, turn this off,
        add a column of ones to `X`, and set `prior_cov`.
    prior_mean : float or array_like of shape (n_features,), optional
        The mean of the Gaussian prior of the coefficients, by default 0.
    prior_cov : float, or array_like of shape (n_features,) or (n_features, n_features), optional
        The variance, variances or covariance matrix of that prior. By default the coefficients are
        independent, with standard deviation ``2.5 / sd(column)``.
    {model_chains}
    {running}

    Returns
    -------
    Trace
        The draws, with the blocks "coef" and, if there is one, "intercept".

    {convergence_warning}

    Examples
    --------
    >>> from bootmix.mcmc import sample_logistic_regression
    >>> X, y = [[0]] * 40 + [[1]] * 40, [0] * 30 + [1] * 10 + [0] * 10 + [1] * 30
    >>> print(sample_logistic_regression(X, y, 2000, rng=0)["coef"].mean().round(1))
    2.2
    """
    if method not in ("metropolis", "gibbs"):
        raise ValueError(f"`method` must be 'metropolis' or 'gibbs', not {method!r}.")
    runner = ChainRunner(n_draws, n_chains, n_warmup, thin, progress)
    runner.labels = coef_labels(X)
    X, y = check_data(X, y, y_numeric=False)
    classes, labels = encode_classes(y)
    if len(classes) > 2:
        raise ValueError(
            f"`y` must have two classes, not {len(classes)}. Compare one class with the rest, as "
            "in `y == label`."
        )
    d, intercept = X.shape[1], bool(fit_intercept)
    runner.allocate(_blocks(d, intercept), scratch=(d + 14) * (d + 138) + 512)
    dof = 5 + d if method == "metropolis" else 0
    stored = stored_settings(checkpoint)
    version = stored.get("draws", 1) if stored else POLYA_GAMMA_DRAWS
    if method == "gibbs" and version > 1:
        runner.settings["draws"] = POLYA_GAMMA_DRAWS
    data = {"X": X, "y": labels, "fit_intercept": intercept, "method": method}
    data |= {"prior_mean": prior_mean, "prior_cov": prior_cov}
    with serial_blas(), runner.begin("sample_logistic_regression", rng, checkpoint, **data) as seed:
        X, prior, units = scaled_problem(X, intercept, prior_mean, prior_cov, 2.5)
        sampler = LogisticSampler(X, labels, prior, intercept, dof, units, version)
        generators = chain_generators(seed, runner.n_chains)
        starts = [[*generator.normal(size=d + intercept), 1, 0] for generator in generators]
        sampler.state = new_state(runner.n_chains, accepted=0, whitened=np.array(starts))
        runner.run(sampler)
    _require_in_range(runner.draws)
    accepted, steps, problem = sampler.state["accepted"], runner.n_draws * runner.thin, ""
    if steps >= 200 and (rate := accepted.mean() / steps) < 0.2:
        problem = (
            f"Only {rate:.0%} of the proposals were accepted: the posterior is far from Gaussian, "
            "and its tails may be missed. Use method='gibbs'."
        )
    return runner.trace(sampler, accepted, problem)


class LogisticSampler(Sampler):
    """In the coordinates where Laplace's approximation is standard normal."""

    def __init__(
        self,
        X: Array,
        labels: Array,
        prior: Prior,
        intercept: bool,
        dof: float,
        units: Array,
        version: int,
    ) -> None:
        n, d = X.shape
        likelihood = LogisticLikelihood(Rows(X), labels, 2, intercept)
        laplace = Laplace(likelihood, prior)
        optimum, _ = laplace.fit(1.0)
        frame = np.c_[optimum.last.inverse[0], optimum.theta]  # the coefficients are frame (u, 1)
        p = len(frame)
        margins = frame[:d].T @ (X - likelihood.origin).T + frame[d:].sum(axis=0)[:, None]
        margins *= 2 * labels - 1
        from_prior = frame - np.outer(laplace.centre, np.arange(p + 1) == p)
        frame[d:] -= likelihood.origin @ frame[:d]
        frame[:d] *= units[:, None]
        penalty = from_prior.T @ laplace.penalty @ from_prior
        self.model = {
            "origin": frame[:, p].copy(),
            "basis": frame[:, :p].T.copy(),
            "tiles": pack_tiles(margins),
            "n_rows": n,
            "penalty": penalty,
            "half_sums": margins[:p].sum(axis=1) / 2,
            "dof": dof,
            "reflection": 0 if dof or version == 1 else best_reflection(margins, penalty),
            "version": version,
        }
        self.seconds = 1e-9 * n * (1 + 0.05 * d if dof else 10 + 0.04 * d * d) + 2e-7

    def advance(self, schedule: Schedule, kept: Kept, threads: int) -> None:
        fields = numeric_fields(self.state)
        kernels.regressions.logistic_steps(schedule, kept.draws, threads, **self.model, **fields)


def best_reflection(margins: Array, penalty: Array) -> float:
    """How far to over-relax the coefficients (Adler 1981). Any amount leaves the sampler exact.

    Along an axis where the Polya-Gamma weights give a times the posterior's precision, successive
    draws have a correlation near 1 - (1 + reflection) / a. This makes the largest in size least.
    """
    tilts = np.maximum(np.abs(margins[-1]), 1e-8)  # at the mode
    weighted = margins[:-1] * np.sqrt(np.tanh(tilts / 2) / (2 * tilts))
    least, most = np.linalg.eigvalsh(weighted @ weighted.T + penalty[:-1, :-1])[[0, -1]]
    return float(np.clip(2 * least * most / (least + most) - 1, 0, 0.8))
