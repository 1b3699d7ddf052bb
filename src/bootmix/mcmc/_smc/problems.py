"""Look over the runs and their pooled sample, for reasons not to trust them."""

import numpy as np

from bootmix._core.arrays import Array
from bootmix.mcmc._chain_statistics import diagnose
from bootmix.mcmc._smc.pooling import Pooled
from bootmix.mcmc._smc.prior import Prior
from bootmix.mcmc._smc.tempering import Run

MOST_RHAT = 1.05
MOST_ERROR = 0.5  # beyond which the mean of the evidences rests on rare runs
MOST_GAP = 0.5  # between the two estimates, besides their noise
STUCK = 0.7  # a correlation that the moves left
MORE = "Raise `n_particles`"
RECAST = f"{MORE}, and write a hierarchical model in its non-centred form."


def find_problem(prior: Prior, runs: list[Run], pooled: Pooled, draws: Array) -> str:
    """The gravest problem, with its remedy, or an empty string. `draws` is (run, draw, item)."""
    if pooled.failure is not None:
        return (
            "The log-likelihood fails next to the posterior, as at "
            f"{prior.describe(pooled.failure)}, where it raises an error or is NaN. Such points "
            "were left out of the draws and the evidence. Make it work there, or return -inf if "
            "they are impossible."
        )
    values = pooled.particles.log_likelihoods
    if values.min() == values.max() < -1000:
        return (
            f"The log-likelihood is {values[0]:g} at every particle. If that stands for impossible "
            "values, no particle found any others: return -inf there, and narrow the prior."
        )
    outcomes, tempered, bridged = [run.outcome for run in runs], pooled.tempered, pooled.bridged
    if (power := min(one.power for one in outcomes)) < 1:
        return (
            f"The likelihood's power was still {power:.3g} after the last stage. Check that the "
            "likelihood is bounded, and that the prior does not rule out the values that fit."
        )
    if (crowded := prior.at_limits(draws.reshape(-1, prior.size))).max() > 0.002:
        return (
            f"Draws of {prior.names[crowded.argmax()]} reach the limits of floating point, and the "
            "evidence leaves out what lies beyond. Use a prior with less mass at its extremes."
        )
    if not pooled.is_settled:
        return f"The evidence was still changing after the last round of moves. {RECAST}"
    if bridged:
        noise = 3 * np.hypot(bridged.error, tempered.error)
        if abs(bridged.log_evidence - tempered.log_evidence) > MOST_GAP + noise:
            return (
                f"Tempering gives a log evidence of {tempered.log_evidence:.2f}, and the final "
                f"draws {bridged.log_evidence:.2f}. So some of the posterior was found late or "
                f"lost, and more may be missing. {RECAST}"
            )
    if (error := pooled.estimate.error) > MOST_ERROR:
        return (
            f"The error of the log evidence is {error:.2g}, which is too large to be judged well, "
            f"and the evidence is probably too low. {MORE}."
        )
    rhat = np.nan_to_num(diagnose(draws, "rhat")["rhat"], nan=1)
    if rhat.max() > MOST_RHAT + 10 / draws.shape[1]:
        return (
            f"They disagree about {prior.names[rhat.argmax()]}, with R-hat {rhat.max():.3g}, so "
            f"separate modes may have the wrong weights. {MORE}."
        )
    if (correlation := np.median([one.correlation for one in outcomes])) > STUCK:
        return (
            "The particles hardly move at some stages, where their log-likelihoods keep a "
            f"correlation of {correlation:.2g}. {RECAST}"
        )
    return ""
