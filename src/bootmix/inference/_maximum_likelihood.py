"""Maximum likelihood for a user's own model."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from bootmix._core.arrays import Array
from bootmix._core.results import ConfidenceInterval, describe, indexed, tabulate
from bootmix._core.storage import Stored
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.settings import check_confidence_level
from bootmix.inference._compiled import Height, search_engine
from bootmix.inference._log_likelihood import LogLikelihood
from bootmix.inference._maximum import Maximum, find_maximum
from bootmix.inference._objective import Objective, check_start
from bootmix.inference._profile import check_symmetric_interval, profile_interval


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodResult(Stored):
    """The result of `maximum_likelihood`. It holds the model and the data, for profiling.

    Attributes
    ----------
    estimate : ndarray of shape (d,)
    standard_error : ndarray of shape (d,)
        From the observed information.
    sandwich_standard_error : ndarray of shape (d,)
        Valid even if the model is wrong.
    log_likelihood, aic, bic : float
    score : ndarray of shape (d,)
        The gradient of the log-likelihood at the estimate: near zero, except at a boundary.
    observed_information : ndarray of shape (d, d)
        Minus its Hessian.
    fisher_information : ndarray of shape (d, d)
        The outer-product estimate: the sum over observations of score times score.
    covariance, sandwich_covariance : ndarray of shape (d, d)
    n_observations : int
    converged : bool
    engine : {"compiled", "python"}
        Where the log-likelihood was evaluated.
    engine_reason : str or None
        Why that was in Python.
    """

    _stored = "model bounds correlation"

    estimate: Array
    standard_error: Array
    sandwich_standard_error: Array
    log_likelihood: float
    aic: float
    bic: float
    score: Array = field(repr=False)
    observed_information: Array = field(repr=False)
    fisher_information: Array = field(repr=False)
    covariance: Array = field(repr=False)
    sandwich_covariance: Array = field(repr=False)
    n_observations: int
    converged: bool
    _model: LogLikelihood = field(repr=False)
    _bounds: tuple[Array, Array] = field(repr=False)
    _correlation: Array | None = field(default=None, repr=False)  # absent from 0.1.0's pickles
    engine: str = "python"
    engine_reason: str | None = None

    __repr__ = describe

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if old := vars(self).pop("_surface", None):  # as 0.1.0 stored it
            vars(self).update(_model=old.function.__self__, _bounds=(old.low, old.high))

    def __str__(self) -> str:
        low, high = self._symmetric_interval(ndtri(0.975) * self.standard_error)
        columns = {"estimate": self.estimate, "std. error": self.standard_error}
        columns |= {"sandwich": self.sandwich_standard_error, "95% low": low, "95% high": high}
        title = "Maximum likelihood" + ", not converged" * (not self.converged)
        footer = (
            f"n = {self.n_observations}, log-likelihood {self.log_likelihood:.6g}, "
            f"AIC {self.aic:.6g}, BIC {self.bic:.6g}"
        )
        return tabulate(title, indexed("theta", self.estimate.shape), columns, footer)

    def confidence_interval(
        self, confidence_level: float = 0.95, method: str = "wald"
    ) -> ConfidenceInterval:
        """An interval for each parameter, within its bounds.

        "wald" and "sandwich" are the estimate plus or minus z standard errors. They warn if they
        had to stop at a bound and the likelihood is far from quadratic. "profile" holds the values
        that a likelihood-ratio test accepts. It warns if it cannot reach an end, or finds a higher
        likelihood than the fit's.
        """
        z = ndtri((1 + check_confidence_level(confidence_level)) / 2)
        if method not in ("wald", "sandwich", "profile"):
            raise ValueError(f"`method` must be 'wald', 'sandwich' or 'profile', not {method!r}.")
        with np.errstate(all="ignore"):
            correlation = self._correlation
            if correlation is None:
                correlation = self.covariance / np.outer(self.standard_error, self.standard_error)
            fit = self.estimate, self.standard_error, correlation, z
            within = partial(self._model.within, *self._bounds)
            if method == "profile":
                wanted = "auto" if self.engine == "compiled" else "python"
                engine = search_engine("log-likelihood", wanted, 3 * len(self.estimate))
                ends, messages = self._model.search(
                    lambda total: profile_interval(within(total), *fit), engine, self.estimate
                )
            else:
                error = self.standard_error if method == "wald" else self.sandwich_standard_error
                ends = self._symmetric_interval(z * error)
                messages = check_symmetric_interval(within(), *fit, ends)
        for message in messages:
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return ConfidenceInterval(*ends)

    def _symmetric_interval(self, margin: Array) -> Array:
        return np.clip([self.estimate - margin, self.estimate + margin], *self._bounds)


def maximum_likelihood(
    log_likelihood: Callable[[Array, Any], Any],
    theta0: Any,
    data: Any,
    *,
    bounds: Any = None,
    score: Callable[[Array, Any], Any] | None = None,
    hessian: Callable[[Array, Any], Any] | None = None,
    engine: str = "auto",
) -> LikelihoodResult:
    """Estimate a model's parameters and their uncertainty by maximum likelihood.

    Parameters
    ----------
    log_likelihood : callable
        ``log_likelihood(theta, data)`` returns one term for each observation, and NaN or minus
        infinity where `theta`, a vector, is impossible.
    theta0 : float or array_like
        Where the search starts.
    data : object
        Passed on as it is, except that a list of numbers becomes an array.
    bounds : sequence of (low, high) or scipy.optimize.Bounds, optional
        For each parameter, with None for no bound.
    score : callable, optional
        ``score(theta, data)`` returns each observation's gradient, as (n, d).
    hessian : callable, optional
        ``hessian(theta, data)`` returns that of the total log-likelihood, as (d, d).
    engine : {"auto", "compiled", "python"}, default "auto"
        Where `log_likelihood` runs. One in plain NumPy and SciPy is compiled, and "compiled" raises
        an error if it cannot be.

    Returns
    -------
    LikelihoodResult
        With `estimate`, `standard_error`, `sandwich_standard_error`, `score`,
        `observed_information`, `fisher_information`, `aic`, `bic`, and `confidence_interval()`.

    Warns
    -----
    RuntimeWarning
        At a boundary, a kink or a singular information matrix, without convergence, if
        `hessian` does not match, or if rounding, underflow or overflow affects the result.

    Examples
    --------
    >>> from scipy.stats import poisson
    >>> from bootmix.inference import maximum_likelihood
    >>> fit = maximum_likelihood(lambda rate, k: poisson.logpmf(k, rate), 1, [2, 5, 3, 6])
    >>> print(fit.estimate.round(3), fit.standard_error.round(3))
    [4.] [1.]
    """
    start, low, high = check_start(theta0, "theta0", bounds)
    refuse_masked_or_nat(data, "`data`", readers=[log_likelihood])
    if isinstance(data, list) and all(np.isscalar(item) for item in data):
        data = np.array(data)
    d = len(start)
    model = LogLikelihood(data, d, log_likelihood=log_likelihood, score=score, hessian=hessian)
    objective, chosen = model.within(low, high), search_engine("log-likelihood", engine, d)

    def search(total: Height) -> tuple[Maximum, list[str], Array]:
        objective = model.within(low, high, total)
        maximum = find_maximum(objective, start)
        messages = maximum.reasons_to_doubt("information matrix")
        if (score or hessian) and _curvatures_differ(objective, maximum):
            messages.append(
                f"`{'hessian' if hessian else 'score'}` does not match the curvature of "
                "`log_likelihood` at the estimate. The standard errors come from it."
            )
        scores = model.scores(maximum.x) if score else model.numerical_scores(objective, maximum)
        return maximum, messages, scores

    with np.errstate(all="ignore"):
        terms = model.terms(start)
        if len(terms) < 2:
            raise ValueError(
                "`log_likelihood` must return a term for each of two or more observations, not "
                "their sum."
            )
        if not np.isfinite(terms).all():
            raise ValueError(
                f"`log_likelihood` is not finite at `theta0` for {np.sum(~np.isfinite(terms))} of "
                f"{len(terms)} observations. Check the start, and the data for NaN or for "
                "values so far from the start that the function overflows."
            )
        if score:
            model.check_score(objective, start, len(terms))
        maximum, messages, scores = model.search(search, chosen, start)

        root, known = maximum.root, maximum.identified
        error = maximum.standard_errors(root)
        correlation = (root / error[:, None]) @ (root / error[:, None]).T
        influence = root @ (scores @ root).T * (np.nan if maximum.singular else 1)
        sandwich = np.where(np.outer(known, known), influence @ influence.T, np.nan)
        sandwich_error, outer_products = maximum.standard_errors(influence), scores.T @ scores
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    n, n_fitted = len(terms), np.sum(low < high)
    return LikelihoodResult(
        estimate=maximum.x,
        standard_error=error,
        sandwich_standard_error=sandwich_error,
        log_likelihood=float(maximum.height),
        aic=float(2 * n_fitted - 2 * maximum.height),
        bic=float(n_fitted * np.log(n) - 2 * maximum.height),
        score=scores.sum(axis=0),
        observed_information=maximum.information,
        fisher_information=outer_products,
        covariance=maximum.covariance,
        sandwich_covariance=sandwich,
        n_observations=n,
        converged=maximum.converged,
        _model=model,
        _bounds=(low, high),
        _correlation=correlation,
        engine=chosen.name,
        engine_reason=chosen.reason,
    )


def _curvatures_differ(objective: Objective, maximum: Maximum) -> bool:
    """Whether the user's derivatives have another curvature than the function."""
    plain = Objective(objective.function, objective.low, objective.high)
    given, measured = (f.curvature(maximum.x, maximum.basis) for f in (objective, plain))
    return not np.allclose(given, measured, rtol=0, atol=0.05 * objective.drop)
