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
    """The result of `maximum_likelihood`. It holds the model and the data, for profiling.

    Its vectors hold all the parameters in the order of `names`, and ``result[name]`` is one block
    of the estimate in its own shape. If the log-likelihood is one number, then `bic`,
    `n_observations`, `fisher_information` and the sandwich errors and covariance are NaN.

    Attributes
    ----------
    estimate : ndarray of shape (d,)
    names : list of str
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
        """An interval for each parameter, within its bounds.

        Parameters
        ----------
        confidence_level : float, default 0.95
        method : {"wald", "sandwich", "profile"}, default "wald"
            "wald" and "sandwich" are the estimate plus or minus z standard errors. They warn if
            they had to stop at a bound and the likelihood is far from quadratic. "profile" holds
            the values that a likelihood-ratio test accepts. It warns if it cannot reach an end, or
            finds a higher likelihood than the fit's.
        parameters : int, str or a sequence of them, optional
            Only these, each given by its position, its name or the name of its block. No other is
            profiled.

        Returns
        -------
        ConfidenceInterval
            `low` and `high` are vectors, with the parameters in the order that was asked for.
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
