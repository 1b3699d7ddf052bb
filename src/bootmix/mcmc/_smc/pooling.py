"""Join the runs into one sample, and find its evidence."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtr, stdtrit

from bootmix._core.arrays import Array
from bootmix.mcmc._smc.model import Model, Particles
from bootmix.mcmc._smc.moves import Mover
from bootmix.mcmc._smc.tempering import Run

MOST_CORRELATION = 0.05  # that a round of moves may leave
MOST_ROUNDS = 32
MOST_FAILURES = 0.003  # as a share of the proposals
CLOSE_FIT = 0.7  # the acceptance rate of draws from one component, above which no particles lag
LEAST_OVERLAP = 25  # of the two samples of a bridge, as a number of points


class Estimate(NamedTuple):
    log_evidence: float
    error: float


class Pooled(NamedTuple):
    particles: Particles  # equally weighted, and in the order of the runs
    tempered: Estimate
    bridged: Estimate | None  # unless the mixture fits too poorly
    is_settled: bool
    failure: Array | None  # a point where the likelihood fails, if many proposals met such points

    @property
    def estimate(self) -> Estimate:
        """The better of the two. If they differ by more than noise, the rest counts as error."""
        tempered, bridged = self.tempered, self.bridged
        if bridged is None:
            return tempered
        gap = abs(bridged.log_evidence - tempered.log_evidence)
        unexplained = max(0, gap - 3 * math.hypot(bridged.error, tempered.error))
        best = bridged if bridged.error < tempered.error else tempered
        return Estimate(best.log_evidence, math.hypot(best.error, unexplained / 2))


@np.errstate(all="ignore")
def pool(model: Model, runs: list[Run], rng: np.random.Generator) -> Pooled:
    """Resample the runs in proportion to their evidences, and move all particles together.

    Those moves propose from every mode that any run found, and so put right its weight. They go
    on until the evidence is what it was after half as many rounds, and after a quarter.
    """
    particles = Particles.joined([run.particles for run in runs])
    n, mover = len(particles.points), Mover(model, rng)
    logs = np.array([run.outcome.log_evidence for run in runs])
    mover.fresh_rate = min(run.outcome.acceptance_rate for run in runs)
    log_weights, bridges, is_settled = np.repeat(logs, n // len(runs)), [], False
    for rounds in range(1, MOST_ROUNDS + 1):
        stage = mover.renew(particles, log_weights, n, 1.0, MOST_CORRELATION)
        particles, log_weights = stage.end, np.zeros(n)
        if rounds.bit_count() == 1:
            bridges.append(bridged := bridge(*stage.log_ratios, len(runs)))
            is_settled = rounds > 1 and _is_like(bridged, bridges[-2])
            is_quick = rounds == 2 and mover.n_components == 1 and mover.fresh_rate > CLOSE_FIT
            if is_settled and (is_quick or (rounds > 2 and _is_like(bridged, bridges[-3]))):
                break
    # The mean of the evidences is unbiased, which the mean of their logs is not.
    log_mean = logs.max() + math.log(np.exp(logs - logs.max()).mean())
    error = _error(logs, float(np.mean([run.outcome.variance for run in runs])))
    fails_often = sum(map(len, mover.failures)) > MOST_FAILURES * n * mover.n_sweeps
    failure = mover.failures[-1][0] if fails_often else None
    return Pooled(particles, Estimate(float(log_mean), error), bridged, is_settled, failure)


def bridge(at_posterior: Array, at_draws: Array, n_chains: int) -> Estimate | None:
    """Meng and Wong's (1996) optimal bridge between the posterior and a density q.

    It takes the log of the unnormalised posterior over q, at equally many draws from each.
    """
    centre = np.median(at_posterior)
    at_posterior = at_posterior - centre
    at_draws = np.where(at_draws < np.inf, at_draws - centre, -np.inf)

    def terms(log_evidence: float) -> Array:
        return expit(np.array([at_draws - log_evidence, log_evidence - at_posterior]))

    def balance(log_evidence: float) -> float:
        return float(np.subtract(*terms(log_evidence).sum(axis=1)))

    if not balance(-50) > 0 > balance(50):
        return None
    found = terms(root := brentq(balance, -50, 50, xtol=1e-9))
    if (slope := (found * (1 - found)).sum()) < LEAST_OVERLAP:
        return None
    influences = (found[0] - found[1]).reshape(n_chains, -1) * (len(at_draws) / slope)
    variance = influences.var() / influences.shape[1]
    return Estimate(float(centre + root), _error(influences.mean(axis=1), variance))


def _error(estimates: Array, variance: float) -> float:
    """That of their mean, given a `variance` for each that is steady but may be too low.

    A few estimates say little about their own spread. So only what that has beyond its usual
    noise is added, and it is widened as Student's t is at two standard errors.
    """
    dof = len(estimates) - 1
    excess = max(0, estimates.var(ddof=1) - variance * (1 + math.sqrt(2 / dof)))
    widening = (stdtrit(max(dof, 3), ndtr(2)) / 2) ** 2
    return math.sqrt((variance + widening * excess) / len(estimates))


def _is_like(one: Estimate | None, other: Estimate | None) -> bool:
    if one is None or other is None:
        return one is other
    return abs(one.log_evidence - other.log_evidence) < 3 * one.error
