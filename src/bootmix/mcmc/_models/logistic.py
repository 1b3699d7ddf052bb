"""`sample_logistic_regression`."""

from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.seeds import Seed, scipy_seeding
from bootmix._execution.rows import Rows, pack_tiles
from bootmix.linear_model._bayesian_logistic import Laplace
from bootmix.linear_model._data import encode_classes
from bootmix.linear_model._newton import Likelihood
from bootmix.linear_model._prior import Prior
from bootmix.mcmc._driver.chains import Plan
from bootmix.mcmc._driver.sampler import PADDING, Sampler, Schedule, chain_generators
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
    plan, intercept = Plan(n_draws, n_chains, n_warmup, thin, progress), bool(fit_intercept)
    X, y = check_data(X, y, y_numeric=False)
    classes, labels = encode_classes(y)
    if len(classes) > 2:
        raise ValueError(f"y must have two classes, not {len(classes)}.")
    d = X.shape[1]
    draws = plan.allocate(d + intercept, scratch=(d + 3) * (d + 139) + 512)
    dof = 5 + d if method == "metropolis" else 0
    data = {"X": X, "y": labels, "fit_intercept": intercept, "method": method}
    data |= {"prior_mean": prior_mean, "prior_cov": prior_cov}
    with serial_blas(), plan.begin("sample_logistic_regression", rng, checkpoint, **data) as seed:
        X, prior, units = scaled_problem(X, intercept, prior_mean, prior_cov, 2.5)
        sampler = _Sampler(X, labels, prior, intercept, dof, seed, plan.n_chains)
        sampler.basis[:, :d] *= units
        sampler.origin[:d] *= units
        plan.run(sampler, draws)
    require_in_range(draws)
    steps, problem = plan.n_draws * plan.thin, ""
    if steps >= 200 and (rate := sampler.state[:, 0].mean() / steps) < 0.2:
        problem = (
            f"Only {rate:.0%} of the proposals were accepted: the posterior is far from Gaussian, "
            "and its tails may be missed. Use method='gibbs'."
        )
    return plan.trace(sampler, draws, sampler.state[:, 0], blocks_for(d, intercept), problem)


class _Sampler(Sampler):
    """In the coordinates where Laplace's approximation is standard normal."""

    def __init__(
        self,
        X: Array,
        labels: Array,
        prior: Prior,
        intercept: bool,
        dof: float,
        seed: Seed,
        n_chains: int,
    ) -> None:
        (self.n, d), self.dof, self.seed = X.shape, dof, seed
        likelihood = Likelihood(Rows(X), labels, 2, intercept)
        laplace = Laplace(likelihood, prior)
        optimum, _ = laplace.fit(1.0)
        frame = np.c_[optimum.last.inverse[0], optimum.theta]  # the coefficients are frame (u, 1)
        p = len(frame)
        margins = frame[:d].T @ (X - likelihood.origin).T + frame[d:].sum(axis=0)[:, None]
        margins *= 2 * labels - 1
        self.tiles, self.half_sums = pack_tiles(margins), margins[:p].sum(axis=1) / 2
        from_prior = frame - np.outer(laplace.centre, np.arange(p + 1) == p)
        self.penalty = from_prior.T @ laplace.penalty @ from_prior

        frame[d:] -= likelihood.origin @ frame[:d]
        self.basis, self.origin = frame[:, :p].T.copy(), frame[:, p].copy()
        self.state = np.zeros((n_chains, p + 3 + PADDING))
        self.state[:, 1 : 1 + p] = [g.normal(size=p) for g in chain_generators(seed, n_chains)]
        self.state[:, 1 + p] = 1
        self.seconds = 1e-9 * self.n * (1 + 0.1 * d if dof else 100 + 0.03 * d * d) + 2e-7

    def advance(self, schedule: Schedule, draws: Array, threads: int) -> None:
        kernels.regressions.advance_logistic(self, schedule, draws, threads)
