"""`robust_summary`: a table of coefficients whose errors allow for any variances, or clusters."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.results import Summary
from bootmix._validation.arrays import check_weights
from bootmix._validation.labels import number_labels
from bootmix._validation.settings import check_confidence_level
from bootmix.linear_model._fitting.sandwich import Residuals, Sandwich
from bootmix.linear_model._output.summary import SummaryMixin, SummaryNotes

# The power of 1 - leverage by which each estimator divides the residuals.
POWERS = {"HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1, "CR1": 0, "CR2": 0.5, "CR3": 1}
FEW_CLUSTERS = 50  # below which CR1's intervals are plainly too short


class RobustMixin(SummaryMixin):
    """`robust_summary`, for an estimator that can give its residuals."""

    def robust_summary(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        cov_type: str | None = None,
        sample_weight: Any = None,
        *,
        confidence_level: float = 0.95,
    ) -> Summary:
        """Tabulate the coefficients, with errors that allow for unequal variances or clusters.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows of the fit, which must have no penalty.
        y : array_like
            The y of the fit.
        groups : array_like of shape (n_samples,), optional
            The label of each row's cluster. Tests then use a t distribution on one degree of
            freedom fewer than the clusters.
        cov_type : {"HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "CR3"}, optional
            The estimator of the covariance. Those that begin with "CR" need `groups`. The default
            is "HC3" or, with `groups`, "CR3".
        sample_weight : array_like of shape (n_samples,), optional
            The weights of the fit. If all are whole numbers, they count as rows. Otherwise each row
            is one observation, as with sampling weights.
        confidence_level : float, default 0.95
            The confidence level of the intervals.

        Returns
        -------
        bootmix.Summary
            A table that prints, and has `to_frame`. A term that cannot be estimated without one of
            the rows or clusters, such as a cluster's fixed effect, has NaN for its test and
            interval.

        Raises
        ------
        ValueError
            If the fit is penalised or was made on other data, or `groups` does not suit `cov_type`.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3], [4], [5]], [1, 3, 4, 8, 7, 14]
        >>> table = LinearRegression().fit(X, y).robust_summary(X, y, groups=list("aabbcc"))
        >>> print(table.footer)
        n = 6 in 3 clusters, CR3 standard errors, t on 2 degrees of freedom
        """
        return self._robust(X, y, groups, cov_type, sample_weight, confidence_level)

    def _residuals(self, X: Any, y: Any, **extra: Any) -> Residuals:
        raise NotImplementedError

    def _notes(self) -> SummaryNotes:
        raise NotImplementedError

    def _outputs(self) -> Any:
        """A name for each row of `coef_`."""
        raise NotImplementedError

    def _penalty_remedy(self) -> str | None:
        """If the settings ask for a penalty, those that do not."""
        raise NotImplementedError

    def _fit_weights(self, y: Any, weights: Array) -> Array:
        """The weights that the fit gave the rows, for this `sample_weight`."""
        return weights

    def _fitted_count(self) -> float:
        return self._own_fit().count

    def _at_optimum(self) -> bool:
        return self._own_fit().converged and self._own_fit().divergent is None

    def _unclustered_dof(self, spare: float) -> float:
        return np.inf

    @serial_blas()
    def _robust(
        self, X: Any, y: Any, groups: Any, kind: Any, sample_weight: Any, level: float, **extra: Any
    ) -> Summary:
        check_is_fitted(self)
        check_confidence_level(level)
        kind, remedy = _cov_type(kind, groups is not None), self._penalty_remedy()
        if remedy and (self._solution is None or self._notes().biased):
            raise ValueError(
                "robust_summary needs an unpenalised model, since a penalty biases the estimates "
                f"and their tests would not hold. Fit with {remedy}."
            )
        notes, fit = self._notes(), self._residuals(X, y, **extra)
        given = check_weights(sample_weight, len(fit.X))
        given = np.ones(len(fit.X)) if given is None else given
        weights = self._fit_weights(y, given)
        if not np.isclose(weights.sum(), self._fitted_count(), rtol=1e-6, atol=0):
            raise ValueError(
                f"The model was fitted to rows of total weight {self._fitted_count():.10g}, but "
                f"these have {weights.sum():.10g}. Pass the X, y and `sample_weight` of the fit."
            )
        counted = bool((given == np.floor(given)).all())
        copies = np.where(weights > 0, given if counted else 1.0, 0)
        n = n_units = float(copies.sum())
        if groups is not None:
            groups = number_labels(groups, "`groups`", len(fit.X))
            if (n_units := int(np.count_nonzero(np.bincount(groups, copies)))) < 2:
                raise ValueError(
                    "`groups` must have two or more clusters of non-zero weight. "
                    "Check the labels, or leave `groups` out."
                )
        sandwich = Sandwich(fit, weights / np.maximum(copies, 1), copies, bool(self.fit_intercept))
        result = sandwich.errors(groups, POWERS[kind])
        if not result.stationary and self._at_optimum():
            raise ValueError(
                "The model is not the unpenalised fit to this data. Pass the X, y, `sample_weight` "
                "and any offset that it was fitted to."
            )
        k = result.n_parameters * (1 if fit.chances is None else fit.chances.shape[1] - 1)
        if n <= k:
            raise ValueError(
                f"Robust errors need more rows than the model's {k} parameters. "
                f"X has {n:.10g}. Add rows or drop columns."
            )
        factor = {
            "HC1": n / (n - k),
            "CR1": n_units / max(n_units - 1, 1) * (n - 1) / (n - k),
            "CR3": (n_units - 1) / n_units,
        }.get(kind, 1)
        dof = self._unclustered_dof(n - k) if groups is None else n_units - 1
        footer = f"n = {n:.10g}" + ("" if groups is None else f" in {n_units} clusters")
        footer += f", {kind} standard errors"
        footer += f", t on {dof:.10g} degrees of freedom" if dof < np.inf else ""
        if (given != 1).any():
            reading = "count as rows" if counted else "are not whole, so each row counts once"
            notes.add(f"The weights {reading}.", False)
        if result.alone.any():
            unit = "row" if groups is None else "cluster"
            notes.add(
                f"A term that cannot be estimated without one {unit}, such as that {unit}'s own "
                "effect, has too small an error, and NaN for its test and interval.",
                result.alone,
            )
        if kind == "CR1" and n_units < FEW_CLUSTERS:
            notes.add("With so few clusters CR1 tends to be too small. Prefer CR3.", False)
        errors = result.errors * np.sqrt(factor)
        return self._table(dof, self._outputs(), level, footer, notes, errors)


def _cov_type(name: Any, clustered: bool) -> str:
    if name is None:
        return "CR3" if clustered else "HC3"
    if not (isinstance(name, str) and name.upper() in POWERS):
        raise ValueError(f"`cov_type` must be one of {', '.join(POWERS)}, not {name!r}.")
    if name.upper().startswith("CR") and not clustered:
        raise ValueError(f"cov_type={name!r} needs `groups`, the label of each row's cluster.")
    if name.upper().startswith("HC") and clustered:
        raise ValueError(f"cov_type={name!r} would ignore `groups`. Use CR1, CR2 or CR3.")
    return name.upper()


def predictor_and_rounding(X: Array, coef: Array, intercept: Any) -> tuple[Array, Array]:
    """X coef' + intercept in float64, and a bound on each column's error from a rounded `coef`."""
    precision = max(4 * float(np.finfo(coef.dtype).eps), 1e-11)
    coef = np.atleast_2d(coef).astype(np.float64)
    largest = np.maximum(X.max(axis=0), -X.min(axis=0))
    return X @ coef.T + intercept, precision * (np.abs(coef) @ largest + np.abs(intercept))
