"""Resample weighted particles, and move them until they have forgotten where they were."""

import math
from typing import NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import draw_seed
from bootmix._core.threads import thread_count
from bootmix.mcmc._smc.model import Model, Particles

GOOD_FIT = 0.45  # the acceptance rate of fresh draws above which the mixture needs little help
LOCAL_ACCEPTANCE = 0.45  # at which the size of local steps aims
AMPLE_FIT = 3000  # particles for one mixture
MOST_SPLIT = 80  # parameters, beyond which a search for components takes seconds and seldom pays
MOST_FORCED = 12  # parameters, beyond which splitting without a gain leads to none
EVEN_SHARE = 0.15  # of the mixture's weight, which its components share equally

Mixtures = tuple[Array, Array, Array]  # for each half: weights, means and whitenings


class Stage(NamedTuple):
    start: Particles  # as resampled
    end: Particles
    correlation: float  # of their log-likelihoods
    # The log of the target over the mixture, at each start and at a fresh draw from the mixture.
    log_ratios: tuple[Array, Array]


class Proposals(NamedTuple):
    particles: Particles
    log_mixtures: Array  # at each particle, and at its proposal
    thresholds: Array


class Mover:
    """It holds one run's random numbers, and what its moves have learnt."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.model, self.rng, self.seed = model, rng, draw_seed(rng)
        self.n_sweeps, self.accepted = 0, 0.0
        self.failures: list[Array] = []  # the proposals that were rejected for an error or NaN
        self.step_size, self.fresh_rate, self.n_components = 1.0, 1.0, 1

    def renew(self, old: Particles, log_weights: Array, n: int, power: float, most: float) -> Stage:
        """n particles for this power of the likelihood, with a correlation of at `most` this.

        Each half of the particles takes its proposals from a fit to the other. One fitted to the
        particle itself would be too ready to move it in from the tails, which raises the evidence.
        """
        half, d = len(old.points) // 2, old.points.shape[1]
        mixtures = self._fit(old.points, log_weights, half)
        parents = _systematic(log_weights, n, self.rng)
        start, now, boundary = old.take(parents), old.take(parents), int(parents.searchsorted(half))
        most += math.sqrt(2 * math.log(d + 1) / n)  # which noise alone would give
        floor, last = start.log_priors.min(), 40 + 4 * d
        for sweep in range(last + 1):
            step_size = 0 if self._is_fresh(sweep) else self.step_size
            new, log_mixtures, thresholds = self._propose(now, boundary, mixtures, step_size, floor)
            count, faulty = kernels.particles.accept(*now, *new, thresholds, power, floor)
            if faulty >= 0:
                self.model.refuse(new.points[faulty], new.log_likelihoods[faulty])
            if (failed := ~(new.log_likelihoods < np.inf) & np.isfinite(new.log_priors)).any():
                self.failures.append(new.points[failed])
            if not sweep:
                at_start = start.log_priors + power * start.log_likelihoods - log_mixtures[:, 0]
                at_draws = new.log_priors + power * new.log_likelihoods - log_mixtures[:, 1]
            self._learn(not step_size, count / n)
            unmoved = np.count_nonzero(now.points[:, 0] == start.points[:, 0]) / n
            if unmoved <= most or sweep == last:
                correlation = _correlation(
                    start.log_likelihoods[:, None], now.log_likelihoods[:, None]
                )
                if correlation <= most and _correlation(start.points, now.points) <= most:
                    break
        return Stage(start, now, correlation, (at_start, at_draws))

    def _fit(self, points: Array, log_weights: Array, half: int) -> Mixtures:
        d = points.shape[1]
        if (stride := half // max(AMPLE_FIT, 50 * d)) > 1:
            points, log_weights = points[::stride].copy(), log_weights[::stride].copy()
            half = -(-half // stride)
        n, edges = len(points), np.array([0, half, len(points)], np.int64)
        most = min(max(1, half // (d + 8)), kernels.splitting.MOST_COMPONENTS)
        most = most if d <= MOST_SPLIT else 1
        n_forced = 2 * (self.fresh_rate < GOOD_FIT and d <= MOST_FORCED)
        threads = min(2, _threads(1e-9 * n * (d + 5) ** 2))
        found = kernels.splitting.fit_mixtures(points, log_weights, edges, most, n_forced, threads)
        weights, is_used = found[0], found[0] > 0
        self.n_components = int(is_used.sum(axis=1).max())
        weights += EVEN_SHARE * (is_used / is_used.sum(axis=1, keepdims=True) - weights)
        return found

    def _is_fresh(self, sweep: int) -> bool:
        """Fresh draws cross between modes. Local steps free the particles that those leave."""
        if self.fresh_rate > GOOD_FIT:
            return sweep % 4 != 3
        return sweep % (2 if self.fresh_rate > 0.05 else 5) == 0

    def _propose(
        self, now: Particles, boundary: int, mixtures: Mixtures, step_size: float, floor: float
    ) -> Proposals:
        (n, d), addresses = now.points.shape, self.model.addresses(len(now.points))
        new, log_mixtures = Particles(*map(np.empty_like, now)), np.empty((n, 2))
        seconds = 5e-8 + 1e-9 * d * d + self.model.point_seconds * bool(addresses[0])
        dof = d + 8.0  # at which the t's wider range of distances costs little in any dimension
        how = boundary, *mixtures, dof, step_size, self.seed, self.n_sweeps, *addresses
        out = *new, log_mixtures, (thresholds := np.empty(n))
        kernels.particles.propose(now.points, *how, *out, _threads(n * seconds))
        self.model.raise_failure()
        if not addresses[0]:
            new = self.model.evaluate(new.points, floor)
        return Proposals(new, log_mixtures, thresholds)

    def _learn(self, is_fresh: bool, rate: float) -> None:
        self.n_sweeps, self.accepted = self.n_sweeps + 1, self.accepted + rate
        if is_fresh:
            self.fresh_rate = rate
        else:
            self.step_size = min(
                1, max(1e-12, self.step_size * math.exp(2 * (rate - LOCAL_ACCEPTANCE)))
            )


def _threads(seconds: float) -> int:
    """These calls are so many that each thread must have about half a millisecond of work."""
    return thread_count(seconds / 25)


def _correlation(before: Array, after: Array) -> float:
    return kernels.particles.greatest_correlation(before, after)


def _systematic(log_weights: Array, n: int, rng: np.random.Generator) -> Array:
    """The parents of n particles, in order, so that relatives stay side by side."""
    sums = np.exp(log_weights - log_weights.max()).cumsum()
    return sums.searchsorted((np.arange(n) + (1 - rng.random())) / n * sums[-1])
