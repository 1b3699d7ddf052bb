"""Laplace's approximation of a density."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import describe, indexed, tabulate
from bootmix._core.storage import Stored
from bootmix._graph.functions.recording import Call
from bootmix._validation.arrays import numeric_array
from bootmix.inference._compiled import Height, run_search, search_engine
from bootmix.inference._maximum import Maximum, find_maximum
from bootmix.inference._objective import Objective, check_start
from bootmix.inference._truncation import TruncatedGaussian

NEAR_AN_EDGE = (
    "The mode is near an edge of the support, and the density there is far from a Gaussian cut off "
    "by a plane, so `log_normalizer` cannot be trusted. Change to coordinates without bounds, such "
    "as logarithms, and add the log Jacobian."
)


@dataclass(frozen=True, eq=False, repr=False)
class LaplaceResult(Stored):
    """The result of `laplace_approximation`.

    Attributes
    ----------
    mode : ndarray of shape (d,)
    covariance : ndarray of shape (d, d)
        The inverse of minus the Hessian at the mode.
    log_normalizer : float
        The approximate log of the density's integral: for a posterior, the log evidence. It
        leaves out the Gaussian's mass beyond a bound, or an edge where the density stops abruptly.
    converged : bool
    engine : {"compiled", "python"}
        Where the log density was evaluated.
    engine_reason : str or None
        Why that was in Python.
    """

    _stored = "sd"

    mode: Array
    covariance: Array
    log_normalizer: float
    converged: bool
    _sd: Array | None = field(default=None, repr=False)  # absent from 0.1.0's pickles
    engine: str = "python"
    engine_reason: str | None = None

    __repr__ = describe

    def __str__(self) -> str:
        title = "Laplace's approximation" + ", not converged" * (not self.converged)
        sd = np.sqrt(self.covariance.diagonal()) if self._sd is None else self._sd
        columns = {"mode": self.mode, "sd": sd}
        footer = f"log normalizer {self.log_normalizer:.6g}"
        return tabulate(title, indexed("x", self.mode.shape), columns, footer)


def laplace_approximation(
    log_density: Callable[[Array], Any], x0: Any, *, bounds: Any = None, engine: str = "auto"
) -> LaplaceResult:
    """Fit a Gaussian at the mode of an unnormalised density (Bishop 2006, 4.4).

    Parameters
    ----------
    log_density : callable
        Takes a vector and returns a number: NaN or minus infinity outside the support.
    x0 : float or array_like
        Where the search for the mode starts.
    bounds : sequence of (low, high), optional
        For each coordinate, with None for no bound.
    engine : {"auto", "compiled", "python"}, default "auto"
        Where `log_density` runs. One in plain NumPy and SciPy is compiled, and "compiled" raises an
        error if it cannot be.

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
    start, low, high = check_start(x0, "x0", bounds)
    chosen = search_engine("log density", engine, len(start))

    def height(x: Array) -> float:
        value = numeric_array(log_density(x.copy()), "The result of `log_density`")
        if value.size != 1:
            raise ValueError(f"`log_density` must return one number, not shape {value.shape}.")
        return float(value.item())

    def search(height: Height) -> tuple[Maximum, float, list[str]]:
        objective = Objective(height, low, high)
        maximum = find_maximum(objective, start)
        gaussian = TruncatedGaussian(objective, maximum)
        log_normalizer, trusted = gaussian.log_normalizer()
        if gaussian.cuts:  # a support narrower than the Gaussian is then no sign of a kink
            maximum.falls = maximum.falls[maximum.falls.min(axis=1) < np.inf]
        messages = maximum.reasons_to_doubt("Hessian")
        return maximum, log_normalizer, messages + [NEAR_AN_EDGE] * (not trusted)

    with np.errstate(all="ignore"):
        if not np.isfinite(height(start)):
            raise ValueError(f"`log_density` is {height(start)} at `x0`.")
        found = run_search(search, chosen, Call(log_density), height, start)
        maximum, log_normalizer, messages = found
        sd = maximum.standard_errors(maximum.root)
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    fit = maximum.x, maximum.covariance, log_normalizer, maximum.converged, sd
    return LaplaceResult(*fit, chosen.name, chosen.reason)
