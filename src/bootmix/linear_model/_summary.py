"""What the likelihood estimators report: criteria, and a table of coefficients."""

from typing import Any

import numpy as np
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from bootmix._runtime.arrays import Array, check_confidence_level
from bootmix._runtime.estimators import feature_names
from bootmix._runtime.results import Summary
from bootmix._runtime.validation import check_weights


class Reporting:
    """For estimators whose compiled fit leaves its workings in `_solution`."""

    coef_: Array
    intercept_: Any
    fit_intercept: bool
    n_features_in_: int
    _solution: Any

    def bic(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """-2 log-likelihood of the fitted model on (X, y), plus log(n) for each parameter."""
        log_likelihood, n = self._log_likelihood_on(X, y, sample_weight)
        return float(-2 * log_likelihood + self._n_parameters() * np.log(n))

    def aic(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """-2 log-likelihood of the fitted model on (X, y), plus 2 for each parameter."""
        log_likelihood, _ = self._log_likelihood_on(X, y, sample_weight)
        return float(-2 * log_likelihood + 2 * self._n_parameters())

    def _log_likelihood_on(self, X: Any, y: Any, sample_weight: Any) -> tuple[float, float]:
        terms = self._log_likelihoods(X, y)
        weights = check_weights(sample_weight, len(terms))
        count = len(terms) if weights is None else weights.sum()
        return float(np.average(terms, weights=weights) * count), count

    def _log_likelihoods(self, X: Any, y: Any) -> Array:
        raise NotImplementedError

    def _n_parameters(self) -> float:
        raise NotImplementedError

    def _solved(self) -> Any:
        check_is_fitted(self)
        if getattr(self, "_solution", None) is None:
            raise AttributeError(
                "Standard errors and likelihoods need bootmix's own solver, but this fit ran on "
                "scikit-learn's, as sparse X, constraints, L1 and some solvers do. A logistic "
                "model of over 512 coefficients needs solver='newton-cholesky'."
            )
        return self._solution

    def _table(
        self, errors: tuple[Any, Array], dof: float, outputs: Any, level: float, footer: str
    ) -> Summary:
        """`errors` are those of the intercept and the coefficients; infinite `dof` gives z."""
        names = feature_names(self, self.n_features_in_)
        names = ["intercept", *names][not self.fit_intercept :]
        estimate, error = (
            np.c_[np.broadcast_to(first, len(outputs)), np.atleast_2d(rest)][
                :, -len(names) :
            ].ravel()
            for first, rest in [(self.intercept_, self.coef_), errors]
        )
        law = stats.t(max(dof, 1e-9)) if dof < np.inf else stats.norm()
        reach = law.isf((1 - check_confidence_level(level)) / 2) * error
        with np.errstate(all="ignore"):
            ratio = np.where(estimate == 0, 0, estimate / error)
        columns = {
            "estimate": estimate,
            "std. error": error,
            "t" if dof < np.inf else "z": ratio,
            "p": 2 * law.sf(abs(ratio)),
            f"{100 * level:g}% low": estimate - reach,
            f"{100 * level:g}% high": estimate + reach,
        }
        if (rank := self._solved().rank) < self.n_features_in_:
            footer += (
                f"\nX has rank {rank} of {self.n_features_in_}: collinear columns' coefficients "
                "are those of least norm, and are not identified"
            )
        terms = [f"{o}: {name}" if len(outputs) > 1 else name for o in outputs for name in names]
        return Summary(type(self).__name__, terms, columns, footer)
