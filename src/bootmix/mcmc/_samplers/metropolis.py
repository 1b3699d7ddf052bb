"""`metropolis_hastings`."""

from itertools import pairwise
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.kernels import metropolis as kernel
from bootmix._core.kernels.enums import Adaptation
from bootmix._core.seeds import Seed, scipy_seeding
from bootmix._validation.covariances import covariance_array
from bootmix._validation.limits import require_memory
from bootmix.mcmc._driver.chains import Plan
from bootmix.mcmc._driver.sampler import PADDING, Sampler, Schedule, chain_generators
from bootmix.mcmc._driver.segments import Stage
from bootmix.mcmc._driver.target import Target, require_finite
from bootmix.mcmc._numba.threads import turn, usable_threads
from bootmix.mcmc._samplers.proposals import Asymmetric, Independent
from bootmix.mcmc._trace import Trace


@scipy_seeding
def metropolis_hastings(
    log_density: Any,
    x0: Any,
    n_draws: int,
    *,
    n_chains: int = 4,
    n_warmup: int | None = None,
    proposal: Any = None,
    thin: int = 1,
    args: Any = (),
    vectorized: bool = False,
    rng: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
) -> Trace:
    """Draw from an unnormalised density by Metropolis-Hastings.

    Parameters
    ----------
    log_density : callable or scipy.LowLevelCallable
        ``log_density(x, *args)`` of a vector; minus infinity outside the support. A Numba
        ``@njit`` function, or a LowLevelCallable ``double (int d, double *x, void *user_data)``,
        runs on all threads without the GIL.
    x0 : float or array of shape (d,) or (n_chains, d)
        The start. Scattered starts make disagreement between chains easier to see.
    n_draws : int
        Kept for each chain.
    n_chains : int, default 4
    n_warmup : int, optional
        Steps to discard first: by default 1,000, or 500 d if that is more and `proposal` is None.
    proposal : optional
        None is a Gaussian random walk that learns its scale and covariance during warm-up and is
        then frozen. A number or a vector fixes its standard deviations, and a matrix its
        covariance. A frozen SciPy distribution is an independence proposal. A pair
        ``(draw, log_q)`` is any other: ``draw(x, rng)`` proposes, and ``log_q(to, start)`` is its
        log density.
    thin : int, default 1
        Keep one step in this many.
    args : tuple
    vectorized : bool, default False
        Whether `log_density` takes (n_chains, d) and returns a value for each row.
    rng : int, Generator, BitGenerator or SeedSequence, optional
        If it is not passed, ``np.random.seed`` governs.
    progress : bool, default False
    checkpoint : path, optional
        Save the chains in this file, and resume from it when called again.

    Returns
    -------
    Trace
        With the block "x".

    Warns
    -----
    RuntimeWarning
        Beginning "The chains may not have converged", if a chain or a parameter is stuck, R-hat is
        over 1.01, or there are too few effective draws. A run of under 50 draws is not judged.

    Examples
    --------
    >>> from bootmix.mcmc import metropolis_hastings
    >>> trace = metropolis_hastings(lambda x: -abs(x[0] - 3), 0, 10_000, rng=0)
    >>> print(trace.draws.shape, trace.draws.mean().round())
    (4, 10000, 1) 3.0
    """
    if n_warmup is None:
        n_warmup = max(1000, 500 * np.shape(np.atleast_1d(x0))[-1] * (proposal is None))
    plan = Plan(n_draws, n_chains, n_warmup, thin, progress)
    starts = plan.starts(x0)
    draws = plan.allocate(starts.shape[1])
    density = Target(log_density, args, vectorized)
    data = {"x0": starts, "args": density.args, "proposal": proposal}
    with plan.begin("metropolis_hastings", rng, checkpoint, **data) as seed:
        sampler = _Sampler(density, starts, seed)
        if proposal is None:
            sampler.learn(plan)
        else:
            sampler.adopt(proposal)
        plan.run(sampler, draws, start=plan.n_warmup * (proposal is None))
    return plan.trace(sampler, draws, sampler.state[:, 1], {"x": (sampler.d,)})


class _Sampler(Sampler):
    """The chains' state, as mcmc/metropolis.pyx reads it."""

    def __init__(self, density: Target, starts: Array, seed: Seed) -> None:
        self.density, self.seed = density, seed
        self.d = d = starts.shape[1]
        self.proposer: Asymmetric | Independent | None = None
        self.load(np.zeros((len(starts), 2 + 2 * d)))
        self.state[:, 0], self.x[:], self.scales[:] = density.check_starts(starts), starts, 1
        self.seconds = density.seconds + 5e-9 * d
        self.factor: Array | None = None
        self.together = density.vectorized
        self.mode, self.first_step = Adaptation.FROZEN, 0
        self.target = 0.234 + 0.206 / d  # near the best rate in any dimension (Gelman et al. 1996)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self.density.compiled["address"]:
            self.density.prepare(self.x[0])

    def save(self) -> Array:
        own = self.state[:, : 2 + 2 * self.d]
        return np.hstack([own, self.proposer.save(self.x)]) if self.proposer else own.copy()

    def load(self, rows: Array) -> None:
        d, (own, rest) = self.d, np.hsplit(rows, [2 + 2 * self.d])
        self.state = np.pad(own, [(0, 0), (0, 2 * d + PADDING)])
        self.x, self.scales, self.proposed = (self.state[:, 2 + i * d :][:, :d] for i in range(3))
        self.proposer = self.proposer and self.proposer.loaded(rest, self.x)

    def tuning(self) -> dict[str, Any]:
        return {"factor": self.factor, "mode": self.mode, "first_step": self.first_step}

    def recomputed(self) -> Array:
        rows = self.save()
        with self.density.turn():
            rows[:, 0] = np.ravel(self.density.on_rows(self.x.copy()))
        return rows

    def supports(self, draws: Array) -> bool:
        """A bound that has moved shows at the chains' extremes."""
        places = np.hstack([draws.argmin(axis=1), draws.argmax(axis=1)])[:, :64]
        extremes = draws[np.arange(len(draws)), places.T]
        with self.density.turn():
            return all(np.min(self.density.on_rows(points)) > -np.inf for points in extremes)

    def advance(self, schedule: Schedule, draws: Array, threads: int) -> None:
        with turn(parallel := self.density.parallel):
            if self.density.compiled["address"] and not self.proposer:
                kernel.advance(self, schedule, draws, usable_threads(parallel, threads))
            else:
                kernel.advance_in_step(self, schedule, draws)

    def frozen(self, still: Array, last: Array) -> str:
        if isinstance(self.proposer, Asymmetric):  # a discrete parameter may be all but certain
            still = still & ~self.proposer.steps_by_integers(last[0])
        if not still.any():
            return ""
        return (
            f"x[{still.sum(axis=0).argmax()}] is stuck: it never moved, though others did. Either "
            "`proposal` leaves it alone, or its steps are too small to change a number of its size."
        )

    def adopt(self, proposal: Any) -> None:
        d = self.d
        if hasattr(proposal, "rvs") and hasattr(proposal, "logpdf"):
            self.proposer = Independent(proposal, self.seed, self.x)
            return
        if isinstance(proposal, tuple | list) and list(map(callable, proposal)) == [True, True]:
            self.proposer = Asymmetric(
                proposal[0], proposal[1], chain_generators(self.seed, len(self.x))
            )
            return
        problem = (
            f"`proposal` must be a positive scale, {d} of them, a {d} x {d} covariance, a frozen "
            "SciPy distribution, or a pair of functions (draw, log_q)."
        )
        try:
            spread = covariance_array(proposal, "`proposal`", d)
        except (TypeError, ValueError):
            raise ValueError(problem) from None
        if spread.ndim == 2:
            self.factor = np.ascontiguousarray(np.linalg.cholesky(spread).T)
        else:
            self.scales[:] = spread

    def learn(self, plan: Plan) -> None:
        """Warm up: find each coordinate's scale, then the covariance in windows that double."""
        require_memory(32 * self.d**2, f"Learning a covariance in {self.d} dimensions")
        edges = (
            (plan.n_warmup * np.array([0, 0.15, 0.2, 0.25, 0.35, 0.55, 0.9, 1]))
            .astype(int)
            .tolist()
        )
        covariance, units = np.eye(self.d), np.ones(self.d)
        for stage, (start, stop) in enumerate(pairwise(edges)):
            self.mode, self.first_step = (
                Adaptation.SCALING if stage else Adaptation.BY_COORDINATE,
                start,
            )
            thin = max(1, (stop - start) // (100 * self.d))
            window = np.empty((len(self.x), max(1, (stop - start) // thin), self.d))
            plan.run_stage(self, window, Stage(range(start, stop), start, thin, final=False))
            if stage == 0:  # a step of 2.38 conditional standard deviations is accepted at 44%
                steps = self._first_steps()
                units = np.ldexp(1.0, np.frexp(steps)[1])  # which keep the squares in range
                covariance = np.diag((steps / units) ** 2) / 2.38**2
            elif stop < plan.n_warmup and self.state[:, 1].sum() > 2 * len(self.x):
                covariance = self._blend(covariance, window, units)
            else:
                continue
            self._use(covariance, units)
        self.mode, self.state[:, 1] = Adaptation.FROZEN, 0

    def _first_steps(self) -> Array:
        """The step for each coordinate. One that has run far from 1 may have much further to go."""
        steps = np.median(self.scales, axis=0)
        for j in np.flatnonzero((steps < 1e-12) | (steps > 1e12)).tolist():
            step, too_long = steps[j], self._is_too_long(j, steps[j])
            while 1e-300 < step < 1e300 and self._is_too_long(j, step) == too_long:
                step *= 0.25 if too_long else 4
            if 1e-300 < step < 1e300 and not 1e-12 < step / steps[j] < 1e12:
                steps[j] = step
        return steps

    @np.errstate(all="ignore")
    def _is_too_long(self, j: int, step: float) -> bool:
        """Whether, for most chains, the density falls steeply on both sides of coordinate j."""
        move = np.where(np.arange(self.d) == j, step, 0)
        with self.density.turn():
            sides = [np.ravel(self.density.on_rows(self.x + sign * move)) for sign in (1, -1)]
        return bool(np.mean(np.fmax(*sides) > self.state[:, 0] - 2) < 0.5)

    @serial_blas()
    @np.errstate(over="ignore", invalid="ignore")
    def _blend(self, covariance: Array, window: Array, units: Array) -> Array:
        """The window's covariance within chains, with the last as a prior worth 2 d^2 moves."""
        window = window / units
        centred = (window - window.mean(axis=1, keepdims=True)).reshape(-1, self.d)
        share = 1 / (1 + 2 * self.d**2 / self.state[:, 1].sum())
        last = covariance * min(1, np.median(self.scales) ** 2 * self.d / 2.38**2)
        return share * centred.T @ centred / len(centred) + (1 - share) * last

    @serial_blas()
    def _use(self, covariance: Array, units: Array) -> None:
        require_finite("the chains during warm-up", covariance.diagonal())
        steadied = covariance + 1e-13 * np.diag(covariance.diagonal()) + 1e-300 * np.eye(self.d)
        self.factor = np.ascontiguousarray(np.linalg.cholesky(steadied).T * units)
        self.scales[:], self.state[:, 1] = 2.38 / np.sqrt(self.d), 0
