"""`sample_logistic_regression`."""

from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.seeds import scipy_seeding
from bootmix._execution.rows import Rows, pack_tiles
from bootmix.linear_model._bayesian_logistic import Laplace
from bootmix.linear_model._fitting.data import encode_classes
from bootmix.linear_model._fitting.newton import LogisticLikelihood
from bootmix.linear_model._fitting.prior import Prior
from bootmix.mcmc._driver.chains import ChainRunner
from bootmix.mcmc._driver.sampler import Sampler, Schedule, chain_generators
from bootmix.mcmc._driver.state import new_state, numeric_fields
from bootmix.mcmc._models.regression_data import (
    blocks_for,
    check_data,
    require_in_range,
    scaled_problem,
)
from bootmix.mcmc._trace import Trace


@scipy_seeding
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
    """Sample the posterior of a two-class logistic regression.

    Parameters
    ----------
    X : array_like of shape (n_samples, n_features)
    y : array_like of shape (n_samples,)
        Two classes; the model is for the later in sort order.
    n_draws : int
        Kept for each chain.
    method : {"metropolis", "gibbs"}, default "metropolis"
        Independence Metropolis, which proposes from Laplace's approximation with Student's tails
        (5 + n_features degrees of freedom); or exact Polya-Gamma Gibbs, which suits many
        predictors and posteriors far from Gaussian.
    fit_intercept : bool, default True
        The intercept's prior is flat. For another, add a column of ones, and set `prior_cov`.
    prior_mean, prior_cov : number, vector or matrix, optional
        The Gaussian prior of the coefficients. By default they are independent, with mean 0 and
        standard deviation 2.5 / sd(column).
    n_chains, n_warmup, thin, rng, progress, checkpoint
        As for `metropolis_hastings`.

    Returns
    -------
    Trace
        With the blocks "coef" and "intercept".

    Examples
    --------
    >>> from bootmix.mcmc import sample_logistic_regression
    >>> X, y = [[0]] * 40 + [[1]] * 40, [0] * 30 + [1] * 10 + [0] * 10 + [1] * 30
    >>> print(sample_logistic_regression(X, y, 2000, rng=0)["coef"].mean().round(1))
    2.2
    """
    if method not in ("metropolis", "gibbs"):
        raise ValueError(f"`method` must be 'metropolis' or 'gibbs', not {method!r}.")
    runner, intercept = (
        ChainRunner(n_draws, n_chains, n_warmup, thin, progress),
        bool(fit_intercept),
    )
    X, y = check_data(X, y, y_numeric=False)
    classes, labels = encode_classes(y)
    if len(classes) > 2:
        raise ValueError(f"y must have two classes, not {len(classes)}.")
    d = X.shape[1]
    draws = runner.allocate(d + intercept, scratch=(d + 3) * (d + 139) + 512)
    dof = 5 + d if method == "metropolis" else 0
    data = {"X": X, "y": labels, "fit_intercept": intercept, "method": method}
    data |= {"prior_mean": prior_mean, "prior_cov": prior_cov}
    with serial_blas(), runner.begin("sample_logistic_regression", rng, checkpoint, **data) as seed:
        X, prior, units = scaled_problem(X, intercept, prior_mean, prior_cov, 2.5)
        sampler = LogisticSampler(X, labels, prior, intercept, dof, units)
        generators = chain_generators(seed, runner.n_chains)
        starts = [[*generator.normal(size=d + intercept), 1, 0] for generator in generators]
        sampler.state = new_state(runner.n_chains, accepted=0, whitened=np.array(starts))
        runner.run(sampler, draws)
    require_in_range(draws)
    accepted, steps, problem = sampler.state["accepted"], runner.n_draws * runner.thin, ""
    if steps >= 200 and (rate := accepted.mean() / steps) < 0.2:
        problem = (
            f"Only {rate:.0%} of the proposals were accepted: the posterior is far from Gaussian, "
            "and its tails may be missed. Use method='gibbs'."
        )
    return runner.trace(sampler, draws, accepted, blocks_for(d, intercept), problem)


class LogisticSampler(Sampler):
    """In the coordinates where Laplace's approximation is standard normal."""

    def __init__(
        self, X: Array, labels: Array, prior: Prior, intercept: bool, dof: float, units: Array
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
        self.model = {
            "origin": frame[:, p].copy(),
            "basis": frame[:, :p].T.copy(),
            "tiles": pack_tiles(margins),
            "n_rows": n,
            "penalty": from_prior.T @ laplace.penalty @ from_prior,
            "half_sums": margins[:p].sum(axis=1) / 2,
            "dof": dof,
        }
        self.seconds = 1e-9 * n * (1 + 0.1 * d if dof else 100 + 0.03 * d * d) + 2e-7

    def advance(self, schedule: Schedule, draws: Array, threads: int) -> None:
        fields = numeric_fields(self.state)
        kernels.regressions.logistic_steps(schedule, draws, threads, **self.model, **fields)
