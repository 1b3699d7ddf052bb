"""What `bootstrap` and `jackknife` return."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import ConfidenceInterval, describe, indexed, tabulate
from bootmix._core.storage import Stored
from bootmix._validation.arrays import numeric_array
from bootmix._validation.settings import ALTERNATIVES, choice
from bootmix.stats._intervals import Distribution
from bootmix.stats._names import by_name, entry_labels, entry_names
from bootmix.stats._pvalues import Settings, joint_margin, tail_pvalues


class Provenance:
    """The pickles of 0.1.0 name this class for what is stored as a plain tuple."""

    def __new__(cls, *fields: Any) -> Any:
        return fields


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapResult(Stored):
    """The result of `bootstrap`. Print it to see a table of estimates and intervals.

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
        Why the statistic ran in Python, if it did.
    groups : ndarray or None
        With `by`, the label of each group along the first axis. Several columns give tuples.
    names : list or None
        If the statistic returns a dict or a pandas Series, the name of each entry along its axis.
    columns : list or None
        If the statistic reduces each column of a DataFrame, their names along the last axis.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import bootstrap
    >>> result = bootstrap((range(50),), np.mean, rng=0)
    >>> print(result.estimate, result.standard_error.round(), result.bootstrap_distribution.shape)
    24.5 2.0 (9999,)
    """

    _stored = (
        "provenance kind has_scheme widening draws settings by rescaled error_source has_design"
    )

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
    _settings: tuple[Any, ...] | None = field(default=None, repr=False)  # as in `Settings`
    groups: Array | None = field(default=None, repr=False, kw_only=True)
    names: list[Any] | None = field(default=None, repr=False, kw_only=True)
    columns: list[Any] | None = field(default=None, repr=False, kw_only=True)
    _rescaled: Array | None = field(default=None, repr=False, kw_only=True)  # if studentized
    _error_source: str = field(default="", repr=False, kw_only=True)  # of their standard errors
    _has_design: bool = field(default=False, repr=False, kw_only=True)  # see `is_design`
    _by: list[Any] | None = field(default=None, repr=False, kw_only=True)  # the labels' headings

    __repr__ = describe

    def __str__(self) -> str:
        count = self.bootstrap_distribution.shape[-1]
        columns = {"estimate": self.estimate, "bias": self.bias, "std. error": self.standard_error}
        columns |= self.confidence_interval._asdict()
        terms, footer = entry_names(self), self.engine_reason or ""
        return tabulate(f"Bootstrap of {count:,} resamples, {self._kind}", terms, columns, footer)

    def to_frame(self) -> Any:
        """Convert the result to a pandas DataFrame, with a row for each entry of the statistic.

        Returns
        -------
        pandas.DataFrame
            With the columns "estimate", "standard_error", "low" and "high". Its index has a level
            for each column of `by`, one for the statistic's names and one for a DataFrame's
            columns, where the result has those.

        Examples
        --------
        >>> from bootmix.stats import bootstrap
        >>> result = bootstrap((range(50),), lambda x: {"mean": x.mean(), "sd": x.std()}, rng=0)
        >>> print(result.to_frame().loc["mean", "estimate"])
        24.5
        """
        import pandas  # type: ignore[import-untyped]

        headings, labels = entry_labels(self)
        index = pandas.MultiIndex.from_tuples(labels, names=headings)
        columns = {"estimate": self.estimate, "standard_error": self.standard_error}
        columns |= self.confidence_interval._asdict()
        flat = {name: np.ravel(values) for name, values in columns.items()}
        return pandas.DataFrame(flat, index if headings[1:] else index.get_level_values(0))

    def pvalue(self, null: Any = 0, alternative: str = "two-sided") -> Any:
        """Test that the true value is `null`, by inverting this result's kind of interval.

        The p-value is below 0.05 when the 95% interval with the same `alternative` leaves out
        `null`, and likewise at any level that the resamples can resolve.

        Parameters
        ----------
        null : float, array_like or dict, default 0
            The value under the null hypothesis. It broadcasts against the estimate. A dict or a
            Series gives one for each of `names`.
        alternative : {"two-sided", "less", "greater"}, default "two-sided"
            "less" is the alternative that the true value is less than `null`.

        Returns
        -------
        float or ndarray
            A p-value for each entry, with no correction for their number.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.stats import bootstrap
        >>> result = bootstrap((range(50),), np.mean, rng=0)
        >>> print(result.pvalue(result.confidence_interval.low).round(2))
        0.05
        """
        alternative = choice(alternative, ALTERNATIVES, "`alternative` must be one of")
        shape = np.shape(self.estimate)
        null = by_name(null, self.names, len(shape) - 1 - (self.groups is not None))
        null = numeric_array(null, "`null`").astype(np.float64)
        if not np.isfinite(null).all():
            raise ValueError("`null` must be finite.")
        try:
            null = np.broadcast_to(null, shape).ravel()
        except ValueError:
            raise ValueError(
                f"`null` has the shape {null.shape}, which does not broadcast to the statistic's "
                f"shape {shape}."
            ) from None
        drawn, settings = self._drawn()
        greater, less = tail_pvalues(drawn, settings.method, null, self._widening)
        both = np.minimum(2 * np.minimum(greater, less), 1)
        return {"greater": greater, "less": less}.get(alternative, both).reshape(shape)[()]

    def simultaneous_interval(self) -> ConfidenceInterval:
        """Compute intervals that cover all the entries at once, at this result's confidence level.

        Each is `confidence_interval`, lengthened by the sup-t method, which takes account of how
        the entries are correlated. An entry that has no interval is left out.

        Returns
        -------
        ConfidenceInterval
            With the shape and the `alternative` of `confidence_interval`.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.stats import bootstrap
        >>> X = np.random.default_rng(0).normal(size=(200, 10))
        >>> result = bootstrap((X,), np.mean, rng=0)
        >>> print(all(result.simultaneous_interval().high > result.confidence_interval.high))
        True
        """
        drawn, settings = self._drawn()
        margin = joint_margin(drawn, settings.confidence_level, settings.alternative)
        reach = np.where(margin > 0, margin * np.ravel(self.standard_error), 0)
        reach = reach.astype(self.bootstrap_distribution.dtype).reshape(np.shape(self.estimate))
        low, high = self.confidence_interval
        return ConfidenceInterval(low - reach, high + reach)

    def _drawn(self) -> tuple[Distribution, Settings]:
        if self._settings is None:
            raise ValueError(
                "This result does not record how its interval was made. Pass it to `bootstrap` "
                "with its data, as `bootstrap_result` with `n_resamples=0`, for one that does."
            )
        settings = Settings(*self._settings)
        drawn = Distribution(self.bootstrap_distribution, self.estimate)
        drawn.acceleration, drawn.rescaled = settings.acceleration, self._rescaled
        return drawn, settings


@dataclass(frozen=True, eq=False, repr=False)
class JackknifeResult(Stored):
    """The result of `jackknife`.

    Attributes
    ----------
    estimate : float or ndarray
        The statistic on the data.
    bias, standard_error : float or ndarray
        The jackknife's estimates of the statistic's bias and standard error.
    values : ndarray
        The statistic with each row left out, along the last axis. Independent samples follow
        one another.
    names : list or None
        If the statistic returns a dict or a pandas Series, the name of each entry along its axis.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import jackknife
    >>> result = jackknife(([1, 2, 3, 6],), np.mean)
    >>> print(result.standard_error.round(2), result.values.round(2))
    1.08 [3.67 3.33 3.   2.  ]
    """

    estimate: Any
    bias: Any
    standard_error: Any
    values: Array
    names: list[Any] | None = field(default=None, repr=False, kw_only=True)

    __repr__ = describe

    def __str__(self) -> str:
        columns = {"estimate": self.estimate, "bias": self.bias, "std. error": self.standard_error}
        shape = self.values.shape[:-1]
        terms = indexed("statistic", shape)
        if self.names is not None:
            terms = [term for name in self.names for term in indexed(name, shape[1:])]
        return tabulate(f"Jackknife of {self.values.shape[-1]:,} rows", terms, columns)
