"""What the likelihood estimators report: criteria, and a table of coefficients."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._core.estimators import feature_names
from bootmix._core.results import Summary
from bootmix._core.storage import Stored
from bootmix._validation.arrays import check_weights
from bootmix._validation.settings import check_confidence_level
from bootmix.linear_model._fitting.data import weighted_rows
from bootmix.linear_model._fitting.likelihood.fit import LogisticFit


@dataclass
class SummaryNotes:
    """Which terms get no test or interval, and the notes that say why.

    `untested` broadcasts to (output, feature then intercept).
    """

    untested: Any = False
    lines: list[str] = field(default_factory=list)
    biased: bool = False  # by a penalty

    def add(self, note: str, untested: Any = True) -> None:
        self.untested = self.untested | untested
        self.lines.append(note)

    def penalty(self, lost: float, size: float, remedy: str) -> None:
        """The penalty takes away `lost` parameters, and its value is `size` in deviance.

        The product of those bounds the squared bias, in units of the standard error.
        """
        if lost < 1e-6 and lost * size < 1e-4:
            self.add("The penalty is too small to affect the tests.", False)
        else:
            self.biased = True
            self.add(
                "The penalty biases the estimates towards zero, so tests and intervals would not "
                f"hold, and are NaN.\nFor classical ones, fit with {remedy}."
            )

    def rank(self, rank: int, d: int, identified: Array | None, least_norm: bool = True) -> None:
        """`identified` is None for a penalised fit."""
        if rank == d:
            return
        note = f"X has rank {rank} of {d}: collinear columns' coefficients are not identified"
        if identified is None:
            self.add(f"{note}, and only the penalty decides them.")
        else:
            self.add(
                f"{note}.\n{'They are those of least norm, and a' if least_norm else 'A'} term "
                "that is not identified has NaN for its test and interval.",
                ~identified,
            )


def likelihood_notes(
    fit: LogisticFit,
    coef: Array,
    intercept: bool,
    strength: float,
    remedy: str,
    response: str,
    least_norm: bool,
) -> SummaryNotes:
    """Those of a logistic or Poisson fit. `remedy` is the setting that removes the penalty."""
    notes, d = SummaryNotes(), coef.shape[-1]
    # The rows of coefficients for three or more classes sum to zero.
    lost = max(len(fit.errors) - 1, 1) * (fit.rank + intercept) - fit.n_parameters
    known = np.zeros(d + 1, bool) if fit.identified is None else fit.identified
    if strength:
        with np.errstate(over="ignore"):
            size = strength * np.square(coef, dtype=float).sum()
        notes.penalty(lost + d - fit.rank, size, remedy)
    notes.rank(fit.rank, d, None if strength else known, least_norm)
    if fit.divergent is not None:
        notes.add(
            f"The {response} show separation: a term with no finite estimate has NaN for its test "
            "and interval.",
            fit.divergent,
        )
    elif not fit.converged:
        notes.add("The fit has not converged, so tests and intervals are NaN.")
    return notes


class SummaryMixin(Stored):
    """`aic`, `bic` and a table of coefficients, for estimators that keep a fit in `_solution`."""

    _stored = "solution"

    coef_: Array
    intercept_: Any
    coef_stderr_: Any
    intercept_stderr_: Any
    fit_intercept: bool
    n_features_in_: int
    _solution: Any

    def bic(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the Bayesian information criterion on these rows. Lower is better.

        It is -2 times the log-likelihood of the fitted model, plus log(n) for each parameter.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows.
        y : array_like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        float
            The criterion.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> round(LinearRegression().fit(X, y).bic(X, y), 1)
        12.3
        """
        log_likelihood, n = self._log_likelihood_on(X, y, sample_weight)
        return float(-2 * log_likelihood + self._n_parameters() * np.log(n))

    def aic(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute Akaike's information criterion on these rows. Lower is better.

        It is -2 times the log-likelihood of the fitted model, plus 2 for each parameter.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows.
        y : array_like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        float
            The criterion.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> round(LinearRegression().fit(X, y).aic(X, y), 1)
        14.2
        """
        log_likelihood, _ = self._log_likelihood_on(X, y, sample_weight)
        return float(-2 * log_likelihood + 2 * self._n_parameters())

    def _log_likelihood_on(
        self, X: Any, y: Any, sample_weight: Any, **extra: Any
    ) -> tuple[float, float]:
        with np.errstate(over="ignore"):  # a row that far out has the log-likelihood -inf
            terms = self._log_likelihoods(X, y, **extra)
        weights = check_weights(sample_weight, len(terms))
        count = len(terms) if weights is None else weights.sum()
        weights, terms = weighted_rows(weights, terms)
        return float(np.average(terms, weights=weights) * count), count

    def _log_likelihoods(self, X: Any, y: Any) -> Array:
        raise NotImplementedError

    def _n_parameters(self) -> float:
        return self._own_fit().n_parameters

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        return tags

    def _own_fit(self) -> Any:
        check_is_fitted(self)
        if getattr(self, "_solution", None) is None:
            raise AttributeError(
                "Standard errors and likelihoods need bootmix's own solver, but this fit ran on "
                "scikit-learn's, as sparse X, constraints, L1 and some solvers do. "
                "`engine_reason_` names the cause. Change that, and fit again."
            )
        return self._solution

    def _table(
        self,
        dof: float,
        outputs: Any,
        level: float,
        footer: str,
        notes: SummaryNotes,
        errors: Array | None = None,
    ) -> Summary:
        """The table of coefficients, with t tests or, if `dof` is infinite, z tests.

        `errors`, as (output, feature then intercept), replace the model's own.
        """
        names = feature_names(self, self.n_features_in_)
        names = ["intercept", *names][not self.fit_intercept :]
        untested = np.broadcast_to(notes.untested, (len(outputs), self.n_features_in_ + 1))

        def by_term(intercept: Any, slopes: Array) -> Array:
            table = np.c_[np.broadcast_to(intercept, len(outputs)), np.atleast_2d(slopes)]
            return table[:, -len(names) :].ravel()

        estimate = by_term(self.intercept_, self.coef_)
        if errors is None:
            error = by_term(self.intercept_stderr_, self.coef_stderr_)
        else:
            error = by_term(errors[:, -1], errors[:, :-1])
        untested = by_term(untested[:, -1], untested[:, :-1])
        law = stats.t(max(dof, 1e-9)) if dof < np.inf else stats.norm()
        margin = law.isf((1 - check_confidence_level(level)) / 2) * error
        with np.errstate(all="ignore"):
            ratio = np.where(estimate == 0, 0, estimate / error)
        ratio[untested] = margin[untested] = np.nan
        columns = {
            "estimate": estimate,
            "std. error": error,
            "t" if dof < np.inf else "z": ratio,
            "p": 2 * law.sf(abs(ratio)),
            f"{100 * level:g}% low": estimate - margin,
            f"{100 * level:g}% high": estimate + margin,
        }
        footer = "\n".join([footer, *notes.lines])
        terms = [f"{o}: {name}" if len(outputs) > 1 else name for o in outputs for name in names]
        return Summary(type(self).__name__, terms, columns, footer)
