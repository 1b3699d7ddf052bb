"""The result of a fit by maximum likelihood, with its intervals."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from bootmix._core.arrays import Array
from bootmix._core.results import ConfidenceInterval, describe, tabulate
from bootmix._core.storage import Stored
from bootmix._validation.settings import check_confidence_level
from bootmix.inference._compiled import T, run_search, search_engine
from bootmix.inference._intervals import Profiler
from bootmix.inference._layout import Layout, NamedResult
from bootmix.inference._log_likelihood import LogLikelihood


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodResult(NamedResult, Stored):
    """The result of `maximum_likelihood`. Print it to see a table of estimates and intervals.

    Its vectors hold all the parameters in the order of `names`. ``result[name]`` gives the estimate
    of one named parameter, in its own shape. The result keeps the model and the data, which profile
    intervals need.

    If the log-likelihood is one number and not a term for each observation, then `bic`,
    `n_observations`, `fisher_information` and the sandwich errors and covariance are NaN.

    Attributes
    ----------
    estimate : ndarray of shape (d,)
        The parameters at the maximum.
    names : list of str
        A name for each parameter, such as "beta[2]".
    standard_error : ndarray of shape (d,)
        The standard errors from the observed information.
    sandwich_standard_error : ndarray of shape (d,)
        Standard errors that stay valid if the model is wrong, for independent observations.
    log_likelihood, aic, bic : float
        The log-likelihood at the estimate, and the Akaike and Bayesian information criteria.
    score : ndarray of shape (d,)
        The gradient of the log-likelihood at the estimate: near zero, except at a boundary.
    observed_information : ndarray of shape (d, d)
        Minus the Hessian of the log-likelihood at the estimate.
    fisher_information : ndarray of shape (d, d)
        The outer-product estimate: the sum over observations of score times score.
    covariance, sandwich_covariance : ndarray of shape (d, d)
        The covariance of the estimate, from the observed information and by the sandwich formula.
    n_observations : int
        The number of terms that the log-likelihood returned.
    converged : bool
        Whether the search reached a maximum.
    engine : {"compiled", "python"}
        Where the log-likelihood was evaluated.
    engine_reason : str or None
        Why the log-likelihood ran in Python, if it did.

    Examples
    --------
    >>> from scipy.stats import poisson
    >>> from bootmix.inference import maximum_likelihood
    >>> counts = [2, 5, 3, 6]
    >>> fit = maximum_likelihood(lambda k, rate: poisson.logpmf(k, rate), {"rate": 1}, counts)
    >>> print(fit["rate"].round(2), fit.standard_error.round(2), fit.n_observations)
    4.0 [1.] 4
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
    n_observations: int | float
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

    def _named(self) -> tuple[Layout, Array]:
        return self._model.layout, self.estimate

    def _columns(self) -> dict[str, Array]:
        low, high = self._symmetric_interval(ndtri(0.975) * self.standard_error)
        columns = {"estimate": self.estimate, "std. error": self.standard_error}
        return columns | {
            "sandwich": self.sandwich_standard_error,
            "95% low": low,
            "95% high": high,
        }

    def __str__(self) -> str:
        title, columns = (
            "Maximum likelihood" + ", not converged" * (not self.converged),
            self._columns(),
        )
        footer = f"log-likelihood {self.log_likelihood:.6g}, AIC {self.aic:.6g}"
        if math.isnan(self.n_observations):
            del columns["sandwich"]
        else:
            footer = f"n = {self.n_observations}, {footer}, BIC {self.bic:.6g}"
        return tabulate(title, self.names, columns, footer)

    def confidence_interval(
        self, confidence_level: float = 0.95, method: str = "wald", *, parameters: Any = None
    ) -> ConfidenceInterval:
        """Compute a confidence interval for each parameter, within its bounds.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The level of each interval, strictly between 0 and 1.
        method : {"wald", "sandwich", "profile"}, default "wald"
            "wald" and "sandwich" are the estimate plus or minus z standard errors. They warn if
            they had to stop at a bound and the likelihood is far from quadratic. "profile" holds
            the values that a likelihood-ratio test accepts. It warns if it cannot reach an end, or
            finds a higher likelihood than the fit's.
        parameters : int, str or sequence of int or str, optional
            The parameters to give intervals for, each by its position, by its name such as
            "beta[2]", or by the name of its array such as "beta". The default is all. No other
            parameter is profiled, which saves time.

        Returns
        -------
        ConfidenceInterval
            `low` and `high` are vectors, with the parameters in the order that was asked for.

        Examples
        --------
        >>> from scipy.stats import poisson
        >>> from bootmix.inference import maximum_likelihood
        >>> counts = [2, 5, 3, 6]
        >>> fit = maximum_likelihood(lambda k, rate: poisson.logpmf(k, rate), {"rate": 1}, counts)
        >>> print(*(end.round(2) for end in fit.confidence_interval()))
        [2.04] [5.96]
        >>> print(*(end.round(1) for end in fit.confidence_interval(method="profile")))
        [2.3] [6.3]
        """
        z = ndtri((1 + check_confidence_level(confidence_level)) / 2)
        if method not in ("wald", "sandwich", "profile"):
            raise ValueError(f"`method` must be 'wald', 'sandwich' or 'profile', not {method!r}.")
        chosen, messages = self._model.layout.positions(parameters), list[str]()
        with np.errstate(all="ignore"):
            if method == "profile":
                ends, messages = self._profile(lambda profiler: profiler.intervals(chosen, z))
            else:
                error = self.standard_error if method == "wald" else self.sandwich_standard_error
                ends = self._symmetric_interval(z * error)
                stopped = (ends == self._bounds) & np.isin(np.arange(len(error)), chosen)
                if stopped.any():
                    messages = self._profile(lambda profiler: profiler.check_skew(stopped, z))
        for message in messages:
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return ConfidenceInterval(*ends[:, chosen])

    def _profile(self, work: Callable[[Profiler], T]) -> T:
        correlation = self._correlation
        if correlation is None:
            correlation = self.covariance / np.outer(self.standard_error, self.standard_error)
        fit = self._model.layout, self.estimate, self.standard_error, correlation
        wanted = "auto" if self.engine == "compiled" else "python"
        engine = search_engine("log-likelihood", wanted, 3 * len(self.estimate))
        call, in_python = self._model.as_call(), self._model.within(*self._bounds)
        return run_search(lambda f: work(Profiler(f, *fit)), engine, call, in_python, self.estimate)

    def _symmetric_interval(self, margin: Array) -> Array:
        return np.clip([self.estimate - margin, self.estimate + margin], *self._bounds)
