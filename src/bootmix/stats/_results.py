"""What `bootstrap` and `jackknife` return."""

from dataclasses import dataclass, field
from typing import Any, Literal

from bootmix._core.arrays import Array
from bootmix._core.results import ConfidenceInterval, describe, indexed, tabulate
from bootmix._core.storage import Stored


class Provenance:
    """The pickles of 0.1.0 name this class for what is stored as a plain tuple."""

    def __new__(cls, *fields: Any) -> Any:
        return fields


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapResult(Stored):
    """The result of `bootstrap`.

    Attributes
    ----------
    confidence_interval : ConfidenceInterval
        A named tuple of `low` and `high`.
    bootstrap_distribution : ndarray
        The statistic on each resample, along the last axis.
    standard_error : float or ndarray
        The standard deviation of the distribution, widened if `Stratified` has small strata.
    estimate : float or ndarray
        The statistic on the data.
    bias : float or ndarray
        The mean of the distribution, less the estimate.
    engine : {"compiled", "python"}
        Where the statistic was evaluated.
    engine_reason : str or None
        Why that was in Python.
    """

    _stored = "provenance kind has_scheme widening draws"

    confidence_interval: ConfidenceInterval
    bootstrap_distribution: Array
    standard_error: Any
    estimate: Any
    bias: Any
    engine: Literal["compiled", "python"]
    engine_reason: str | None = None
    _provenance: Any = field(default=None, repr=False)  # see `PreviousResults.provenance`
    _kind: str = field(default="interval", repr=False)  # such as "95% BCa interval"
    _has_scheme: bool = field(default=False, repr=False)
    _widening: Array | None = field(default=None, repr=False)  # for small strata
    _draws: int = field(default=1, repr=False)  # the version of the shortcuts on many rows

    __repr__ = describe

    def __str__(self) -> str:
        *shape, count = self.bootstrap_distribution.shape
        columns = {"estimate": self.estimate, "bias": self.bias, "std. error": self.standard_error}
        columns |= self.confidence_interval._asdict()
        terms, footer = indexed("statistic", tuple(shape)), self.engine_reason or ""
        return tabulate(f"Bootstrap of {count:,} resamples, {self._kind}", terms, columns, footer)


@dataclass(frozen=True, eq=False, repr=False)
class JackknifeResult(Stored):
    """The result of `jackknife`.

    Attributes
    ----------
    estimate : float or ndarray
        The statistic on the data.
    bias, standard_error : float or ndarray
        The jackknife's estimates of them.
    values : ndarray
        The statistic with each row left out, along the last axis. Independent samples follow
        one another.
    """

    estimate: Any
    bias: Any
    standard_error: Any
    values: Array

    __repr__ = describe

    def __str__(self) -> str:
        columns = {"estimate": self.estimate, "bias": self.bias, "std. error": self.standard_error}
        terms = indexed("statistic", self.values.shape[:-1])
        return tabulate(f"Jackknife of {self.values.shape[-1]:,} rows", terms, columns)
