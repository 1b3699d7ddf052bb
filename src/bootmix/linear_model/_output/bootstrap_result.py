"""The result of `bootstrap_regression`: its intervals, tests, tables and bands."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import check_array, gen_batches

from bootmix._core.arrays import Array
from bootmix._core.results import ConfidenceInterval, Summary, describe, indexed, tabulate
from bootmix._core.storage import Stored
from bootmix._validation.arrays import numeric_array, refuse_masked_or_nat
from bootmix._validation.settings import ALTERNATIVES, check_confidence_level
from bootmix.linear_model._fitting.data import FLOATS
from bootmix.linear_model._fitting.influence import Influence
from bootmix.linear_model._fitting.restricted import RestrictedTest
from bootmix.linear_model._fitting.scaling import Units, divided, exponent
from bootmix.linear_model._output.bootstrap_warnings import warn_of_band


@dataclass(frozen=True, eq=False, repr=False)
class RegressionBootstrapResult(Stored):
    """The result of `bootstrap_regression`, with intervals, tests and bands.

    Its summaries leave out the resamples that are NaN. You do not need to build one yourself.

    Parameters
    ----------
    coef : ndarray of shape (n_features,)
        The coefficients fitted to the data.
    intercept : float
        The intercept fitted to the data.
    standard_error : ndarray of shape (n_features,)
        The standard deviation of each coefficient over the resamples.
    coef_distribution : ndarray of shape (n_features, n_resamples)
        The coefficients of each resample. They are NaN if it is rank-deficient or separated.
    intercept_distribution : ndarray of shape (n_resamples,)
        The intercept of each resample.
    n_rank_deficient : int
        The number of resamples that have a lower rank than X.
    feature_names : list or None
        The columns of X, if it was a DataFrame.
    n_separated : int, default 0
        The number of logistic or Poisson resamples that have no finite estimate.
    family : {"gaussian", "logistic", "poisson"}, default "gaussian"
        The kind of regression.

    Attributes
    ----------
    coef, intercept, standard_error : ndarray, float, ndarray
        The fit to the data and its standard errors, as above.
    coef_distribution, intercept_distribution : ndarray
        The fits to the resamples.
    n_rank_deficient, n_separated : int
        The numbers of resamples that failed.
    feature_names, family : list or None, str
        The names of the columns and the kind of regression.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.linear_model import bootstrap_regression
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
    >>> result = bootstrap_regression(x[:, None], 2 * x + noise, rng=0)
    >>> print(result.coef.round(1), result.coef_distribution.shape)
    [2.1] (1, 9999)
    """

    _stored = "influence units notes test unidentified"

    coef: Array
    intercept: float
    standard_error: Array
    coef_distribution: Array
    intercept_distribution: Array
    n_rank_deficient: int
    feature_names: list[Any] | None = field(repr=False)
    n_separated: int = field(default=0, kw_only=True)
    family: str = field(default="gaussian", repr=False, kw_only=True)
    _influence: Influence | None = field(default=None, repr=False)
    _units: Units = field(default=Units(), repr=False)
    _notes: str = field(default="", repr=False)
    _test: RestrictedTest | None = field(default=None, repr=False)
    _unidentified: tuple[int, ...] = field(default=(), repr=False)

    __repr__ = describe

    def __str__(self) -> str:
        table = self.summary()
        columns = {name: values for name, values in table.columns.items() if name != "p"}
        return tabulate(table.title, table.terms, columns, table.footer)

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Compute a confidence interval for each coefficient.

        These are percentile intervals, unless you gave ``method="wild"`` and `groups` with no
        penalty. Then an interval spans the null values that `pvalue` does not reject, and is NaN
        for a coefficient that depends on a single cluster.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The confidence level of the intervals.

        Returns
        -------
        bootmix.ConfidenceInterval
            The named pair (low, high). Each has the shape (n_features,).

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.linear_model import bootstrap_regression
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
        >>> result = bootstrap_regression(x[:, None], 2 * x + noise, rng=0)
        >>> low, high = result.confidence_interval(0.99)
        >>> print(low < 2, high > 2)
        [ True] [ True]
        """
        level = check_confidence_level(confidence_level)
        if self._test is not None:
            return ConfidenceInterval(*self._test.interval(self.coef, level))
        tail = (1 - level) / 2
        return ConfidenceInterval(*np.nanquantile(self.coef_distribution, [tail, 1 - tail], axis=1))

    def pvalue(self, null: Any = 0, alternative: str = "two-sided") -> Array:
        """Compute each coefficient's p-value, by the test that matches `confidence_interval`.

        Parameters
        ----------
        null : float, array_like of shape (n_features,), dict or Series, default 0
            Each coefficient is tested on its own against its value here. A dict or Series is
            matched to the names of X's columns.
        alternative : {"two-sided", "less", "greater"}, default "two-sided"
            Where the coefficient lies, if not at `null`.

        Returns
        -------
        ndarray of shape (n_features,)
            Never below 1 / (n_resamples + 1). NaN for a coefficient that is not identified.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.linear_model import bootstrap_regression
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
        >>> bootstrap_regression(x[:, None], 2 * x + noise, rng=0).pvalue()
        array([0.0002])
        """
        if alternative not in ALTERNATIVES:
            raise ValueError(f"`alternative` must be one of {ALTERNATIVES}, not {alternative!r}.")
        nulls = numeric_array(self._in_column_order(null), "`null`").astype(np.float64)
        if nulls.shape not in [(), self.coef.shape] or not np.isfinite(nulls).all():
            raise ValueError(
                f"`null` must be a finite number, or one for each of the {len(self.coef)} "
                f"coefficients, not {null!r}."
            )
        nulls = np.broadcast_to(nulls, self.coef.shape)
        if self._test is None:
            p = self._percentile_pvalue(nulls, alternative)
        else:
            p = self._test.pvalue(self.coef, nulls, alternative)
        p[list(self._unidentified)] = np.nan
        return p

    def _in_column_order(self, null: Any) -> Any:
        if not hasattr(null, "keys"):
            return null
        labels, names = list(null.keys()), self._names()
        if labels != names and len(labels) == len(names) and set(labels) == set(names):
            return [null[name] for name in names]
        if labels in (names, list(range(len(names)))):  # the second is a Series's default index
            return [value for _, value in null.items()]
        raise ValueError(
            f"`null` has the labels {labels}, but the coefficients are {names}. "
            "Give one value under each of those names."
        )

    def _percentile_pvalue(self, nulls: Array, alternative: str) -> Array:
        draws = self.coef_distribution[:, ~np.isnan(self.intercept_distribution)]
        greater = np.array(list(map(_level_reaching, draws, nulls)))
        less = np.array(list(map(_level_reaching, -draws, -nulls)))
        if alternative == "two-sided":
            return np.minimum(2 * np.minimum(less, greater), 1)
        return less if alternative == "less" else greater

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """Tabulate the coefficients, with their errors, p-values against 0 and intervals.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The confidence level of the intervals.

        Returns
        -------
        bootmix.Summary
            A table that prints, and has `terms`, `columns` and `to_frame`.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.linear_model import bootstrap_regression
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
        >>> result = bootstrap_regression(x[:, None], 2 * x + noise, rng=0)
        >>> list(result.summary().columns)
        ['estimate', 'std. error', 'p', '95% low', '95% high']
        """
        level = check_confidence_level(confidence_level)
        low, high = self.confidence_interval(level)
        columns = {"estimate": self.coef, "std. error": self.standard_error, "p": self.pvalue()}
        columns |= {f"{100 * level:g}% low": low, f"{100 * level:g}% high": high}
        title = f"Bootstrap of {len(self.intercept_distribution):,} resamples"
        footer = f"intercept {self.intercept:.4g}, {self.n_rank_deficient} rank-deficient"
        if self.family != "gaussian":
            title += ", Poisson regression" if self.family == "poisson" else ", logistic regression"
            footer += f", {self.n_separated} separated"
        return Summary(title, list(map(str, self._names())), columns, footer + self._notes)

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """Put the coefficients, their errors and their intervals in a pandas DataFrame.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The confidence level of the intervals.

        Returns
        -------
        pandas.DataFrame
            A row for each coefficient, indexed by its name.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.linear_model import bootstrap_regression
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
        >>> result = bootstrap_regression(x[:, None], 2 * x + noise, rng=0)
        >>> list(result.to_frame().columns)
        ['estimate', 'standard_error', 'low', 'high']
        """
        import pandas  # type: ignore[import-untyped]

        low, high = self.confidence_interval(confidence_level)
        columns = {"estimate": self.coef, "standard_error": self.standard_error}
        return pandas.DataFrame(columns | {"low": low, "high": high}, self._names())

    def _names(self) -> list[Any]:
        return self.feature_names or indexed("coef", self.coef.shape)

    def band(
        self, X_new: Any, confidence_level: float = 0.95, simultaneous: bool = False
    ) -> ConfidenceInterval:
        """Compute a confidence band for the fitted curve, without the noise.

        A logistic band holds probabilities and a Poisson band holds means. Both are worked out on
        the linear predictor.

        Parameters
        ----------
        X_new : array_like of shape (n_rows, n_features)
            The rows at which to evaluate the band.
        confidence_level : float, default 0.95
            The confidence level of the band.
        simultaneous : bool, default False
            If False, the band is a percentile interval at each row. If True, it is the fit plus or
            minus the multiple of its standard error that holds whole curves at that level.

        Returns
        -------
        bootmix.ConfidenceInterval
            The named pair (low, high). Each has the shape (n_rows,).

        Warns
        -----
        RuntimeWarning
            If, at some of the rows, too few rows or clusters of the data decide the fit.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.linear_model import bootstrap_regression
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
        >>> result = bootstrap_regression(x[:, None], 2 * x + noise, rng=0)
        >>> low, high = result.band([[1], [2]])
        >>> print(low.round(), high.round())
        [2. 4.] [2. 4.]
        """
        level = check_confidence_level(confidence_level)
        names = list(getattr(X_new, "columns", [])) or None
        if names and self.feature_names and names != self.feature_names:
            raise ValueError(
                f"`X_new` has the columns {names}, not {self.feature_names}. "
                "Pass the columns of X, in the same order."
            )
        refuse_masked_or_nat(X_new, "`X_new`")
        X = check_array(X_new, dtype=FLOATS, input_name="X_new")
        if X.shape[1] != len(self.coef):
            raise ValueError(
                f"`X_new` has {X.shape[1]} features, but X had {len(self.coef)}. "
                "Pass the columns of X, in the same order."
            )
        # The warning of rank-deficient resamples has said already that a few rows decide the fit.
        if self._influence is not None and not self.n_rank_deficient:
            warn_of_band(
                self._influence, divided(X, self._units.x), self._test is not None, self.family
            )
        kept = ~np.isnan(self.intercept_distribution)
        coef_changes = self.coef_distribution[:, kept] - self.coef[:, None]
        intercept_changes = self.intercept_distribution[kept] - self.intercept

        margin, largest = np.empty((2, len(X))), np.zeros(kept.sum())
        for rows in gen_batches(len(X), max(1, 2**20 // len(largest))):
            changes = X[rows] @ coef_changes + intercept_changes
            if simultaneous:
                unit = exponent(np.abs(changes).max(axis=1))  # so that no square overflows
                error = np.ldexp(np.ldexp(changes, -unit[:, None]).std(axis=1), unit)
                margin[:, rows] = -error, error
                ratios = np.abs(changes) / np.where(error > 0, error, np.inf)[:, None]
                largest = np.maximum(largest, ratios.max(axis=0))
            else:
                margin[:, rows] = np.quantile(changes, [(1 - level) / 2, (1 + level) / 2], axis=1)
        if simultaneous:
            margin *= np.quantile(largest, level)
        return ConfidenceInterval(*self._curve(X, margin))

    def _curve(self, X: Array, shift: Any = 0) -> Array:
        """The mean of y at each row, with `shift` added to the linear predictor."""
        predictor = X @ self.coef + self.intercept + shift
        if self.family == "gaussian":
            return predictor
        return expit(predictor) if self.family == "logistic" else np.exp(predictor)


def _level_reaching(draws: Array, value: float) -> float:
    """The greatest level whose quantile is at most `value`, or the least that `draws` resolve."""
    below = draws <= value
    if below.all() or not below.any():
        return 1.0 if below.any() else 1 / (len(draws) + 1)
    last, following = draws[below].max(), draws[~below].min()
    position = below.sum() - 1 + (value - last) / (following - last)
    return float(max(position / (len(draws) - 1), 1 / (len(draws) + 1)))
