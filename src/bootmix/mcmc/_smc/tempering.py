"""One run: from the prior to the posterior, by raising the likelihood's power in stages."""

import math
from typing import NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix.mcmc._smc.model import Model, Particles
from bootmix.mcmc._smc.moves import Mover

EFFECTIVE_SHARE = 0.55  # of the particles, after each stage's weights
MOST_CORRELATION = 0.2  # that the moves of a stage may leave
MOST_ROUNDS, MOST_EMPTY_ROUNDS = 1000, 100  # of draws from the prior
FEWEST_POSSIBLE = 10


class Outcome(NamedTuple):
    log_evidence: float
    variance: float  # of that, as the run's own weights and moves suggest
    acceptance_rate: float
    correlation: float  # the most that any stage's moves left in the log-likelihood
    power: float  # that the stages reached, which is 1 unless they ran out


class Run(NamedTuple):
    particles: Particles
    outcome: Outcome


@np.errstate(all="ignore")
def temper(model: Model, n: int, rng: np.random.Generator) -> Run:
    particles, share = _from_prior(model, n, rng)
    log_evidence, variance = math.log(share), (1 - share) / len(particles.points)
    mover, power, earlier = Mover(model, rng), 0.0, particles.log_likelihoods
    correlation = worst = 0.0
    for stages_left in reversed(range(500 + 20 * model.prior.n_free)):
        values, reached = particles.log_likelihoods, power
        # A rise that is chosen from the very values that it then weighs would bias the evidence.
        rise = kernels.particles.next_rise(earlier, 1 - power, EFFECTIVE_SHARE)
        if not stages_left:
            rise = 1 - power
        elif _weighed(values, rise)[2] > 3 / EFFECTIVE_SHARE:  # the moves found something new
            rise = kernels.particles.next_rise(values, 1 - power, EFFECTIVE_SHARE)
        log_weights, log_mean, mean_square = _weighed(values, rise)
        log_evidence += log_mean
        variance += (mean_square - 1) / len(values) * (1 + correlation) / (1 - correlation)
        power = 1.0 if rise == 1 - power else power + rise
        stage = mover.renew(particles, log_weights, n, power, MOST_CORRELATION)
        particles, earlier = stage.end, stage.start.log_likelihoods
        correlation = min(stage.correlation, 0.95)
        worst = max(worst, correlation)
        if power == 1:
            break
    rate = mover.accepted / mover.n_sweeps
    return Run(
        particles, Outcome(log_evidence, variance, rate, worst, 1 if stages_left else reached)
    )


def _weighed(values: Array, rise: float) -> tuple[Array, float, float]:
    """The log weights less the greatest, the log of their mean, and their relative mean square."""
    top = values.max()
    weights = np.exp(log_weights := rise * (values - top))
    mean = weights.sum() / len(values)
    return (
        log_weights,
        rise * top + math.log(mean),
        np.square(weights).sum() / len(values) / mean**2,
    )


def _from_prior(model: Model, n: int, rng: np.random.Generator) -> tuple[Particles, float]:
    """At least n / 2 draws at which the data are possible, and the prior's share of such draws."""
    found, count = [], 0
    for rounds in range(1, MOST_ROUNDS + 1):
        drawn = model.evaluate(model.prior.draw(n, rng))
        if (faulty := np.flatnonzero(~(drawn.log_likelihoods < np.inf))).size:
            model.refuse(drawn.points[faulty[0]], drawn.log_likelihoods[faulty[0]])
        found.append(drawn.take(np.flatnonzero(drawn.log_likelihoods > -np.inf)))
        count += len(found[-1].points)
        if count >= max(n / 2, FEWEST_POSSIBLE) or (not count and rounds == MOST_EMPTY_ROUNDS):
            break
    if count < FEWEST_POSSIBLE:
        raise ValueError(
            f"The log-likelihood is -inf at {f'all but {count}' if count else 'all'} of "
            f"{rounds * n:,} draws from the prior. Narrow `prior` to where the data are possible, "
            "or raise `n_particles`."
        )
    return Particles.joined(found), count / (rounds * n)
