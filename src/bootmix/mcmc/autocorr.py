"""The integrated autocorrelation time, as emcee estimates it (Sokal 1997)."""

import logging as _logging
import sys as _sys
import warnings as _warnings
from functools import cache as _cache
from typing import Any as _Any

import numpy as _np

from bootmix._validation.arrays import numeric_array as _numeric_array
from bootmix.mcmc._chain_statistics import autocovariance as _autocovariance
from bootmix.mcmc._chain_statistics import standardised as _standardised

__all__ = ["AutocorrError", "auto_window", "function_1d", "integrated_time", "next_pow_two"]


class AutocorrError(Exception):
    """The error for a chain that is too short to estimate its autocorrelation time reliably.

    If emcee has been imported, a handler for its error of this name catches this one too.

    Parameters
    ----------
    *args : tuple
        The estimate `tau`, and then the message.
    **kwargs : dict
        Only `tau`, if you give it by name.

    Attributes
    ----------
    tau : ndarray of shape (ndim,)
        The estimate for each parameter, which should not be trusted.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mcmc.autocorr import AutocorrError, integrated_time
    >>> walk = np.random.default_rng(0).normal(size=200).cumsum()
    >>> try:
    ...     integrated_time(walk)
    ... except AutocorrError as error:
    ...     print(50 * error.tau > len(walk))
    [ True]
    """

    def __new__(cls, *args: _Any, **kwargs: _Any) -> "AutocorrError":
        theirs: _Any = getattr(_sys.modules.get("emcee.autocorr"), "AutocorrError", cls)
        joins = cls is AutocorrError and theirs is not cls
        return super().__new__(_joined_with(theirs) if joins else cls, *args)

    def __init__(self, tau: _Any, *args: object) -> None:
        Exception.__init__(self, *args)
        self.tau = tau

    def __reduce__(self) -> tuple[_Any, ...]:
        kind = AutocorrError if "_is_joined" in vars(type(self)) else type(self)
        return kind, (self.tau, *self.args), vars(self)


@_cache
def _joined_with(theirs: type) -> _Any:
    namespace = {"__module__": __name__, "_is_joined": True}
    return type("AutocorrError", (AutocorrError, theirs), namespace)


def next_pow_two(n: int) -> int:
    """Round a number up to a power of two.

    Parameters
    ----------
    n : int
        The number to round up.

    Returns
    -------
    int
        The least power of two that is `n` or more.

    Examples
    --------
    >>> from bootmix.mcmc.autocorr import next_pow_two
    >>> next_pow_two(1000)
    1024
    """
    return 1 << max(int(_np.ceil(n)) - 1, 0).bit_length()


def function_1d(x: _Any) -> _Any:
    """Estimate the autocorrelation of a series at every lag.

    Parameters
    ----------
    x : array_like of shape (n,)
        The series.

    Returns
    -------
    ndarray of shape (n,)
        The autocorrelation at the lags from 0 to n - 1. The first is 1.

    Examples
    --------
    >>> from bootmix.mcmc.autocorr import function_1d
    >>> print(function_1d([1, -1, 1, -1]).round(2))
    [ 1.   -0.75  0.5  -0.25]
    """
    x = _np.atleast_1d(_numeric_array(x, "`x`")).astype(float, copy=False)
    if x.ndim != 1 or not x.size:
        raise ValueError(
            "invalid dimensions for 1D autocorrelation function: `x` must be a vector that is not "
            f"empty, but has shape {x.shape}. Pass one parameter of one walker."
        )
    covariances = _autocovariance(_standardised(x, axis=0)[0])
    return covariances / covariances[0]


def auto_window(taus: _Any, c: float) -> int:
    """Choose how many lags to sum for the autocorrelation time, by Sokal's rule.

    Parameters
    ----------
    taus : array_like of shape (n,)
        For each window from 0 to n - 1, the estimate from summing up to that lag.
    c : float
        How many times its own estimate the window must be.

    Returns
    -------
    int
        The first window that is at least `c` times its estimate. As in emcee, it is 0 if no window
        is that long, and n - 1 if all are.

    Examples
    --------
    >>> from bootmix.mcmc.autocorr import auto_window
    >>> auto_window([1, 1.5, 1.8, 1.9, 1.9, 1.9], c=2)
    4
    """
    within = _np.arange(len(taus)) < c * _np.asarray(taus)
    return int(within.argmin()) if within.any() else len(taus) - 1


def integrated_time(
    x: _Any, c: float = 5, tol: float = 50, quiet: bool = False, has_walkers: bool = True
) -> _Any:
    """Estimate the integrated autocorrelation time: the steps that make one independent draw.

    Parameters
    ----------
    x : array_like of shape (step, walker, parameter)
        The chain. A vector is taken for one parameter of one walker. For a matrix, see
        `has_walkers`.
    c : float, default 5
        The autocorrelations are summed over the shortest window that is `c` times the estimate.
    tol : float, default 50
        The estimate is trusted only if the chain is at least `tol` times as long as it. Give 0 to
        skip this check.
    quiet : bool, default False
        Whether to log a warning for a short chain, instead of raising an error.
    has_walkers : bool, default True
        Whether the second axis of a matrix holds walkers. If not, it holds parameters.

    Returns
    -------
    ndarray of shape (ndim,)
        The time for each parameter, in steps.

    Raises
    ------
    AutocorrError
        If the chain is too short and `quiet` is false.

    Warns
    -----
    RuntimeWarning
        If some walker never moved in a parameter, or is not finite. That parameter's time is NaN.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.mcmc.autocorr import integrated_time
    >>> four_each = np.random.default_rng(0).normal(size=(2000, 8, 2)).repeat(4, axis=0)
    >>> print(integrated_time(four_each).round())
    [4. 4.]
    """
    x = _np.atleast_1d(_numeric_array(x, "`x`")).astype(float, copy=False)
    if not x.size:
        raise ValueError(
            "`x` is empty. If it is from `get_chain`, make `discard` and `thin` less than the "
            "number of steps."
        )
    if x.ndim > 3:
        raise ValueError(
            "invalid dimensions: `x` must be (step, walker, parameter), or have fewer axes, but "
            f"has shape {x.shape}."
        )
    if x.ndim < 3:
        x = x.reshape(len(x), -1, 1) if has_walkers else x.reshape(len(x), 1, -1)
    tau = _np.full(x.shape[2], _np.nan)
    for j, walkers in enumerate(x.T):
        if not _np.isfinite(walkers).all() or (walkers == walkers[:, :1]).all(axis=1).any():
            continue
        covariances = _autocovariance(_standardised(walkers, axis=1)[0])
        times = 2 * _np.cumsum((covariances / covariances[:, :1]).mean(axis=0)) - 1
        tau[j] = times[auto_window(times, c)]
    if unknown := _np.flatnonzero(_np.isnan(tau)).tolist():
        _warnings.warn(
            f"Parameters {unknown} of `x` have no autocorrelation time, because a walker never "
            "moved in them or is not finite. Run for longer, or from another start.",
            RuntimeWarning,
            stacklevel=2,
        )
    if short := _np.sum(tol * tau > len(x)):
        message = (
            f"The chain is shorter than {tol} times the integrated autocorrelation time for "
            f"{short} parameter(s), so run it for longer. It has {len(x)} steps; tau: {tau}"
        )
        if not quiet:
            raise AutocorrError(tau, message)
        _logging.getLogger(__name__).warning(message)
    return tau
