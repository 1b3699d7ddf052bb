"""Effective sample size, R-hat and Monte Carlo error (Vehtari et al. 2021)."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft
from scipy.special import ndtri

from bootmix._runtime.arrays import Array, numeric_array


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
    methods = {
        "bulk": lambda x: _ess(_normal_scores(_split(x))),
        "tail": lambda x: min(_ess(_split(x <= q) * 1.0) for q in np.quantile(x, [0.05, 0.95])),
        "mean": lambda x: _ess(_split(x)),
    }
    return _each_quantity(methods, method, draws)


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

    def ranked(x: Array) -> float:
        halves = _split(x)
        folded = np.abs(halves - np.median(halves))
        return np.fmax(*(plain_rhat(_normal_scores(values)) for values in (halves, folded)))

    return _each_quantity({"rank": ranked}, "rank", draws)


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
    methods = {
        "ess": lambda x: x.std(ddof=1) / np.sqrt(_ess(_split(x))),
        "batch_means": _batch_means_error,
        "ar1": _ar1_error,
        "iid": lambda x: x.std(ddof=1) / np.sqrt(x.size),
    }
    return _each_quantity(methods, method, draws)


def autocovariance(chains: Array) -> Array:
    n = chains.shape[-1]
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(chains - chains.mean(axis=-1, keepdims=True), length)
    return fft.irfft(spectrum.real**2 + spectrum.imag**2, length)[..., :n] / n


def plain_rhat(chains: Array) -> Any:
    n = chains.shape[1]
    between, within = (
        chains.mean(axis=1).var(axis=0, ddof=1),
        chains.var(axis=1, ddof=1).mean(axis=0),
    )
    return np.sqrt(between / within + (n - 1) / n)


def _each_quantity(methods: dict[str, Any], method: str, draws: Any) -> Any:
    if method not in methods:
        raise ValueError(f"`method` must be one of {tuple(methods)}, not {method!r}.")
    x = np.atleast_2d(numeric_array(draws, "`draws`")).astype(np.float64, copy=False)
    if x.shape[1] < 4 or not len(x):
        raise ValueError(f"`draws` must be (chain, draw) with 4 or more draws, not {x.shape}.")
    if len(x) > max(x.shape[1], 64):
        warnings.warn(
            f"`draws` has {len(x)} chains of {x.shape[1]} draws. Are its first two axes swapped? "
            "From an EnsembleSampler, pass `.chain`.",
            RuntimeWarning,
            stacklevel=3,
        )
    function: Callable[[Array], float] = methods[method]
    quantities = np.moveaxis(x.reshape(*x.shape[:2], -1), 2, 0)
    with np.errstate(all="ignore"):
        values = [function(q) if np.isfinite(q).all() else np.nan for q in quantities]
    return np.array(values, float).reshape(x.shape[2:])[()]


def _split(chains: Array) -> Array:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def _normal_scores(x: Array) -> Array:
    from scipy.stats import rankdata  # slow to import

    return ndtri((rankdata(x).reshape(x.shape) - 3 / 8) / (x.size + 1 / 4))


def _ess(chains: Array) -> float:
    """Geyer's rule: add the autocorrelations in pairs while those are positive, never rising."""
    if not np.ptp(chains):
        return chains.size
    n = chains.shape[1]
    covariances = autocovariance(chains).mean(axis=0)
    within = covariances[0] * n / (n - 1)
    rho = 1 - (within - covariances) / (covariances[0] + chains.mean(axis=1).var(ddof=1))
    rho[0] = 1
    pairs = rho[: 2 * max(1, (n - 1) // 2)].reshape(-1, 2).sum(axis=1)
    last = np.append(np.flatnonzero(pairs <= 0), len(pairs) - 1)[0]
    tail = rho[2 * last] if pairs[last] >= 0 else max(rho[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + tail
    return chains.size / max(time, 1 / np.log10(chains.size))


def _batch_means_error(x: Array) -> float:
    size = int(np.sqrt(x.shape[1]))
    means = x[:, x.shape[1] % size :].reshape(-1, size).mean(axis=1)
    return means.std(ddof=1) * np.sqrt(size / x.size)


def _ar1_error(x: Array) -> float:
    centred = x - x.mean()
    rho = np.sum(centred[:, 1:] * centred[:, :-1]) / np.sum(centred**2) if np.ptp(x) else 0
    return x.std(ddof=1) * np.sqrt((1 + rho) / (1 - rho) / x.size)
