"""emcee's helpers for making a start, and for its deprecations."""

import warnings as _warnings
from collections.abc import Callable as _Callable
from functools import wraps as _wraps
from typing import Any as _Any

import numpy as _np

__all__ = ["deprecated", "deprecation_warning", "sample_ball", "sample_ellipsoid"]

_Function = _Callable[..., _Any]


def deprecation_warning(msg: str) -> None:
    """Give a `DeprecationWarning` that points at the code that called your function.

    Parameters
    ----------
    msg : str
        The text of the warning.

    Examples
    --------
    >>> import warnings
    >>> from bootmix.mcmc.utils import deprecation_warning
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     deprecation_warning("Use `width` instead.")
    >>> print(caught[0].message)
    Use `width` instead.
    """
    _warnings.warn(msg, DeprecationWarning, stacklevel=3)


def deprecated(alternate: str | None) -> _Callable[[_Function], _Function]:
    """Make a decorator that marks a function as deprecated.

    Parameters
    ----------
    alternate : str or None
        The name of what to use instead, or None to recommend nothing.

    Returns
    -------
    callable
        A decorator. The function that it wraps gives a `DeprecationWarning` at each call.

    Examples
    --------
    >>> import warnings
    >>> from bootmix.mcmc.utils import deprecated
    >>> @deprecated("new")
    ... def old():
    ...     pass
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     old()
    >>> print(caught[0].message)
    'old' is deprecated. Use 'new' instead.
    """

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
    """Scatter walkers about a point, with independent normal noise in each parameter.

    It is deprecated, as in emcee. Write ``rng.normal(p0, std, (size, len(p0)))`` instead.

    Parameters
    ----------
    p0 : array_like of shape (ndim,)
        The centre.
    std : array_like of shape (ndim,)
        The standard deviation of each parameter.
    size : int, default 1
        The number of walkers.

    Returns
    -------
    ndarray of shape (size, ndim)
        The walkers, drawn by `np.random`.

    Examples
    --------
    >>> import warnings
    >>> from bootmix.mcmc.utils import sample_ball
    >>> with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    ...     sample_ball([1, 2], [0.1, 0.1], size=16).shape
    (16, 2)
    """
    if len(p0) != len(std):
        raise AssertionError(
            f"`p0` has {len(p0)} parameters, and `std` has {len(std)}. Give a standard deviation "
            "for each parameter."
        )
    return _np.asarray(p0) + _np.asarray(std) * _np.random.normal(size=(size, len(p0)))


@deprecated(None)
def sample_ellipsoid(p0: _Any, covmat: _Any, size: int = 1) -> _Any:
    """Scatter walkers about a point, with correlated normal noise.

    It is deprecated, as in emcee. Write ``rng.multivariate_normal(p0, covmat, size)`` instead.

    Parameters
    ----------
    p0 : array_like of shape (ndim,)
        The centre.
    covmat : array_like of shape (ndim, ndim)
        The covariance matrix of the noise.
    size : int, default 1
        The number of walkers.

    Returns
    -------
    ndarray of shape (size, ndim)
        The walkers, drawn by `np.random`.

    Examples
    --------
    >>> import warnings
    >>> from bootmix.mcmc.utils import sample_ellipsoid
    >>> with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    ...     sample_ellipsoid([1, 2], [[1, 0.5], [0.5, 1]], size=16).shape
    (16, 2)
    """
    mean, covariance = _np.array(p0, ndmin=1), _np.array(covmat, ndmin=2)
    return _np.random.multivariate_normal(mean, covariance, size)
