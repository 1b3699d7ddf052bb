"""The conjugate posterior of a proportion."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import indexed, tabulate
from bootmix._core.storage import Stored
from bootmix._validation.arrays import numeric_array
from bootmix._validation.settings import whole_number


@dataclass(frozen=True, eq=False)
class BetaBinomialResult(Stored):
    """The result of `beta_binomial`: the posterior is Beta(a, b)."""

    a: Any
    b: Any

    def __str__(self) -> str:
        law = self.posterior
        columns = {"mean": law.mean(), "sd": law.std()}
        columns |= {"95% low": law.ppf(0.025), "95% high": law.isf(0.025)}
        return tabulate("Beta posterior", indexed("proportion", np.shape(self.a)), columns)

    @property
    def posterior(self) -> Any:
        """The proportion's posterior, as a frozen `scipy.stats.beta`."""
        from scipy import stats  # slow to import

        return stats.beta(self.a, self.b)

    def predictive(self, n: int) -> Any:
        """The successes in `n` further trials, as a frozen `scipy.stats.betabinom`."""
        from scipy import stats

        n = whole_number(n, 0, "`n` must be a non-negative integer.")
        return stats.betabinom(n, self.a, self.b)


def beta_binomial(successes: Any, trials: Any, prior: Any = (1, 1)) -> BetaBinomialResult:
    """Infer a proportion from counts, under a beta prior.

    Parameters
    ----------
    successes, trials : int or array_like of int
        Arrays give a separate posterior for each proportion.
    prior : (a, b), default (1, 1)
        The prior's shapes; the default is uniform.

    Returns
    -------
    BetaBinomialResult
        With `posterior` and `predictive(n)`, which are SciPy distributions.

    Examples
    --------
    >>> from bootmix.inference import beta_binomial
    >>> print(beta_binomial(7, 10).posterior.sf(0.5).round(4))
    0.8867
    """
    successes, trials = _counts(successes, "`successes`"), _counts(trials, "`trials`")
    try:
        successes, trials = np.broadcast_arrays(successes, trials)
    except ValueError:
        raise ValueError(
            f"`successes` has shape {successes.shape} and `trials` {trials.shape}; they must match."
        ) from None
    if (successes > trials).any():
        raise ValueError("`successes` cannot exceed `trials`.")
    prior = numeric_array(prior, "`prior`")
    if prior.shape != (2,) or not (prior.min() >= 0 and prior.max() < np.inf):
        raise ValueError("`prior` must be a pair of finite, non-negative shapes.")
    a, b = prior[0] + successes.astype(float), prior[1] + (trials - successes).astype(float)
    if not (np.all(a) and np.all(b)):
        raise ValueError(
            "A `prior` shape of 0 needs a success in the data if it is the first, and a failure "
            "if it is the second."
        )
    return BetaBinomialResult(a if np.ndim(a) else float(a), b if np.ndim(b) else float(b))


def _counts(values: Any, name: str) -> Array:
    """Integers stay integers, since a float would lose a few failures among 1e17 trials."""
    given = numeric_array(values, name)
    counts = given.astype(np.float64)
    if not (np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))).all():
        raise ValueError(f"{name} must be non-negative whole numbers.")
    return given.astype(np.uint64) if (counts < 2.0**64).all() else counts
