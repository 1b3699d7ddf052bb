"""Effective sample size, R-hat and Monte Carlo error (Vehtari et al. 2021)."""

import warnings
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._chain_statistics import diagnose, require_draws, standardised
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._trace import Trace


@with_shared_text
def ess(draws: Any, method: str = "bulk") -> Any:
    """Estimate the effective sample size: how many independent draws the chains are worth.

    Parameters
    ----------
    {draws}
    method : {"bulk", "tail", "mean"}, default "bulk"
        What the size is for. "bulk" judges the centre of the distribution, from the normalised
        ranks of the draws. "tail" is the lesser of the sizes for the 5% and 95% quantiles. "mean"
        is the size for estimating the mean.

    Returns
    -------
    float or ndarray
        The effective sample size of each quantity, from all the chains together.

    Examples
    --------
    Repeating each of 20,000 independent draws adds no information:

    >>> import numpy as np
    >>> from bootmix.mcmc import ess
    >>> twice_each = np.random.default_rng(0).normal(size=(4, 5000)).repeat(2, axis=1)
    >>> print(ess(twice_each).round(-4))
    20000.0
    """
    _check_method(method, ("bulk", "tail", "mean"))
    return diagnose(_checked(draws), "moments" if method == "mean" else method)[f"{method} ess"]


@with_shared_text
def rhat(draws: Any) -> Any:
    """Measure how far the chains disagree, by the rank-normalised split R-hat.

    R-hat is near 1 when the chains agree. If it is above 1.01, run them for longer. Each chain is
    split in two, so a single chain is compared with itself, half against half.

    Parameters
    ----------
    {draws}

    Returns
    -------
    float or ndarray
        The R-hat of each quantity. It is the greater of the values for location and for spread.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mcmc import rhat
    >>> draws = np.random.default_rng(0).normal(size=(4, 1000))
    >>> print(rhat(draws).round(2))
    1.0
    >>> draws[0] += 2
    >>> print(rhat(draws) > 1.01)
    True
    """
    return diagnose(_checked(draws), "rhat")["rhat"]


@with_shared_text
def mcse(draws: Any, method: str = "ess") -> Any:
    """Estimate the Monte Carlo standard error of the mean of the draws.

    Parameters
    ----------
    {draws}
    method : {"ess", "batch_means", "ar1", "iid"}, default "ess"
        How to allow for the correlation between draws. "ess" divides their standard deviation by
        the square root of the effective sample size. "batch_means" uses the spread of the means of
        batches, each as long as the square root of a chain's length. "iid" is ``sd / sqrt(N)`` for
        N draws in all, which suits plain Monte Carlo integration with independent draws. "ar1"
        multiplies that by ``sqrt((1 + rho) / (1 - rho))``, where rho is the lag-one
        autocorrelation.

    Returns
    -------
    float or ndarray
        The standard error for each quantity.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mcmc import mcse
    >>> print(mcse(np.random.default_rng(0).normal(size=10_000), method="iid").round(3))
    0.01
    """
    errors = {"batch_means": _batch_means_error, "ar1": _ar1_error, "iid": _iid_error}
    _check_method(method, ("ess", *errors))
    x = _checked(draws)
    if method == "ess":
        return diagnose(x, "moments")["mcse"]
    values = np.full(x.shape[2:], np.nan)
    for index in np.ndindex(values.shape):
        if np.isfinite(quantity := x[:, :, *index]).all():
            scaled, unit = standardised(quantity)
            values[index] = errors[method](scaled) * unit
    return values[()]


def _check_method(method: str, methods: tuple[str, ...]) -> None:
    if method not in methods:
        raise ValueError(f"`method` must be one of {methods}, not {method!r}.")


def _checked(draws: Any) -> Array:
    if isinstance(draws, Trace):
        raise TypeError(
            "`draws` must be an array, not a Trace. Pass `trace.draws` or `trace[name]`, or call "
            "`trace.summary()` for a table of all the diagnostics."
        )
    x = np.atleast_2d(numeric_array(draws, "`draws`")).astype(np.float64, copy=False)
    require_draws(x)
    if len(x) > max(x.shape[1], 64):
        warnings.warn(
            f"`draws` has {len(x)} chains of {x.shape[1]} draws. Are its first two axes swapped? "
            "From an EnsembleSampler, pass `.get_chain().swapaxes(0, 1)`.",
            RuntimeWarning,
            stacklevel=3,
        )
    return x


def _iid_error(x: Array) -> float:
    return x.std(ddof=1) / np.sqrt(x.size)


def _batch_means_error(x: Array) -> float:
    size = int(np.sqrt(x.shape[1]))
    means = x[:, x.shape[1] % size :].reshape(-1, size).mean(axis=1)
    return means.std(ddof=1) * np.sqrt(size / x.size)


def _ar1_error(x: Array) -> float:
    centred = x - x.mean()
    rho = np.sum(centred[:, 1:] * centred[:, :-1]) / np.sum(centred**2) if np.ptp(x) else 0
    return x.std(ddof=1) * np.sqrt((1 + rho) / (1 - rho) / x.size)
