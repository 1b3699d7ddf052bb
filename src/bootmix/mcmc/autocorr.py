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
    """The chain is too short to trust the estimate, which is `tau`.

    If emcee has been imported, a handler for its error of this name catches this one too.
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
    """The least power of two that is `n` or more."""
    return 1 << max(int(_np.ceil(n)) - 1, 0).bit_length()


def function_1d(x: _Any) -> _Any:
    """The autocorrelation of a series at every lag."""
    x = _np.atleast_1d(_numeric_array(x, "`x`")).astype(float, copy=False)
    if x.ndim != 1 or not x.size:
        raise ValueError(f"invalid dimensions for 1D autocorrelation function: {x.shape}")
    covariances = _autocovariance(_standardised(x, axis=0)[0])
    return covariances / covariances[0]


def auto_window(taus: _Any, c: float) -> int:
    """The first window that is at least `c` times the estimate in `taus` that it gives."""
    within = _np.arange(len(taus)) < c * _np.asarray(taus)
    return int(within.argmin()) if within.any() else len(taus) - 1


def integrated_time(
    x: _Any, c: float = 5, tol: float = 50, quiet: bool = False, has_walkers: bool = True
) -> _Any:
    """For each parameter of a (step, walker, parameter) array, summing over a window of `c` times.

    A chain shorter than `tol` times raises `AutocorrError` or, if `quiet`, logs a warning.
    """
    x = _np.atleast_1d(_numeric_array(x, "`x`")).astype(float, copy=False)
    if not x.size:
        raise ValueError("`x` is empty.")
    if x.ndim > 3:
        raise ValueError("invalid dimensions")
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
