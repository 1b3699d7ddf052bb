"""`sample_linear_regression`."""

from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array, spread
from bootmix._core.blas import serial_blas
from bootmix._core.seeds import scipy_seeding
from bootmix._validation.arrays import numeric_array
from bootmix.linear_model._fitting.prior import Prior
from bootmix.linear_model._fitting.scatter import Scatter, reduce_rows
from bootmix.linear_model._fitting.solution import LeastSquaresFit
from bootmix.mcmc._driver.chains import ChainRunner
from bootmix.mcmc._driver.sampler import Sampler, Schedule
from bootmix.mcmc._driver.state import new_state, numeric_fields
from bootmix.mcmc._models.regression_data import (
    blocks_for,
    check_data,
    require_in_range,
    scaled_problem,
    unit_for,
)
from bootmix.mcmc._trace import Trace


@scipy_seeding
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
    """Gibbs-sample a linear regression. After one pass, no step touches the data.

    Parameters
    ----------
    X : array_like of shape (n_samples, n_features)
    y : array_like of shape (n_samples,)
    n_draws : int
        Kept for each chain.
    fit_intercept : bool, default True
        The intercept's prior is flat. For another, add a column of ones, and set `prior_cov`.
    prior_mean, prior_cov : number, vector or matrix, optional
        The Gaussian prior of the coefficients. By default they are independent, with mean 0 and
        standard deviation 100 sd(y) / sd(column).
    noise_prior : (shape, scale), optional
        The inverse-gamma prior of the noise variance. The default is (0.01, 0.01 s^2), with s^2 the
        least-squares estimate; if that has no degrees of freedom, it is (1, var(y) / 2).
    n_chains, n_warmup, thin, rng, progress, checkpoint
        As for `metropolis_hastings`.

    Returns
    -------
    Trace
        With the blocks "coef", "intercept" and "noise_variance".

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mcmc import sample_linear_regression
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    >>> trace = sample_linear_regression(x[:, None], 2 * x + noise, 1000, rng=0)
    >>> print(trace["coef"].mean().round(1), trace["noise_variance"].mean().round(1))
    2.0 1.0
    """
    runner, intercept = (
        ChainRunner(n_draws, n_chains, n_warmup, thin, progress),
        bool(fit_intercept),
    )
    X, y = check_data(X, y, y_numeric=True)
    y, d = y.astype(np.float64), X.shape[1]
    draws = runner.allocate(d + intercept + 1)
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
        X, prior, units = scaled_problem(
            X, intercept, prior_mean, prior_cov, 100 * y_spread, y_unit
        )
        scatter = reduce_rows(X, y, None, intercept)
        noise = max(LeastSquaresFit(scatter).noise_variance[0], scatter.variance_floor()[0])
        if noise_prior is None:
            noise_prior = (0.01, 0.01 * noise) if noise < np.inf else (1, y_spread**2 / 2)
        else:
            noise_prior = _checked_noise_prior(noise_prior) / [1, y_unit] / [1, y_unit]
        sampler = LinearSampler(scatter, prior, noise_prior, units, y_unit)
        start, whitened = 1 / min(noise, y_spread**2), np.zeros((1, d + intercept))
        sampler.state = new_state(runner.n_chains, noise_precision=start, whitened=whitened)
        runner.run(sampler, draws)
    require_in_range(draws)
    return runner.trace(sampler, draws, None, {**blocks_for(d, intercept), "noise_variance": ()})


def _checked_noise_prior(values: Any) -> Array:
    prior = numeric_array(values, "`noise_prior`")
    if prior.shape != (2,) or not (prior.min() > 0 and prior.max() < np.inf):
        raise ValueError("`noise_prior` must be a positive shape and scale.")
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

    def advance(self, schedule: Schedule, draws: Array, threads: int) -> None:
        fields = numeric_fields(self.state)
        kernels.regressions.linear_steps(schedule, draws, threads, **self.model, **fields)
