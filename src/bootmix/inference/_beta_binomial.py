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
    """The result of `beta_binomial`: a Beta(a, b) posterior for each proportion.

    Attributes
    ----------
    a : float or ndarray
        The first shape, which is the prior's plus the number of successes.
    b : float or ndarray
        The second shape, which is the prior's plus the number of failures.

    Examples
    --------
    >>> from bootmix.inference import beta_binomial
    >>> beta_binomial(7, 10)
    BetaBinomialResult(a=8.0, b=4.0)
    """

    a: Any
    b: Any

    def __str__(self) -> str:
        law = self.posterior
        columns = {"mean": law.mean(), "sd": law.std()}
        columns |= {"95% low": law.ppf(0.025), "95% high": law.isf(0.025)}
        return tabulate("Beta posterior", indexed("proportion", np.shape(self.a)), columns)

    @property
    def posterior(self) -> Any:
        """The posterior distribution of the proportion.

        Returns
        -------
        frozen scipy.stats.beta
            A distribution with methods such as `mean`, `interval` and `sf`.

        Examples
        --------
        >>> from bootmix.inference import beta_binomial
        >>> low, high = beta_binomial(7, 10).posterior.interval(0.95)
        >>> print(low.round(2), high.round(2))
        0.39 0.89
        """
        from scipy import stats  # slow to import

        return stats.beta(self.a, self.b)

    def predictive(self, n: int) -> Any:
        """Predict the number of successes in further trials.

        Parameters
        ----------
        n : int
            The number of further trials.

        Returns
        -------
        frozen scipy.stats.betabinom
            The distribution of the successes, which allows for the uncertainty in the proportion.

        Examples
        --------
        >>> from bootmix.inference import beta_binomial
        >>> print(beta_binomial(7, 10).predictive(30).mean().round(1))
        20.0
        """
        from scipy import stats

        n = whole_number(n, 0, "`n` must be a non-negative integer.")
        return stats.betabinom(n, self.a, self.b)


def beta_binomial(successes: Any, trials: Any, prior: Any = (1, 1)) -> BetaBinomialResult:
    """Infer a proportion from counts, under a beta prior.

    Parameters
    ----------
    successes, trials : int or array_like of int
        The number of successes, and the number of trials in which they were seen. Arrays broadcast,
        and give a separate posterior for each proportion.
    prior : pair of float, default (1, 1)
        The shapes (a, b) of the beta prior. The default is uniform.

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
        raise ValueError(
            "`successes` cannot exceed `trials`. Pass the successes first, and then the trials."
        )
    prior = numeric_array(prior, "`prior`")
    if prior.shape != (2,) or not (prior.min() >= 0 and prior.max() < np.inf):
        raise ValueError("`prior` must be a pair of finite, non-negative shapes.")
    a, b = prior[0] + successes.astype(float), prior[1] + (trials - successes).astype(float)
    if not (np.all(a) and np.all(b)):
        raise ValueError(
            "A `prior` shape of 0 needs a success in the data if it is the first, and a failure "
            "if it is the second. Otherwise the posterior is improper, so use positive shapes "
            "such as (0.5, 0.5)."
        )
    return BetaBinomialResult(a if np.ndim(a) else float(a), b if np.ndim(b) else float(b))


def _counts(values: Any, name: str) -> Array:
    """Integers stay integers, since a float would lose a few failures among 1e17 trials."""
    given = numeric_array(values, name)
    counts = given.astype(np.float64)
    if not (np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))).all():
        raise ValueError(f"{name} must be non-negative whole numbers.")
    return given.astype(np.uint64) if (counts < 2.0**64).all() else counts
