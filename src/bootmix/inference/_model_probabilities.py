"""`model_probabilities`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from bootmix._core.arrays import Array
from bootmix._core.warning import warn
from bootmix._validation.arrays import numeric_array
from bootmix.inference._evidence import read_evidence, require_comparable

MOST_DOUBT = 0.15  # by which two Monte Carlo errors may move a probability without a warning


class Probabilities(NamedTuple):
    """Of each model, with the range that two Monte Carlo standard errors allow."""

    estimate: Array
    low: Array
    high: Array


def model_probabilities(results: Mapping[Any, Any], *, prior: Any = None) -> dict[Any, float]:
    """Compute each model's posterior probability from the evidences of fits to the same data.

    Parameters
    ----------
    results : dict
        For each model's name, a trace from `sequential_monte_carlo`, the result of
        `laplace_approximation`, a fitted `BayesianLinearRegression`, `BayesianLogisticRegression`
        or `BayesianRidge`, which may end a pipeline, or a log evidence as a number. A density of
        your own must keep all its constants, and its prior is taken to be proper.
    prior : dict or array_like, optional
        Each model's prior probability, or numbers in proportion to those. They are equal if it is
        not given.

    Returns
    -------
    dict
        The probabilities, under the same names and in the same order.

    Raises
    ------
    ValueError
        If a result has no evidence, or the evidences cannot be compared. That is so if only some
        are under an improper prior, such as a regression's flat prior on its intercept, or if
        regressions were fitted to different numbers of rows.

    Warns
    -----
    RuntimeWarning
        If Monte Carlo error could change a probability by over 0.15.

    Examples
    --------
    Is a coin that gave 15 heads in 20 tosses fair, or could it have any bias?

    >>> from scipy import stats
    >>> from bootmix.inference import model_probabilities
    >>> from bootmix.mcmc import sequential_monte_carlo
    >>> biased = sequential_monte_carlo(
    ...     lambda p: stats.binom.logpmf(15, 20, p), {"p": stats.uniform()}, rng=0
    ... )
    >>> found = model_probabilities({"fair": stats.binom.logpmf(15, 20, 0.5), "biased": biased})
    >>> print(round(found["biased"], 2))
    0.76
    """
    found = weigh_models(results, prior)
    return dict(zip(results, found.estimate.tolist(), strict=True))


def weigh_models(results: Mapping[Any, Any], prior: Any) -> Probabilities:
    if not isinstance(results, Mapping):
        raise TypeError(f"`results` must be a dict of names and results, not {results!r:.60}.")
    if not results:
        raise ValueError("`results` is empty. Pass a dict with a name and a fit for each model.")
    evidences = {name: read_evidence(result, name) for name, result in results.items()}
    require_comparable(evidences)
    logs, errors = np.array([one[:2] for one in evidences.values()]).T
    logs = logs + _log_prior(prior, list(results))
    if logs.max() == -np.inf:
        raise ValueError(
            "Every model has an evidence or a prior probability of zero. Check `results` for log "
            "evidences of minus infinity, and `prior` for zeros."
        )
    found = _with_ranges(logs - logs.max(), errors)
    doubts = np.maximum(found.high - found.estimate, found.estimate - found.low)
    if doubts[worst := doubts.argmax()] > MOST_DOUBT:
        warn(
            f"Monte Carlo error leaves the probability of {list(results)[worst]!r} anywhere from "
            f"{found.low[worst]:.2g} to {found.high[worst]:.2g}. Run `sequential_monte_carlo` with "
            "more particles."
        )
    return found


def _with_ranges(logs: Array, errors: Array) -> Probabilities:
    """A model's log odds against the rest move with its own error, and theirs by their shares."""
    estimate = softmax(logs)
    low, high = estimate.copy(), estimate.copy()
    for k in np.flatnonzero(logs > -np.inf) if errors.any() else []:
        if (others := np.delete(logs, k)).max(initial=-np.inf) > -np.inf:
            error = np.hypot(errors[k], np.linalg.norm(softmax(others) * np.delete(errors, k)))
            low[k], high[k] = expit(logs[k] - logsumexp(others) + np.array([-2, 2]) * error)
    return Probabilities(estimate, np.minimum(low, estimate), np.maximum(high, estimate))


def _log_prior(prior: Any, names: list[Any]) -> Array:
    if prior is None:
        return np.zeros(len(names))
    # A pandas Series goes by its index if that has the names, or other text, and else by position.
    keys = list(prior.keys()) if hasattr(prior, "keys") else []
    if (
        isinstance(prior, Mapping)
        or set(keys) == set(names)
        or any(isinstance(k, str) for k in keys)
    ):
        if set(keys) != set(names):
            raise ValueError(f"`prior` must have the names {names}, not {keys}.")
        prior = [prior[name] for name in names]
    weights = numeric_array(prior, "`prior`").astype(np.float64)
    if weights.shape != (len(names),):
        raise ValueError(f"`prior` must have shape ({len(names)},), not {weights.shape}.")
    if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise ValueError("`prior` must hold finite, non-negative numbers that are not all zero.")
    return np.log(weights, out=np.full(len(names), -np.inf), where=weights > 0)
