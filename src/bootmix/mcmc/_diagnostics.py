"""Effective sample size, R-hat and Monte Carlo error (Vehtari et al. 2021)."""

import warnings
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._chain_statistics import diagnose, require_draws, standardised


def ess(draws: Any, method: str = "bulk") -> Any:
    """The effective sample size of (chain, draw, ...) draws, or of one chain.

    Parameters
    ----------
    draws : array_like
        Any further axes are separate quantities. NaN or infinity among the draws gives NaN.
    method : {"bulk", "tail", "mean"}, default "bulk"
        Of the normalised ranks; the lesser of those of the 5% and 95% quantiles; or of the mean.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mcmc import ess
    >>> twice_each = np.random.default_rng(0).normal(size=(4, 5000)).repeat(2, axis=1)
    >>> print(ess(twice_each).round(-4))
    20000.0
    """
    _check_method(method, ("bulk", "tail", "mean"))
    return diagnose(_checked(draws), "moments" if method == "mean" else method)[f"{method} ess"]


def rhat(draws: Any) -> Any:
    """The rank-normalised split R-hat of (chain, draw, ...) draws. Above 1.01, run for longer.

    It is the greater of the values for location and for spread. One chain is compared with itself,
    half against half.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mcmc import rhat
    >>> print(rhat(np.random.default_rng(0).normal(size=(4, 1000))).round(2))
    1.0
    """
    return diagnose(_checked(draws), "rhat")["rhat"]


def mcse(draws: Any, method: str = "ess") -> Any:
    """The Monte Carlo standard error of the mean of (chain, draw, ...) draws, or of one chain.

    Parameters
    ----------
    draws : array_like
    method : {"ess", "batch_means", "ar1", "iid"}, default "ess"
        sd / sqrt(ESS); from the means of batches of sqrt(n) draws; sd / sqrt(N) times
        sqrt((1 + rho) / (1 - rho)), with rho the lag-one autocorrelation; or sd / sqrt(N), for
        plain Monte Carlo integration of independent draws.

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
