"""Look over what a sampler drew, for reasons not to trust it."""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array, scattered
from bootmix._graph.functions.constraints import Box
from bootmix._graph.functions.parameters import Parameters
from bootmix.mcmc._chain_statistics import diagnose
from bootmix.mcmc._driver.state import Sampler
from bootmix.mcmc._driver.target import ran_off
from bootmix.mcmc._trace import Trace

NOT_CONVERGED = "The chains may not have converged"  # users filter the warnings by this beginning
FEWEST_DRAWS = 50  # a shorter run is taken for a trial, and is not judged

# The limits of Vehtari et al. (2021). With very many chains the total is ample, and R-hat tells
# whether each of them is long enough.
MOST_RHAT = 1.01
ESS_PER_CHAIN = 100
AMPLE_ESS = 1000
LEAST_BFMI = 0.3  # as in Betancourt (2016)
MOST_SATURATED = 0.05  # of the draws
HUGE = 1e300  # a chain that only overflow holds back has nearly all its draws beyond this


def check_range(draws: Array, parameters: Parameters) -> str:
    """Refuse chains that ran off, and return a warning for those that may have.

    A proper density can have a tail that reaches beyond `HUGE`, or mass that close to a bound of 0.
    """
    if not (draws.min() > -HUGE and draws.max() < HUGE):
        is_far = ~(np.abs(draws) < HUGE)
        is_lost = (is_far.mean(axis=1) > 0.5) | ~np.isfinite(draws).all(axis=1)
        for chain in np.flatnonzero(is_lost.any(axis=1)):
            raise ValueError(ran_off(is_lost[chain], f"infinity for chain {chain}", parameters))
        return ran_off(is_far.any(axis=(0, 1)), f"sizes over {HUGE:g} in some draws", parameters)
    sizes = np.abs(draws[:, :: max(1, draws.shape[1] // 50)])
    is_tiny = ((sizes > 0) & (sizes < 1 / HUGE)).any(axis=(0, 1))
    if parameters.constraints and (is_tiny := is_tiny & ~parameters.is_fixed).any():
        return ran_off(is_tiny, f"sizes under {1 / HUGE:g} in some draws", parameters)
    return ""


def find_problem(trace: Trace, sampler: Sampler, thin: int) -> str:
    """The gravest problem, with its remedy, or an empty string."""
    draws = trace.draws
    some = draws[:, :: max(1, draws.shape[1] // 50)]  # these few rule out most suspicions
    still = (some == some[:, :1]).all(axis=1)
    for j in np.flatnonzero(still.any(axis=0)):
        still[:, j] = (draws[..., j] == draws[:, :1, j]).all(axis=1)
    if (stuck := (trace.acceptance_rate * thin < 0.01) | still.all(axis=1)).any():
        return (
            f"Chains {np.flatnonzero(stuck).tolist()} are stuck: they moved on under 1% of their "
            "draws. Use a longer warm-up, another start, or another proposal or method, and "
            "rescale parameters that are far from 1 in size."
        )
    if still.any() and (message := sampler.stuck_parameter(still, draws[:, -1])):
        return message
    if sampler.parameters and (message := _rounding_at_bounds(draws, sampler.parameters)):
        return message
    if _has_duplicates(some) and _has_duplicates(draws):
        return (
            "Some chains are identical. A function must draw only from the `rng` that it is passed."
        )
    needed = min(ESS_PER_CHAIN * len(draws), AMPLE_ESS)
    constant = still.all(axis=0) & (draws[:, 0] == draws[0, 0]).all(axis=0)
    if _passes_by_far(draws, ~constant, needed):
        return ""

    found = diagnose(draws, "bulk", "tail", "rhat")
    rhat = np.where(found["rhat"] > MOST_RHAT, found["rhat"], 0)
    if rhat.any():
        worst = f"{rhat.max():.{4 if rhat.max() > 1.0105 else 7}g}"
        return (
            f"They disagree about {trace.names[rhat.argmax()]}, with R-hat {worst}, which "
            f"should be {MOST_RHAT} at most. Raise `n_draws` or `n_warmup`. If that does not help, "
            "the posterior may have several modes, or be improper."
        )
    sizes = np.where(constant, np.inf, [found["bulk ess"], found["tail ess"]])
    if sizes.min() < needed:
        kind, j = divmod(int(sizes.argmin()), sizes.shape[1])
        return (
            f"They have too few effective draws of {trace.names[j]}: its {('bulk', 'tail')[kind]} "
            f"ESS is {sizes.min():.4g}, and should be at least {needed}. Raise `n_draws` or `thin`."
        )
    return ""


def _rounding_at_bounds(draws: Array, parameters: Parameters) -> str:
    """A value is found from its bound, and so has no more digits after the point than that has."""
    for name, box in parameters.constraints.items():
        if isinstance(box, Box):
            x = draws[:, :: max(1, draws.shape[1] // 500), parameters.places[name]]
            ends = np.array([box.low, box.high])
            grain = np.spacing(np.where(np.isfinite(ends), np.abs(ends), 0))
            is_on_bound = (x - box.low <= grain[0]) | (box.high - x <= grain[1])
            is_coarse = (
                np.ptp(x, axis=(0, 1)) < 1000 * grain[np.isinf(box.low) * 1, range(len(box.low))]
            )
            if ((is_coarse | (is_on_bound.mean(axis=(0, 1)) > 0.005)) & box.is_free).any():
                return (
                    f"Rounding at the bounds of {name} distorts its draws. Replace a distant bound "
                    "by None, or sample the logarithm or logit of a value that lies so near one."
                )
    return ""


def trajectory_problems(trace: Trace, settings: dict[str, Any], last_error: str) -> list[str]:
    """Those of the No-U-Turn sampler. `last_error` is one that ended a trajectory, if any did."""
    assert trace.sample_stats and trace.divergences is not None
    problems, depth = [], settings["max_depth"]
    if count := trace.divergences.sum():
        higher = 0.95 if settings["target_acceptance"] < 0.95 else 0.995
        raising = f"Raise `target_acceptance` to {higher}. " * (
            settings["target_acceptance"] < 0.995
        )
        problems.append(
            f"They had {count} divergence{'s' * int(count > 1)} after warm-up, so the draws may "
            f"miss a region of high curvature. {raising}Declare every limit of the support in "
            "`bounds`, and write a hierarchical model in its non-centred form."
            + f" The log density also raised {last_error}."
            * bool(last_error)
        )
    if (share := np.mean(trace.sample_stats["tree_depth"] >= depth)) > MOST_SATURATED:
        remedy = "use `mass_matrix='low_rank'`, " * (settings["mass_matrix"] == "diagonal")
        problems.append(
            f"The tree depth reached its limit of {depth} in {share:.0%} of the draws, which cuts "
            f"the trajectories short. Raise `max_depth`, {remedy}or centre and scale the "
            "predictors. Check too that every parameter is identified."
        )
    energy = trace.sample_stats["energy"]
    with np.errstate(all="ignore"):
        bfmi = np.mean(np.diff(energy) ** 2, axis=1) / energy.var(axis=1)
    if (low := np.flatnonzero(bfmi < LEAST_BFMI)).size:
        problems.append(
            f"Chains {low.tolist()} explore the energy slowly: their BFMI is as low as "
            f"{bfmi[low].min():.2g}, and should be over {LEAST_BFMI}. Write a hierarchical model "
            "in its non-centred form, and reparametrise or lighten heavy tails."
        )
    return problems


def _has_duplicates(draws: Array) -> bool:
    return len({chain.tobytes() for chain in draws}) < len(draws)


def _passes_by_far(draws: Array, judged: Array, needed: float) -> bool:
    """Whether a long run is so far within the limits that a sample of its draws proves it.

    Leaving draws out raises R-hat and lowers the ESS, but for noise. At this size of sample, the
    margins are over five times that noise. Any run that is in doubt is judged on all its draws.
    """
    kept = max(2**14 // len(draws), 2**11)
    if draws.shape[1] < 4 * kept:
        return False
    found = diagnose(draws[:, scattered(draws.shape[1], kept)], "bulk", "tail", "rhat")
    sizes = np.minimum(found["bulk ess"], found["tail ess"])
    return bool(((found["rhat"] < 1.003) & (sizes > 4 * needed))[judged].all())
