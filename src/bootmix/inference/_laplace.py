"""Laplace's approximation of a density."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import describe, tabulate
from bootmix._core.storage import Stored
from bootmix._graph.functions.recording import Call
from bootmix._validation.arrays import numeric_array
from bootmix.inference._compiled import run_search, search_engine
from bootmix.inference._fit import Fit
from bootmix.inference._layout import (
    Layout,
    NamedResult,
    check_arguments,
    check_start,
    vector_layout,
)
from bootmix.inference._objective import Objective
from bootmix.inference._truncation import TruncatedGaussian

NEAR_AN_EDGE = (
    "The mode is near an edge of the support, and the density there is far from a Gaussian cut off "
    "by a plane, so `log_normalizer` cannot be trusted. Change to coordinates without bounds, such "
    "as logarithms, and add the log Jacobian."
)


@dataclass(frozen=True, eq=False, repr=False)
class LaplaceResult(NamedResult, Stored):
    """The result of `laplace_approximation`: a Gaussian at the mode of a density.

    `mode` holds all the parameters in the order of `names`. ``result[name]`` gives the mode of one
    named parameter, in its own shape.

    Attributes
    ----------
    mode : ndarray of shape (d,)
        The highest point that the search found, which is the Gaussian's mean.
    names : list of str
        A name for each parameter, such as "beta[2]".
    covariance : ndarray of shape (d, d)
        The inverse of minus the Hessian at the mode.
    log_normalizer : float
        The approximate log of the density's integral: for a posterior, the log evidence. It
        leaves out the Gaussian's mass beyond a bound, or an edge where the density stops abruptly.
        Over a simplex, the integral is with respect to all its items but the last.
    converged : bool
        Whether the search reached a maximum.
    engine : {"compiled", "python"}
        Where the log density was evaluated.
    engine_reason : str or None
        Why the log density ran in Python, if it did.

    Examples
    --------
    >>> from bootmix.inference import laplace_approximation
    >>> result = laplace_approximation(lambda mu: -((mu - 3) ** 2) / 8, {"mu": 0})
    >>> print(result["mu"].round(2), result.covariance.round(2))
    3.0 [[4.]]
    """

    _stored = "sd layout"

    mode: Array
    covariance: Array
    log_normalizer: float
    converged: bool
    _sd: Array | None = field(default=None, repr=False)  # absent from 0.1.0's pickles
    engine: str = "python"
    engine_reason: str | None = None
    _layout: Layout | None = field(default=None, repr=False)  # absent from 0.1.0's pickles

    __repr__ = describe

    def _named(self) -> tuple[Layout, Array]:
        return self._layout or vector_layout("x", len(self.mode)), self.mode

    def _columns(self) -> dict[str, Array]:
        sd = np.sqrt(self.covariance.diagonal()) if self._sd is None else self._sd
        return {"mode": self.mode, "sd": sd}

    def __str__(self) -> str:
        title = "Laplace's approximation" + ", not converged" * (not self.converged)
        footer = f"log normalizer {self.log_normalizer:.6g}"
        return tabulate(title, self.names, self._columns(), footer)


def laplace_approximation(
    log_density: Callable[..., Any],
    x0: Any,
    *,
    bounds: Any = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    engine: str = "auto",
) -> LaplaceResult:
    """Approximate an unnormalised density by a Gaussian at its mode.

    This is Laplace's method (Bishop 2006, section 4.4). If the density is a likelihood times a
    prior, it approximates both the posterior and the model's evidence.

    Parameters
    ----------
    log_density : callable
        Returns the log of the density as one number, which is NaN or minus infinity outside the
        support. It is called as ``f(x, *args, **kwargs)``. If `x0` is a dict, it is called as
        ``f(*args, **parameters, **kwargs)``.
    x0 : float, array_like or dict
        Where the search for the mode starts. A dict of numbers and arrays names the parameters.
    bounds : pair, sequence of pairs, {"simplex", "ordered"} or dict, optional
        Limits on the parameters: one pair ``(low, high)`` for all of them, with None for no bound,
        or a pair for each. "simplex" means positive numbers that sum to 1, and "ordered" means
        increasing numbers. If `x0` is a dict, pass a dict of those for any of its names.
    args : tuple, optional
        More positional arguments for `log_density`, such as the data.
    kwargs : dict, optional
        More keyword arguments for `log_density`.
    engine : {"auto", "compiled", "python"}, default "auto"
        Where `log_density` runs. Under "auto", a function in plain NumPy and SciPy can be compiled
        with its exact gradient, and any other runs in Python. "compiled" raises an error if it
        cannot be compiled, and "python" never compiles it.

    Returns
    -------
    LaplaceResult
        With `mode`, `covariance`, `log_normalizer` and `converged`.

    Warns
    -----
    RuntimeWarning
        If no mode was found, or it lies on a boundary or a ridge, or the density is far from
        Gaussian between the mode and a nearby edge.

    Examples
    --------
    Stirling's formula for 10! = 3,628,800 is Laplace's approximation of the gamma integral:

    >>> import numpy as np
    >>> from bootmix.inference import laplace_approximation
    >>> result = laplace_approximation(lambda x: 10 * np.log(x) - x, 1)
    >>> print(result.mode.round(3), np.exp(result.log_normalizer).round(-1))
    [10.] 3598700.0
    """
    layout, start, low, high = check_start(x0, "x0", bounds)
    parameters, (args, kwargs) = layout.parameters, check_arguments(args, kwargs)
    layout.parameters.require_distinct(log_density, len(args), kwargs)
    call = Call(log_density, args, kwargs, passing=parameters.call, keywords=parameters.keywords)
    chosen = search_engine("log density", engine, len(start))

    def height(x: Array) -> float:
        found = parameters.call(log_density, x.copy(), call.args, call.kwargs)
        value = numeric_array(found, "The result of `log_density`")
        if value.size != 1:
            raise ValueError(
                f"`log_density` must return one number, not shape {value.shape}. Sum its terms."
            )
        return float(value.item())

    def search(objective: Objective) -> tuple[Fit, float, list[str]]:
        fit = Fit(objective, layout, start)
        maximum, gaussian = fit.maximum, TruncatedGaussian(fit.maximum)
        log_normalizer, trusted = gaussian.log_normalizer()
        if gaussian.cuts:  # a support narrower than the Gaussian is then no sign of a kink
            maximum.falls = maximum.falls[maximum.falls.min(axis=1) < np.inf]
        return fit, log_normalizer, fit.reasons_to_doubt("Hessian") + [NEAR_AN_EDGE] * (not trusted)

    with np.errstate(all="ignore"):
        if not np.isfinite(height(start)):
            raise ValueError(
                f"`log_density` is {height(start)} at `x0`. Start at a point where it is finite, "
                "and check the data for NaN."
            )
        in_python = Objective(height, low, high)
        fit, log_normalizer, messages = run_search(search, chosen, call, in_python, start)
        sd = fit.standard_errors(fit.root)
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    found = fit.x, fit.covariance, log_normalizer, fit.maximum.converged, sd
    return LaplaceResult(*found, chosen.name, chosen.reason, layout)
