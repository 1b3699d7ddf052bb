"""emcee's helpers for making a start, and for its deprecations."""

import warnings as _warnings
from collections.abc import Callable as _Callable
from functools import wraps as _wraps
from typing import Any as _Any

import numpy as _np

__all__ = ["deprecated", "deprecation_warning", "sample_ball", "sample_ellipsoid"]

_Function = _Callable[..., _Any]


def deprecation_warning(msg: str) -> None:
    """Give a `DeprecationWarning`, from where the caller was called."""
    _warnings.warn(msg, DeprecationWarning, stacklevel=3)


def deprecated(alternate: str | None) -> _Callable[[_Function], _Function]:
    """A decorator that makes a function warn, and recommend `alternate` unless that is None."""

    def decorate(function: _Function) -> _Function:
        advice = "" if alternate is None else f" Use '{alternate}' instead."

        @_wraps(function)
        def warning(*args: _Any, **kwargs: _Any) -> _Any:
            deprecation_warning(f"'{function.__name__}' is deprecated.{advice}")
            return function(*args, **kwargs)

        return warning

    return decorate


@deprecated(None)
def sample_ball(p0: _Any, std: _Any, size: int = 1) -> _Any:
    """`size` walkers about `p0`, with the standard deviations `std`, drawn by `np.random`."""
    if len(p0) != len(std):
        raise AssertionError(f"`p0` has {len(p0)} parameters, and `std` has {len(std)}.")
    return _np.asarray(p0) + _np.asarray(std) * _np.random.normal(size=(size, len(p0)))


@deprecated(None)
def sample_ellipsoid(p0: _Any, covmat: _Any, size: int = 1) -> _Any:
    """`size` walkers about `p0`, with the covariance matrix `covmat`, drawn by `np.random`."""
    mean, covariance = _np.array(p0, ndmin=1), _np.array(covmat, ndmin=2)
    return _np.random.multivariate_normal(mean, covariance, size)
