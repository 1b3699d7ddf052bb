"""EM for a user's own model, plain or accelerated."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import describe
from bootmix._core.storage import Stored
from bootmix._validation.arrays import numeric_array
from bootmix._validation.settings import whole_number


@dataclass(frozen=True, eq=False, repr=False)
class EMResult(Stored):
    """The result of `expectation_maximization`.

    Attributes
    ----------
    estimate : object
        The parameters, as `m_step` returns them.
    log_likelihood : float
        The log-likelihood at the estimate.
    log_likelihood_trace : ndarray
        The log-likelihood at `theta0` and after each iteration.
    converged : bool
        Whether EM met the tolerance `tol` within `max_iter` iterations.
    n_iter : int
        The number of iterations. An accelerated one takes up to three EM steps.
    n_steps : int
        The number of calls of `e_step`.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.inference import expectation_maximization
    >>> result = expectation_maximization(
    ...     lambda p: 125 * p / (2 + p),
    ...     lambda hidden: (hidden + 34) / (hidden + 72),
    ...     0.5,
    ...     log_likelihood=lambda p: 125 * np.log(2 + p) + 38 * np.log(1 - p) + 34 * np.log(p),
    ... )
    >>> print(result.converged, result.log_likelihood_trace[:3].round(2))
    True [64.63 67.32 67.38]
    """

    estimate: Any
    log_likelihood: float
    log_likelihood_trace: Array
    converged: bool
    n_iter: int
    n_steps: int

    __repr__ = describe


def expectation_maximization(
    e_step: Callable[[Any], Any],
    m_step: Callable[[Any], Any],
    theta0: Any,
    *,
    log_likelihood: Callable[[Any], Any],
    tol: float = 1e-8,
    max_iter: int = 1000,
    accelerate: bool = False,
) -> EMResult:
    """Maximise the likelihood of a latent-variable or missing-data model by EM.

    You supply the two steps. This function alternates them, checks that the likelihood never falls,
    and decides when to stop.

    Parameters
    ----------
    e_step : callable
        ``e_step(theta)`` returns whatever expectations `m_step` needs.
    m_step : callable
        ``m_step(expectations)`` returns the next `theta`.
    theta0 : object
        The parameters to start from. With ``accelerate=True`` they must be a number, an array, or
        tuples, lists or dicts of those.
    log_likelihood : callable
        ``log_likelihood(theta)`` returns the log-likelihood of the observed data. If it returns an
        array, the terms are summed.
    tol : float, default 1e-8
        Stop when an iteration changes the log-likelihood by no more than this.
    max_iter : int, default 1000
        The most iterations to run.
    accelerate : bool, default False
        Use SQUAREM (Varadhan and Roland 2008), which extrapolates from two EM steps and keeps the
        jump only if it beats them. A jump may leave the parameter space; there `log_likelihood`
        should return NaN or minus infinity, or raise ValueError.

    Returns
    -------
    EMResult
        With `estimate`, `log_likelihood`, `log_likelihood_trace`, `converged`, `n_iter` and
        `n_steps`.

    Warns
    -----
    RuntimeWarning
        If the likelihood ever falls, which means a faulty step, or EM has not converged,
        or `log_likelihood` is too large or too small to show whether it has.

    Examples
    --------
    The genetic linkage model of Dempster, Laird and Rubin (1977):

    >>> import numpy as np
    >>> from bootmix.inference import expectation_maximization
    >>> result = expectation_maximization(
    ...     lambda p: 125 * p / (2 + p),
    ...     lambda hidden: (hidden + 34) / (hidden + 72),
    ...     0.5,
    ...     log_likelihood=lambda p: 125 * np.log(2 + p) + 38 * np.log(1 - p) + 34 * np.log(p),
    ... )
    >>> round(result.estimate, 4)
    0.6268
    """
    functions = {"e_step": e_step, "m_step": m_step, "log_likelihood": log_likelihood}
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"`{name}` must be callable, not {function!r:.60}.")
    max_iter = whole_number(max_iter, 1, "`max_iter` must be a positive integer.")
    if not (isinstance(tol, Real) and float(tol) >= 0):
        raise ValueError(f"`tol` must be a non-negative number, not {tol!r}.")

    em = _EMSequence(e_step, m_step, log_likelihood, deepcopy(theta0))
    iterate = em.squarem_cycle if accelerate else em.step
    trace, converged = [em.value], False
    while not converged and len(trace) <= max_iter:
        iterate()
        converged = abs(em.value - trace[-1]) <= tol
        trace.append(em.value)

    messages = [em.first_fall] if em.first_fall else []
    # An underflow to 0, or a size that swallows every change, looks like convergence.
    unresolved = trace[-2:] == [0, 0] or math.ulp(trace[-1]) > max(float(tol), 1e-2)
    if converged and unresolved and em.is_moving():
        converged = False
        messages.append(
            f"EM stopped while the parameters were still changing, because `log_likelihood` stays "
            f"at {trace[-1]:.3g} through underflow or rounding. Rescale the data, or leave out "
            "the log-likelihood's constant terms."
        )
    elif not converged:
        messages.append(
            f"EM did not converge in {max_iter} iterations; the last changed the log-likelihood by "
            f"{trace[-1] - trace[-2]:.3g}. Raise `max_iter` or `tol`"
            + ("." if accelerate else ", or set `accelerate=True`.")
        )
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return EMResult(em.theta, em.value, np.array(trace), converged, len(trace) - 1, em.n_steps)


@dataclass
class _EMSequence:
    """The current parameters `theta`, and their log-likelihood `value`."""

    e_step: Callable[[Any], Any]
    m_step: Callable[[Any], Any]
    log_likelihood: Callable[[Any], Any]
    theta: Any

    def __post_init__(self) -> None:
        self.n_steps, self.first_fall, self.longest_jump = 0, "", 1.0
        self.value = self._evaluate(self.theta)
        if not self.value < math.inf:
            raise ValueError(
                f"`log_likelihood` is {self.value} at `theta0`. Check the start, and the data for "
                "NaN or for values so large or small that their squares overflow or underflow."
            )

    def step(self) -> None:
        before = self.value
        self.theta = self._update(self.theta)
        self.value = self._evaluate(self.theta)
        if not math.isfinite(self.value):
            raise ValueError(
                f"`log_likelihood` is {self.value} after EM step {self.n_steps}, at "
                f"{self.theta!r:.200}. A step is faulty, the fit has collapsed, or the data is so "
                "large or small that its squares overflow or underflow. Check `e_step` and "
                "`m_step`, try another `theta0`, or rescale the data."
            )
        if self.value < before - 1e-11 * (1 + abs(before)) and not self.first_fall:
            self.first_fall = (
                f"The log-likelihood fell from {before:.12g} to {self.value:.12g} at EM step "
                f"{self.n_steps}. EM cannot do that, so `e_step`, `m_step` or `log_likelihood` is "
                "faulty, or loses its digits to rounding, as with data far from zero. Check that "
                "all three describe one model, or centre the data."
            )

    def is_moving(self) -> bool:
        """Whether a further step would change the parameters, if they are numbers."""
        self.theta = deepcopy(self.theta)  # `m_step` may write into the arrays it last returned
        after = self._update(deepcopy(self.theta))
        try:
            return not np.allclose(_flatten(after), _flatten(self.theta), rtol=1e-6, atol=0)
        except (TypeError, ValueError):
            return False

    def squarem_cycle(self) -> None:
        points = [_flatten(self.theta)]
        for _ in range(2):
            self.step()
            points.append(_flatten(self.theta))
        if len({len(point) for point in points}) > 1:
            raise ValueError("`m_step` must return parameters of the same form as `theta0`.")
        velocity, curvature = points[1] - points[0], points[2] - 2 * points[1] + points[0]
        if not curvature.any():
            return
        # A length of 1 gives the second EM step. The limit grows while long jumps succeed.
        length = min(math.hypot(*velocity) / math.hypot(*curvature), self.longest_jump)
        jump = points[0] + 2 * length * velocity + length**2 * curvature
        succeeded = length <= 1 or self._try_jump(_unflatten(iter(jump), self.theta))
        if length == self.longest_jump:
            self.longest_jump = 4 * length if succeeded else length / 4

    def _try_jump(self, theta: Any) -> bool:
        """Move to one EM step beyond `theta`, if that is no lower."""
        kept = deepcopy(self.theta)  # `m_step` may write into the arrays it last returned
        with suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
            if math.isfinite(self._evaluate(theta)):
                theta = self._update(theta)
                if self.value <= (value := self._evaluate(theta)) < math.inf:
                    self.theta, self.value = theta, value
                    return True
        self.theta = kept
        return False

    def _update(self, theta: Any) -> Any:
        self.n_steps += 1
        return self.m_step(self.e_step(theta))

    def _evaluate(self, theta: Any) -> float:
        return float(numeric_array(self.log_likelihood(theta), "`log_likelihood`").sum())


def _flatten(theta: Any) -> Array:
    if isinstance(theta, Mapping):
        theta = [theta[key] for key in sorted(theta, key=repr)]
    if isinstance(theta, tuple | list):
        return np.concatenate([_flatten(part) for part in theta])
    return numeric_array(theta, "With `accelerate=True`, every parameter").astype(float).ravel()


def _unflatten(numbers: Iterator[float], like: Any) -> Any:
    if isinstance(like, Mapping):
        parts = {key: _unflatten(numbers, like[key]) for key in sorted(like, key=repr)}
        return {key: parts[key] for key in like}
    if isinstance(like, tuple | list):
        items = [_unflatten(numbers, part) for part in like]
        return getattr(like, "_make", type(like))(items)  # a named tuple has `_make`
    values = np.fromiter(numbers, float, np.size(like)).reshape(np.shape(like))
    return like * 0 + values[()]  # which keeps the labels of a pandas object
