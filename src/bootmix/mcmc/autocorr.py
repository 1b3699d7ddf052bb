"""The integrated autocorrelation time, as emcee estimates it (Sokal 1997)."""

import logging as _logging
import warnings as _warnings
from typing import Any as _Any

import numpy as _np

from bootmix._validation.arrays import numeric_array as _numeric_array
from bootmix.mcmc._chain_statistics import autocovariance as _autocovariance
from bootmix.mcmc._chain_statistics import standardised as _standardised

__all__ = ["AutocorrError", "integrated_time"]


class AutocorrError(Exception):
    """The chain is too short to trust the estimate, which is `tau`."""

    def __init__(self, tau: _Any, *args: object) -> None:
        super().__init__(*args)
        self.tau = tau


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
        within = _np.arange(len(times)) < c * times
        tau[j] = times[within.argmin() if within.any() else -1]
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


def __getattr__(name: str) -> object:
    raise AttributeError(f"bootmix.mcmc.autocorr has no {name!r}. Import it from emcee.autocorr.")
