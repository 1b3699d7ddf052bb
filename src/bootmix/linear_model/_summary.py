"""What the likelihood estimators report: criteria, and a table of coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from bootmix._runtime.arrays import Array, check_confidence_level


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A table that prints. `terms` names its rows, and `columns` maps each heading to an array."""

    title: str
    terms: list[str]
    columns: dict[str, Array]
    footer: str

    def __repr__(self) -> str:
        width = max(map(len, self.terms))
        lines = [self.title, " " * width + "".join(f"{name:>12}" for name in self.columns)]
        for term, *values in zip(self.terms, *self.columns.values(), strict=True):
            lines.append(term.ljust(width) + "".join(f"{value:>12.4g}" for value in values))
        return "\n".join([*lines, self.footer])


class Reporting:
    """For estimators whose compiled fit leaves its workings in `_solution`."""

    coef_: Array
    intercept_: Any
    fit_intercept: bool
    n_features_in_: int
    _solution: Any

    def bic(self, X: Any, y: Any) -> float:
        """-2 log-likelihood of the fitted model on (X, y), plus log(n) for each parameter."""
        log_likelihood, n = self._log_likelihood_on(X, y)
        return float(-2 * log_likelihood + self._n_parameters() * np.log(n))

    def aic(self, X: Any, y: Any) -> float:
        """-2 log-likelihood of the fitted model on (X, y), plus 2 for each parameter."""
        return float(-2 * self._log_likelihood_on(X, y)[0] + 2 * self._n_parameters())

    def _log_likelihood_on(self, X: Any, y: Any) -> tuple[float, int]:
        raise NotImplementedError

    def _n_parameters(self) -> float:
        raise NotImplementedError

    def _solved(self) -> Any:
        check_is_fitted(self)
        if getattr(self, "_solution", None) is None:
            raise AttributeError(
                "Standard errors and likelihoods need bootmix's own solver, but this fit ran on "
                "scikit-learn's, as sparse X, constraints, L1 and some solvers do."
            )
        return self._solution

    def _table(
        self, errors: tuple[Any, Array], dof: float, outputs: Any, level: float, footer: str
    ) -> Summary:
        """`errors` are those of the intercept and the coefficients; infinite `dof` gives z."""
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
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
        terms = [f"{o}: {name}" if len(outputs) > 1 else name for o in outputs for name in names]
        return Summary(type(self).__name__, terms, columns, footer)
